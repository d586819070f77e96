//go:build peers

package peers

import (
	"encoding/base64"
	"fmt"
	"strings"
)

func contents(name, dataType, shape, field, values string) string {
	return input(name, dataType, shape, fmt.Sprintf(`,"contents":{"%s_contents":[%s]}`, field, values))
}

// call is a ModelInferRequest.
func call(model, inputs string, members ...string) string {
	return infer(model, inputs, append(members, `"model_name":"`+model+`"`)...).body
}

func raw(tensors ...string) string {
	for i, tensor := range tensors {
		tensors[i] = `"` + base64.StdEncoding.EncodeToString([]byte(tensor)) + `"`
	}
	return `"raw_input_contents":[` + strings.Join(tensors, ",") + `]`
}

var typedPair = contents("INPUT0", "INT32", "1,4", "int", "1,2,3,4") + "," + contents("INPUT1", "INT32", "1,4", "int", "5,6,7,8")

func grpcInference() []request {
	typed, bare := contents("INPUT0", "FP32", "4", "fp32", "1,2,3,4"), input("INPUT0", "FP32", "4", "")
	ten, floats := contents("INPUT0", "FP32", "1", "fp32", "10"), packed[float32](1, 2, 3, 4)
	failing := call("lookup", contents("INPUT0", "INT64", "1", "int64", "7"), `"id":"fails"`)
	var requests []request
	for _, message := range []string{
		call("negate", typed, `"id":"7"`),
		call("negate", bare, raw(floats)),
		call("negate", bare, raw(floats, "surplus")),
		call("negate", typed, `"parameters":{"priority":{"uint64_param":1},"timeout":{"int64_param":60000000},"shift":{"string_param":"night"}}`),
		call("addsub", typedPair),
		call("addsub", typedPair, `"outputs":[{"name":"OUTPUT1"}]`),
		call("twice", typedPair),
		call("text", contents("INPUT0", "BYTES", "2", "bytes", `"/wA=",""`)),
		call("plus", ten),
		call("plus", ten, `"model_version":"2"`),
		call("scores", contents("INPUT0", "FP32", "1,3", "fp32", "1,3,2"), classes(`{"int64_param":2}`)),

		call("absent", typed),
		call("", typed),
		call("plus", ten, `"model_version":"1"`),
		call("plus", ten, `"model_version":"new"`),
		call("plus", ten, `"model_version":"-1"`),
		call("negate", ""),
		call("negate", bare),
		call("negate", typed, raw(floats)),
		call("negate", bare, raw(floats[:12])),
		call("negate", contents("INPUT0", "FP32", "4", "fp32", "1,2,3")),
		call("negate", contents("INPUT0", "FP32", "4", "int", "1,2,3,4")),
		call("negate", contents("INPUT0", "FP32", "2,2", "fp32", "1,2,3,4")),
		call("negate", typed, `"outputs":[{"name":"OTHER"}]`),
		call("negate", typed, classes(`{"string_param":"2"}`)),
		call("negate", typed, classes(`{"int64_param":0}`)),
		call("negate", typed, `"parameters":{"priority":{"int64_param":-1}}`),
		call("negate", typed, `"parameters":{"triton_own":{"bool_param":true}}`),
		call("addsub", input("INPUT0", "INT32", "1,4", "")+","+input("INPUT1", "INT32", "1,4", ""), raw(floats)),
	} {
		requests = append(requests, rpc("ModelInfer", message))
	}
	return append(requests,
		rpc("ModelInfer", failing).differs(mistake),
		rpc("ModelStreamInfer", ""),
		rpc("ModelStreamInfer", call("twice", typedPair, `"id":"1"`)+call("negate", typed, `"id":"2"`)+call("addsub", typedPair)),
		rpc("ModelStreamInfer", call("absent", typed, `"id":"bad"`)+call("negate", typed, `"id":"good"`)),
		rpc("ModelStreamInfer", call("negate", bare, `"id":"bad"`)+call("negate", typed, `"id":"good"`)),
		rpc("ModelStreamInfer", call("negate", typed, `"parameters":{"triton_enable_empty_final_response":{"bool_param":true}}`)),
		rpc("ModelStreamInfer", failing),
	)
}

func sequences() []request {
	step := func(value, parameters string) request {
		return infer("total", data("INPUT", "INT32", "1,1", value), `"parameters":{`+parameters+`}`)
	}
	message := func(value, flags string) string {
		return call("total", contents("INPUT", "INT32", "1,1", "int", value), `"parameters":{"sequence_id":{"int64_param":9}`+flags+`}`)
	}
	const start, end = `,"sequence_start":{"bool_param":true}`, `,"sequence_end":{"bool_param":true}`
	return []request{
		step("1", `"sequence_id":5,"sequence_start":true`),
		step("100", `"sequence_id":"5","sequence_start":true`),
		step("2", `"sequence_id":5`),
		step("200", `"sequence_id":"5","sequence_end":true`),
		step("7", `"sequence_id":5,"sequence_start":true`),
		step("3", `"sequence_id":5,"sequence_end":true`),
		step("4", `"sequence_id":6,"sequence_start":true,"sequence_end":true`),
		step("1", `"sequence_id":77`),
		step("1", `"sequence_id":0,"sequence_start":true`),
		step("1", ""),
		infer("total", data("INPUT", "INT32", "2,1", "1,2"), `"parameters":{"sequence_id":8,"sequence_start":true}`),
		infer("negate", four, `"parameters":{"sequence_id":8,"sequence_start":true}`),
		infer("twice", twoRows, `"parameters":{"sequence_id":8,"sequence_start":true}`),
		rpc("ModelInfer", call("twice", typedPair, `"parameters":{"sequence_id":{"string_param":"a"}`+start+`}`)),
		rpc("ModelInfer", message("1", "")),
		rpc("ModelInfer", message("1", start+end)),
		rpc("ModelStreamInfer", message("1", start)+message("2", "")+message("3", end)),
	}
}
