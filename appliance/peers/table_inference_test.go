//go:build peers

package peers

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"encoding/binary"
	"fmt"
	"io"
	"strings"
	"testing"
)

// input is a tensor as JSON. In gRPC's messages it has the same members, but for the last.
func input(name, dataType, shape, rest string) string {
	return fmt.Sprintf(`{"name":%q,"datatype":%q,"shape":[%s]%s}`, name, dataType, shape, rest)
}

func data(name, dataType, shape, values string) string {
	return input(name, dataType, shape, `,"data":[`+values+`]`)
}

// infer takes the inputs, and other members of the request.
func infer(model, inputs string, members ...string) request {
	return post("/v2/models/"+model+"/infer", `{`+strings.Join(append(members, `"inputs":[`+inputs+`]`), ",")+`}`)
}

func packed[T any](values ...T) string {
	raw, _ := binary.Append(nil, binary.LittleEndian, values) // never fails for numbers
	return string(raw)
}

var (
	four     = data("INPUT0", "FP32", "4", "1,-2.5,0.1,3e20")
	twoRows  = data("INPUT0", "INT32", "2,4", "[1,2,3,4],[5,6,7,8]") + "," + data("INPUT1", "INT32", "2,4", "8,7,6,5,4,3,2,1")
	scoreRow = data("INPUT0", "FP32", "1,4", "0.25,0.5,-1,0.75")
)

func classes(count string) string {
	return `"outputs":[{"name":"OUTPUT0","parameters":{"classification":` + count + `}}]`
}

func jsonInference() []request {
	const route = "/v2/models/negate/infer"
	ten := data("INPUT0", "FP32", "1", "10")
	return []request{
		infer("negate", four),
		infer("negate/versions/1", four, `"id":"Größe \"7\""`, `"model_name":"other"`, `"outputs":[]`),
		infer("negate", four, `"parameters":{"priority":3,"timeout":60000000,"shift":"night","count":-2,"on":true}`),
		infer("negate", data("INPUT0", "FP32", "4", "NaN,Infinity,-Infinity,0")),
		infer("negate", data("INPUT0", "FP32", "4", strings.Repeat("[", 50)+"1,2,3,4"+strings.Repeat("]", 50))),
		infer("addsub", twoRows),
		infer("addsub", twoRows, `"outputs":[{"name":"OUTPUT1"}]`),
		infer("addsub", data("INPUT1", "INT32", "1,4", "1,1,1,1")+","+data("INPUT0", "INT32", "1,4", "4294967298,2,3,4")),
		infer("twice", twoRows, `"id":"e"`),
		infer("twice", twoRows, `"outputs":[{"name":"OUTPUT0"}]`),
		infer("text", data("INPUT0", "BYTES", "3", `"","Größe","a\"b\n<\u00e9>"`)),
		infer("text", data("INPUT0", "BYTES", "0", "")),
		infer("plus", ten),
		infer("plus/versions/2", ten),
		infer("lookup", data("INPUT0", "INT64", "1", "2")),
		infer("scores", scoreRow, classes("2")),
		infer("scores", scoreRow, classes("9")),
		infer("scores", scoreRow, classes("0")),
		infer("scores", data("INPUT0", "FP32", "2,2", "1,2,4,3"), classes("1")),
		infer("negate", four, classes("2")),
		infer("addsub", data("INPUT0", "INT32", "1,4", "1,9,3,4")+","+data("INPUT1", "INT32", "1,4", "0,0,0,0"), classes("2")),

		infer("absent", four),
		infer("plus/versions/1", ten),
		infer("plus/versions/0", ten),
		infer("plus/versions/new", ten),
		infer("lookup", data("INPUT0", "INT64", "1", "7")).differs(mistake),
		infer("negate", ""),
		infer("negate", four+","+four),
		infer("negate", data("OTHER", "FP32", "4", "1,2,3,4")),
		infer("negate", data("INPUT0", "FP64", "4", "1,2,3,4")),
		infer("negate", data("INPUT0", "FLOAT", "4", "1,2,3,4")),
		infer("negate", data("INPUT0", "FP32", "3", "1,2,3")),
		infer("negate", data("INPUT0", "FP32", "1,4", "1,2,3,4")),
		infer("negate", data("INPUT0", "FP16", "4", "1,2,3,4")),
		infer("negate", input("INPUT0", "FP32", "4", "")),
		infer("negate", four, `"outputs":[{"name":"OTHER"}]`),
		infer("negate", four, `"outputs":[{"name":"OUTPUT0"},{"name":"OUTPUT0"}]`).differs(stricter),
		infer("negate", four, `"parameters":{"triton_own":true}`),
		infer("negate", four, `"parameters":{"list":[1]}`),
		infer("negate", four, `"id":null`).differs(nulls),
		infer("addsub", data("INPUT0", "INT32", "1,4", "1,2,3,4")),
		infer("addsub", data("INPUT0", "INT32", "1,4", "1,2,3,4")+","+data("INPUT1", "INT32", "2,4", "1,2,3,4,5,6,7,8")),
		infer("twice", data("INPUT0", "INT32", "1,4", "1,2,3,4")),
		infer("scores", data("INPUT0", "FP32", "5,1", "1,2,3,4,5")),
		infer("scores", data("INPUT0", "FP32", "0,1", "")),
		get(route),

		post(route, ""),
		post(route, `{"inputs":[`).differs(mistake),
		post(route, `{}`).differs(mistake),
		infer("negate", four, `"id":7`).differs(mistake),
		infer("negate", four, `"parameters":{"priority":-1}`).differs(mistake),
		infer("negate", `{"name":"INPUT0","shape":[4],"data":[1,2,3,4]}`).differs(mistake),
		infer("negate", data("INPUT0", "FP32", "4", "1,2,3")).differs(mistake),
		infer("negate", data("INPUT0", "FP32", "4", "1,2,3,4,5")).differs(mistake),
		infer("negate", data("INPUT0", "FP32", "4", `1,2,3,"4"`)).differs(mistake),
		infer("negate", data("INPUT0", "FP32", "2,-5", "1")).differs(mistake),
		infer("lookup", data("INPUT0", "INT64", "1", "1.5")).differs(mistake),
	}
}

