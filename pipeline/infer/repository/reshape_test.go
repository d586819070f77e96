package repository

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"gantry/internal/testexecutor"
	"gantry/internal/testmodel"
	"gantry/pipeline/infer"
	"gantry/pipeline/tensor"
)

func TestReshapePairsFreeSizesInOrder(t *testing.T) {
	b := newONNXBench(t, testmodel.Negate(tensor.Int32, -1, -1, 2, 3))
	model := b.build(`max_batch_size: 4 input { name: "INPUT0" dims: [1, -1, 2, -1] reshape { shape: [-1, 2, -1] } }
		output { name: "OUTPUT0" dims: [-1, 6] reshape { shape: [-1, 2, 3] } }`)
	b.expectAnswer(model, infer.Tensors{"INPUT0": b.ints([]int64{1, 1, 1, 2, 3}, 1, 2, 3, 4, 5, 6)}, "OUTPUT0[1,1,6]=[-1 -2 -3 -4 -5 -6]")
	b.expectAnswer(model, infer.Tensors{"INPUT0": b.ints([]int64{1, 1, 1, 2, 2})},
		"unexpected shape for input 'INPUT0' for model 'm'. Expected [-1,1,-1,2,3], got [1,1,1,2,2]")
}

func TestReshapeIsLeftOutOfAPlainModel(t *testing.T) {
	c, err := parseConfig("config.pbtxt", `backend: "onnxruntime" max_batch_size: 32 dynamic_batching {} instance_group { count: 9 }`)
	if err != nil {
		t.Fatal(err)
	}
	var executor infer.Executor = &testexecutor.Executor{Description: infer.Description{Engine: "cuda", Instances: 2}}
	if wrapped, err := c.flattened(c.widened(executor)); err != nil || c.reshaped(wrapped) != executor {
		t.Errorf("the executor is wrapped, and so cannot fuse: %v", err)
	}
}

// askTogether sends the requests in order, and returns their answers.
func (b *bench) askTogether(model built, requests ...infer.Tensors) []string {
	answers := make([]string, len(requests))
	var clients sync.WaitGroup
	for i, inputs := range requests {
		clients.Go(func() { answers[i] = b.ask(model, infer.Request{Inputs: inputs}) })
		for deadline := time.Now().Add(time.Minute); i < len(requests)-1 && model.scheduler.Statistics().Pending <= i && time.Now().Before(deadline); {
			time.Sleep(time.Millisecond)
		}
	}
	clients.Wait()
	return answers
}

