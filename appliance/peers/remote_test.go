//go:build peers

package peers

import (
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"testing"

	"gantry/appliance/internal/v2client"
	"gantry/internal/testexecutor"
	inference "gantry/pipeline/infer"
	"gantry/pipeline/tensor"
)

const countdown = `import numpy as np
import triton_python_backend_utils as pb

class TritonPythonModel:
    def execute(self, requests):
        for request in requests:
            sender = request.get_response_sender()
            for left in range(pb.get_input_tensor_by_name(request, "INPUT0").as_numpy()[0], 0, -1):
                sender.send(pb.InferenceResponse([pb.Tensor("OUTPUT0", np.array([left], np.int32))]))
            sender.send(flags=pb.TRITONSERVER_RESPONSE_COMPLETE_FINAL)
`

func integers(t *testing.T, shape []int64, values ...int32) *tensor.Tensor {
	made, err := tensor.New(tensor.NewPool(nil), tensor.Int32, shape...)
	check(t, err)
	copy(tensor.Values[int32](made), values)
	return made
}

// Gantry's remote models list no tensors, and so take them from Triton.
func TestCompareRemoteModelsOnTriton(t *testing.T) {
	const decoupled = "model_transaction_policy { decoupled: true }\n"
	streaming := testexecutor.WriteTree(t, map[string]string{
		"countdown/config.pbtxt": `backend: "python" ` + oneInstance + decoupled + unary("INT32", "1"), "countdown/1/model.py": countdown,
	})
	triton := startTriton(t, []model{addSub, total}, "--model-repository", streaming)
	remote := func(name, url string) string {
		return fmt.Sprintf(`backend: "remote" parameters { key: "servers" value { string_value: %q } }
			parameters { key: "model" value { string_value: %q } } `, url, name)
	}
	both := "http://" + triton.http + ", grpc://" + triton.grpc
	files := map[string]string{}
	for name, config := range map[string]string{
		"addsub": remote("addsub", both) + "max_batch_size: 8", "twice": twice.config, "total": remote("total", both),
		"json":      remote("addsub", triton.http) + `parameters { key: "encoding" value { string_value: "json" } }`,
		"countdown": remote("countdown", "grpc://"+triton.grpc) + decoupled,
	} {
		files[name+"/config.pbtxt"], files[name+"/1/"] = config, ""
	}
	gantry := start(t, "Gantry", exec.Command(gantryProgram(t), "serve"), testexecutor.WriteTree(t, files), nil)
	client, err := v2client.Dial("grpc://"+gantry.grpc, v2client.Options{})
	check(t, err)
	defer client.Close()
	expect := func(name string, request *inference.Request, output string, want ...int32) {
		t.Helper()
		outputs, err := client.Infer(t.Context(), v2client.Model{Name: name}, request)
		check(t, err)
		if got := tensor.Values[int32](outputs[output]); !slices.Equal(got, want) {
			t.Errorf("%s gave %v, want %v", name, got, want)
		}
	}
	pair := &inference.Request{Inputs: inference.Tensors{"INPUT0": integers(t, []int64{1, 4}, 1, 2, 3, 4), "INPUT1": integers(t, []int64{1, 4}, 9, 9, 9, 9)}}
	for _, name := range []string{"addsub", "addsub", "json"} { // the first two take a protocol each
		expect(name, pair, "OUTPUT1", -8, -7, -6, -5)
	}
	expect("twice", pair, "OUTPUT0", 2, 4, 6, 8)
	for _, id := range []uint64{1, 2} {
		for step := range int32(3) {
			expect("total", &inference.Request{
				Inputs: inference.Tensors{"INPUT": integers(t, []int64{1, 1}, 5)}, Sequence: inference.Sequence{Number: id, Start: step == 0, End: step == 2},
			}, "OUTPUT", 5*(step+1))
		}
	}
	_, err = client.Infer(t.Context(), v2client.Model{Name: "total"}, &inference.Request{Inputs: inference.Tensors{"INPUT": integers(t, []int64{1, 1}, 5)}})
	if !errors.Is(err, inference.ErrInvalid) {
		t.Errorf("Triton's refusal of a request outside a sequence came as %v", err)
	}
	var counted []int32
	check(t, client.Stream(t.Context(), v2client.Model{Name: "countdown"}, &inference.Request{Inputs: inference.Tensors{"INPUT0": integers(t, []int64{1}, 3)}},
		func(response inference.Tensors) error {
			counted = append(counted, tensor.Values[int32](response["OUTPUT0"])...)
			return nil
		}))
	if !slices.Equal(counted, []int32{3, 2, 1}) {
		t.Errorf("the stream had %v", counted)
	}
}