func withBinary(r request, raw string) request {
	return post(r.target, r.body+raw, jsonLength, fmt.Sprint(len(r.body)))
}

func sized(name, dataType, shape string, size int) string {
	return input(name, dataType, shape, fmt.Sprintf(`,"parameters":{"binary_data_size":%d}`, size))
}

func with(r request, header, value string) request {
	return post(r.target, r.body, append([]string{header, value}, r.headers...)...)
}

func compressed[W io.WriteCloser](t *testing.T, r request, encoding string, compressor func(io.Writer) W) request {
	var body bytes.Buffer
	writer := compressor(&body)
	_, err := io.WriteString(writer, r.body)
	check(t, err)
	check(t, writer.Close())
	r.body = body.String()
	return with(r, "Content-Encoding", encoding)
}

func binaryInference(t *testing.T) []request {
	const allBinary = `"parameters":{"binary_data_output":true}`
	floats, plain := packed[float32](1, 2, 3, 4), infer("negate", four)
	head := infer("negate", sized("INPUT0", "FP32", "4", 16))
	extremes := strings.Join([]string{
		data("BOOL", "BOOL", "2", "true,false"), data("UINT8", "UINT8", "2", "0,255"), data("UINT16", "UINT16", "2", "0,65535"),
		data("UINT32", "UINT32", "2", "0,4294967295"), data("UINT64", "UINT64", "2", "0,18446744073709551615"),
		data("INT8", "INT8", "2", "-128,127"), data("INT16", "INT16", "2", "-32768,32767"), data("INT32", "INT32", "2", "-2147483648,7"),
		data("INT64", "INT64", "2", "-9223372036854775808,9223372036854775807"), sized("FP16", "FP16", "2", 4),
		data("FP32", "FP32", "2", "1e-30,16777217"), data("FP64", "FP64", "2", "0.1,1e300"),
	}, ",")
	var outputs []string
	for _, name := range strings.Fields("BOOL UINT8 UINT16 UINT32 UINT64 INT8 INT16 INT32 INT64 FP32 FP64") {
		outputs = append(outputs, `{"name":"`+name+`_OUT"}`)
	}
	halves := packed[uint16](0x3c00, 0xc000)
	return []request{
		withBinary(head, floats),
		withBinary(plain, ""),
		infer("negate", four, allBinary),
		infer("negate", four, allBinary, `"outputs":[{"name":"OUTPUT0"}]`),
		infer("addsub", twoRows, `"outputs":[{"name":"OUTPUT0"},{"name":"OUTPUT1","parameters":{"binary_data":true}}]`),
		infer("scores", scoreRow, `"outputs":[{"name":"OUTPUT0","parameters":{"binary_data":true,"classification":2}}]`),
		withBinary(infer("text", sized("INPUT0", "BYTES", "2", 10), allBinary), "\x02\x00\x00\x00\xff\xfe\x00\x00\x00\x00"),
		withBinary(infer("types", extremes, `"outputs":[`+strings.Join(outputs, ",")+`,{"name":"FP16_OUT","parameters":{"binary_data":true}}]`), halves),
		post(head.target, floats, jsonLength, "0"),
		post("/v2/models/scores/infer", floats, jsonLength, "0"),
		compressed(t, plain, "gzip", gzip.NewWriter),
		compressed(t, withBinary(head, floats), "deflate", zlib.NewWriter),
		with(plain, "Content-Encoding", "identity"),
		with(plain, "Accept-Encoding", "gzip"),
		with(infer("negate", four, allBinary), "Accept-Encoding", "gzip;q=0.5, deflate"),
		with(plain, "Accept-Encoding", "br"),

		withBinary(infer("types", extremes), halves),
		withBinary(head, floats[:12]),
		withBinary(head, floats+"more"),
		withBinary(infer("negate", sized("INPUT0", "FP32", "4", 12)), floats[:12]),
		withBinary(infer("text", sized("INPUT0", "BYTES", "2", 6)), "\x02\x00\x00\x00ab"),
		withBinary(infer("scores", sized("INPUT0", "FP32", "4,1152921504606846978", 16)), floats),
		with(plain, jsonLength, "9999"),
		with(plain, jsonLength, "-1"),
		with(plain, jsonLength, "many"),
		post(head.target, floats[:12], jsonLength, "0"),
		post("/v2/models/addsub/infer", floats, jsonLength, "0"),
		post("/v2/models/text/infer", "427", jsonLength, "0"),
		with(plain, "Content-Encoding", "br"),
		with(plain, "Content-Encoding", "gzip"),
	}
}