func TestReshapeRaggedBatchOnONNXRuntime(t *testing.T) {
	b := newONNXBench(t, testmodel.ONNX(
		testmodel.Input("tokens", tensor.Int32, -1), testmodel.Input("ends", tensor.Int32, -1), testmodel.Input("bias", tensor.Int32, -1, 1),
		testmodel.Output("looked_up", tensor.Int32, -1), testmodel.Output("end", tensor.Int32, -1), testmodel.Output("negated", tensor.Int32, -1, 1),
		testmodel.Constant[int32]("table", tensor.Int32, []int64{3}, 10, 20, 30), testmodel.Node("Gather", []string{"table", "tokens"}, "looked_up"),
		testmodel.Node("Identity", []string{"ends"}, "end"), testmodel.Node("Neg", []string{"bias"}, "negated")))
	model := b.build(`max_batch_size: 2 dynamic_batching { max_queue_delay_microseconds: 60000000 }
		input [{ name: "tokens" dims: -1 allow_ragged_batch: true }, { name: "bias" dims: 1 }]
		output [{ name: "looked_up" dims: -1 }, { name: "end" dims: 1 reshape {} }, { name: "negated" dims: 1 }]
		batch_input { kind: BATCH_ACCUMULATED_ELEMENT_COUNT target_name: "ends" data_type: TYPE_INT32 source_input: "tokens" }
		batch_output { target_name: "looked_up" source_input: "tokens" }`)
	request := func(bias int32, tokens ...int32) infer.Tensors {
		return infer.Tensors{"tokens": b.ints([]int64{1, int64(len(tokens))}, tokens...), "bias": b.ints([]int64{1, 1}, bias)}
	}
	got := b.askTogether(model, request(1, 0, 1, 2), request(2, 2))
	if want := []string{"end[1,1]=[3] looked_up[1,3]=[10 20 30] negated[1,1]=[-1]", "end[1,1]=[4] looked_up[1,1]=[30] negated[1,1]=[-2]"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
	got = b.askTogether(model, request(1, 9), request(2, 2))
	if !strings.Contains(got[0], "cannot run") || got[1] != "end[1,1]=[1] looked_up[1,1]=[30] negated[1,1]=[-2]" {
		t.Errorf("beside a bad request, got %q", got)
	}
}

func TestReshapeGivesEachKindOfBatchInput(t *testing.T) {
	for kind, want := range map[string]string{
		"BATCH_ELEMENT_COUNT":                       "[2][6 2]",
		"BATCH_ACCUMULATED_ELEMENT_COUNT":           "[2][6 8]",
		"BATCH_ACCUMULATED_ELEMENT_COUNT_WITH_ZERO": "[3][0 6 8]",
		"BATCH_MAX_ELEMENT_COUNT_AS_SHAPE":          "[6][0 0 0 0 0 0]",
		"BATCH_ITEM_SHAPE":                          "[3,2][3 1 3 1 1 2]",
		"BATCH_ITEM_SHAPE_FLATTEN":                  "[6][3 1 3 1 1 2]",
	} {
		synctest.Test(t, func(t *testing.T) {
			b := newBench(t, nil)
			b.own.Inputs, b.own.Outputs = []infer.TensorInfo{benchInfo("x", -1), {Name: "n", Type: tensor.FP32}}, []infer.TensorInfo{benchInfo("y", -1)}
			var got string
			b.before = func(batch []*infer.Request) {
				n := batch[0].Inputs["n"]
				got += shapeText(n.Shape) + fmt.Sprint(tensor.Values[float32](n))
			}
			model := b.build(`backend: "test" max_batch_size: 3 dynamic_batching { max_queue_delay_microseconds: 60000000 }
				input { name: "x" dims: [-1, -1] allow_ragged_batch: true } output { name: "y" dims: [-1, -1] } batch_output { target_name: "y" source_input: "x" }
				batch_input { target_name: "n" data_type: TYPE_FP32 source_input: "x" kind: ` + kind + ` }`)
			answers := b.askTogether(model, infer.Tensors{"x": b.ints([]int64{2, 3, 1}, 1, 2, 3, 4, 5, 6)}, infer.Tensors{"x": b.ints([]int64{1, 1, 2}, 7, 8)})
			if got != want || !slices.Equal(answers, []string{"y[2,3,1]=[1 2 3 4 5 6]", "y[1,1,2]=[7 8]"}) {
				t.Errorf("%s: the model got %s, want %s; the answers are %q", kind, got, want, answers)
			}
		})
	}
}

func TestReshapeLeavesAnOptionalInputOut(t *testing.T) {
	b := newONNXBench(t, testmodel.ONNX(testmodel.Input("x", tensor.Int32, 1), testmodel.Input("w", tensor.Int32, 1), testmodel.Output("y", tensor.Int32, 1),
		testmodel.Constant[int32]("w", tensor.Int32, []int64{1}, 100), testmodel.Node("Add", []string{"x", "w"}, "y")))
	b.expectReported(b.build(``), `input { name: "x" data_type: TYPE_INT32 dims: 1 }`)
	model := b.build(`input [{ name: "x" }, { name: "w" optional: true dims: [1, 1] reshape { shape: 1 } }]`)
	b.expectAnswer(model, infer.Tensors{"x": b.ints([]int64{1}, 1)}, "y[1]=[101]")
	b.expectAnswer(model, infer.Tensors{"x": b.ints([]int64{1}, 1), "w": b.ints([]int64{1, 1}, 2)}, "y[1]=[3]")
}
