package python

import (
	"fmt"
	"strings"
	"testing"

	"gantry/pipeline/infer"
	"gantry/pipeline/tensor"
)

// Each answer is the one that Triton 2.51 gives, but for the scalar in an ensemble, which ends that server.
func TestOutputsNeedNotBeAsTheConfigSays(t *testing.T) {
	t.Parallel()
	const in = `input { name: "IN" data_type: TYPE_STRING dims: 1 } `
	floats := func(side, name, dims string) string {
		return fmt.Sprintf(`%s { name: %q data_type: TYPE_FP32 dims: %s } `, side, name, dims)
	}
	step := func(model, from, to string) string {
		return fmt.Sprintf(`step { model_name: %q model_version: -1 input_map { key: "IN" value: %q } output_map { key: "OUT" value: %q } }`, model, from, to)
	}
	ensemble := func(steps ...string) string {
		return `platform: "ensemble" ` + in + floats("output", "OUT", "2") + "ensemble_scheduling {" + strings.Join(steps, " ") + "}"
	}
	r := open(t, Options{}, map[string]string{
		"batched/config.pbtxt":  `backend: "python" max_batch_size: 4 ` + in + floats("output", "OUT", "2"),
		"reshaped/config.pbtxt": `backend: "python" ` + in + floats("output", "OUT", "4 reshape { shape: [2, 2] }"),
		"next/config.pbtxt":     `backend: "python" ` + floats("input", "IN", "2") + floats("output", "OUT", "2"),
		"next/1/model.py":       obedient + "    def obey(self, request): return pb.InferenceResponse([pb.Tensor('OUT', request.inputs()[0].as_numpy())])",
		"last/config.pbtxt":     ensemble(step("batched", "IN", "OUT")),
		"chain/config.pbtxt":    ensemble(step("batched", "IN", "x"), step("next", "x", "OUT")),
	})
	for _, c := range []struct{ model, array, want string }{
		{"batched", "np.array([])", "FP64 [0]"},
		{"batched", "np.array(1, 'i')", "INT32 []"},
		{"reshaped", "np.ones(4)", "FP64 [4]"},
		{"reshaped", "np.ones(3, 'f')", "unexpected shape for output"},
		{"last", "np.ones((1, 2))", "FP64 [2]"},
		{"last", "np.ones(2, 'f')", "FP32 [2]"},
		{"last", "np.array(1, 'f')", "FP32 []"},
		{"chain", "np.ones(2, 'f')", "FP32 [2]"},
		{"chain", "np.ones(2, 'i')", "data-type is 'INT32', but model 'next' expects 'FP32'"},
		{"chain", "np.ones(3, 'f')", "unexpected shape for input 'IN' for model 'next'"},
	} {
		model, err := r.Acquire(c.model, 0)
		r.must(err)
		code := tensor.FromElements([]byte(`response = pb.InferenceResponse([pb.Tensor("OUT", ` + c.array + `)])`))
		if model.MaxBatchSize() > 0 {
			code.Shape = []int64{1, 1}
		}
		outputs, err := model.Infer(t.Context(), &infer.Request{Inputs: infer.Tensors{"IN": code}})
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprint(outputs["OUT"].Type, " ", outputs["OUT"].Shape)
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%s with %s gave %s, want %s", c.model, c.array, got, c.want)
		}
		outputs.Release()
		code.Release()
		model.Release()
	}
}
