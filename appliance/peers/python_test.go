//go:build peers

package peers

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var fileMarker = regexp.MustCompile(`(?m)^-- (\S+) --\n`)

// unpackModels makes a repository of the files in one of testdata's archives.
func unpackModels(t *testing.T, archive string) string {
	text, err := os.ReadFile(filepath.Join("testdata", archive))
	check(t, err)
	repository, contents := t.TempDir(), fileMarker.Split(string(text), -1)[1:]
	for i, marker := range fileMarker.FindAllStringSubmatch(string(text), -1) {
		name, _, _ := strings.Cut(marker[1], "/")
		path, config := filepath.Join(repository, marker[1]), filepath.Join(repository, name, "config.pbtxt")
		check(t, os.MkdirAll(filepath.Join(repository, name, "1"), 0o755))
		check(t, os.MkdirAll(filepath.Dir(path), 0o755))
		if _, err := os.Stat(config); err != nil {
			usual := `backend: "python" ` + tensors("input", "STRING", "-1", "IN") + tensors("output", "STRING", "-1", "OUT")
			check(t, os.WriteFile(config, []byte(usual), 0o644))
		}
		check(t, os.WriteFile(path, []byte(contents[i]), 0o644))
	}
	return repository
}

// startPythonGantry uses Triton's interpreter, so that both have the same NumPy.
func startPythonGantry(t *testing.T, repository string) *server {
	return start(t, "Gantry", exec.Command(gantryProgram(t), "serve"), repository, []string{"--python", cached("triton", "bin", "python"), "--python-timeout-secs=100"})
}

func TestComparePythonModels(t *testing.T) {
	c := comparison{
		gantry: startPythonGantry(t, unpackModels(t, "python_models.txt")),
		triton: start(t, "Triton", tritonCommand(t), unpackModels(t, "python_models.txt"), nil), shown: map[string]int{},
	}
	// Two servers that fail alike would agree too.
	for _, r := range slices.Concat(pythonTensors(), pythonLibrary(), pythonCalls(), pythonStreams(), pythonSequences()) {
		if r.method == "POST" && strings.Contains(r.target, "running_sum") {
			c.compare(t, []request{r}) // which is not to be sent twice
			continue
		}
		if a := c.triton.send(t, r); a["status"] != 200 && a["status"] != "OK" || strings.Contains(fmt.Sprint(a), "error_message:F") {
			t.Errorf("Triton refuses %s %.300q: %v", r.target, r.body, a)
		}
		c.compare(t, []request{r})
	}
	c.compare(t, pythonFailures())
	t.Logf("%d requests; answers with each difference: %v", c.sent, c.shown)
}

// evaluate sends an expression to a model that answers with its value.
func evaluate(model, expression string, members ...string) request {
	text, _ := json.Marshal(expression)
	return infer(model, data("IN", "BYTES", "1", string(text)), members...)
}

func evaluateEach(model string, expressions ...string) (requests []request) {
	for _, expression := range expressions {
		requests = append(requests, evaluate(model, expression))
	}
	return requests
}

func pythonTensors() []request {
	a, b := data("A", "FP32", "2,2", "1.5,2,3,4"), data("B", "FP32", "2,2", "9,8,7,6.25")
	requests := []request{
		infer("add_sub", a+","+b), infer("add_sub", a), infer("add_sub", a, `"outputs":[{"name":"SUM"}]`),
		infer("completed", data("X", "INT32", "2,1", "1,2")), evaluate("sender", "through the sender"),
		infer("every_type", data("BOOL", "BOOL", "1,2", "true,false")),
		infer("every_type", data("STRING", "BYTES", "2,2", `"","a\u0000","über","z"`)),
		infer("every_type", data("FP32", "FP32", "0,3", "")), infer("every_type", data("STRING", "BYTES", "2,0", "")),
	}
	for _, name := range []string{"add_sub", "every_type", "completed", "inspect", "repeat", "running_sum"} {
		requests = append(requests, get("/v2/models/"+name), get("/v2/models/"+name+"/config"))
	}
	for name, size := range map[string]int{
		"UINT8": 1, "UINT16": 2, "UINT32": 4, "UINT64": 8, "INT8": 1, "INT16": 2, "INT32": 4, "INT64": 8, "FP16": 2, "BF16": 2, "FP32": 4, "FP64": 8,
	} {
		bytes := strings.Repeat("\x01\xfe\x37\x80\x44\x09\x11", 7)[:6*size]
		requests = append(requests, rpc("ModelInfer", fmt.Sprintf(`{"model_name":"every_type","inputs":[{"name":%q,"datatype":%[1]q,"shape":[2,3]}],%s}`, name, raw(bytes))))
	}
	return requests
}

func pythonLibrary() []request {
	const seen = `[request.request_id(), request.correlation_id(), request.flags(), request.timeout(), json.loads(request.parameters() or "{}"),
		sorted(request.requested_output_names()), request.is_cancelled()]`
	return append(evaluateEach("inspect", seen,
		`json.loads(args["model_config"])`, `sorted(args)`, `{k: v for k, v in args.items() if k not in ("model_config", "model_repository")}`,
		`[os.path.basename(args["model_repository"]), os.path.relpath(pb.get_model_dir(), args["model_repository"]), os.path.basename(__file__), __name__]`,
		`[above.VALUE, beside.VALUE, tools.VALUE, relative.VALUE]`,
		`[t.name(), list(t.shape()), t.is_cpu(), str(t.as_numpy().dtype), type(t.as_numpy()[0]).__name__]`,
		`[type(t.shape()).__name__, type(request.inputs()).__name__, type(request.requested_output_names()).__name__, request.parameters()]`,
		`[pb.get_input_tensor_by_name(request, "absent"), pb.get_input_config_by_name(json.loads(args["model_config"]), "IN")]`,
		`[pb.triton_to_numpy_type(n) for n in range(15)]`, `[pb.numpy_to_triton_type(pb.triton_to_numpy_type(n)) for n in range(1, 14)]`,
		`pb.TRITON_STRING_TO_NUMPY`, `{n: int(getattr(pb, n)) for n in dir(pb) if n.startswith("TRITONSERVER_RE")}`,
		`pb.deserialize_bytes_tensor(pb.serialize_byte_tensor(np.array([b"a\0", "é", 5], dtype=object))).tolist()`,
		`pb.serialize_byte_tensor(np.array([b"ab", b"c"]))`,
		`pb.Tensor("OUT", np.array([b"ab", b"c"]))`, `pb.Tensor("OUT", np.array([1.5, None, "é"], dtype=object))`,
		`pb.Tensor("OUT", np.array([], dtype=object))`, `pb.Tensor("OTHER", np.arange(9, dtype=np.float32)[::-2])`,
		`pb.Tensor("UNLISTED", np.ones(1))`, `pb.InferenceResponse([])`,
		// A capsule of NumPy's own ends this Triton's stub.
		`pb.Tensor.from_dlpack("OTHER", pb.Tensor("t", np.arange(3, dtype=np.float32)).to_dlpack())`,
		`np.from_dlpack(pb.Tensor("t", np.eye(2))).tolist()`, `raises(t.to_dlpack)`, `raises(lambda: pb.Tensor("t", [1]))`,
		`raises(lambda: pb.Tensor("", np.ones(1)))`, `raises(lambda: pb.InferenceResponse([np.ones(1)])) is not None`,
		`[(r.has_error(), r.error().message(), r.error().code() == pb.TritonError.INTERNAL) for r in [pb.InferenceResponse(error=pb.TritonError("x"))]]`,
		`[pb.Logger.log("a"), pb.Logger.log("b", pb.Logger.WARNING), pb.Logger.log_info("c"), pb.Logger.log_error("d"), pb.Logger.log_verbose("e")]`,
		`request.trace().get_context()`,
	),
		evaluate("inspect", seen, `"id":"mine"`, `"outputs":[{"name":"OUT"}]`, `"parameters":{"text":"é\"","count":-3,"on":true,"timeout":7000000}`),
		evaluate("inspect", seen, `"parameters":{"sequence_id":"line 3","sequence_start":true,"sequence_end":true,"priority":1}`),
	)
}

func pythonCalls() []request {
	return evaluateEach("calls",
		`read(call("completed", [[1, 2]]).exec())`, `read(call("completed", [[3]], model_version=1).exec())`,
		`read(call("completed", [[3]], model_version=2).exec())`, `read(call("completed", [3]).exec())`, `read(call("absent", [1]).exec())`,
		`read(call("repeat", [1]).exec())`, `read_all(call("repeat", [1, 2, 3]).exec(decoupled=True))`, `read_all(call("repeat", []).exec(decoupled=True))`,
		// A stream that ends in an error is left out, as this Triton then never ends the iterator.
		`read_all(call("countdown", [2]).exec(decoupled=True))`,
		`read_all(call("completed", [[1]]).exec(decoupled=True))`, `together()`, `streamed()`,
		`read(call("completed", [[1]], preferred_memory=pb.PreferredMemory(pb.TRITONSERVER_MEMORY_CPU, 0)).exec())`,
		`ask("[request.request_id(), request.correlation_id(), request.flags(), json.loads(request.parameters())]",
			request_id="r", correlation_id=9, flags=1, parameters={"a": 1, "b": "c", "d": False})`,
		`ask("pb.InferenceResponse(error=pb.TritonError('passed on'))").error().message()`,
	)
}

func pythonStreams() []request {
	message := func(model, shape, values string, members ...string) string {
		return call(model, contents("X", "INT32", shape, "int", values), members...)
	}
	return []request{
		rpc("ModelStreamInfer", message("repeat", "3", "7,8,9", `"id":"a"`)), rpc("ModelStreamInfer", message("repeat", "2", "7,-1")),
		rpc("ModelStreamInfer", message("repeat", "1", "7", `"model_version":"1"`, `"parameters":{"triton_enable_empty_final_response":{"bool_param":true}}`)),
		rpc("ModelStreamInfer", message("countdown", "1", "3")),
		rpc("ModelStreamInfer", message("batched", "1,1", "1")+message("batched", "1,2", "2,3")+message("batched", "1,3", "4,5,6")),
	}
}

// pythonSequences interleaves three sequences on two instances, each of which keeps its sums to itself.
func pythonSequences() (requests []request) {
	for step := range 3 {
		for id := 1; id <= 3; id++ {
			requests = append(requests, infer("running_sum", data("X", "INT32", "1,1", fmt.Sprint(10*id+step)),
				fmt.Sprintf(`"parameters":{"sequence_id":%d,"sequence_start":%t,"sequence_end":%t}`, id, step == 0, step == 2)))
		}
	}
	return requests
}

func pythonFailures() []request {
	requests := evaluateEach("inspect", `1 / 0`, `"after an exception"`, `t.to_dlpack()`, `pb.InferenceResponse([t], pb.TritonError("with tensors"))`)
	for _, code := range []string{"INTERNAL", "NOT_FOUND", "INVALID_ARG", "UNAVAILABLE", "UNSUPPORTED", "ALREADY_EXISTS", "CANCELLED"} {
		failure := `pb.InferenceResponse(error=pb.TritonError("no", pb.TritonError.` + code + `))`
		text, _ := json.Marshal([]byte(failure))
		requests = append(requests, evaluate("inspect", failure), rpc("ModelInfer", call("inspect", contents("IN", "BYTES", "1", "bytes", string(text)))))
	}
	return requests
}
