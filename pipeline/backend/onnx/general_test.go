package onnx

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	tm "gantry/internal/testmodel"
	"gantry/pipeline/backend/builtin"
	"gantry/pipeline/infer"
	"gantry/pipeline/tensor"
)

func numbers[T int32 | int64 | float32](t testing.TB, dataType tensor.DataType, shape []int64, values ...T) *tensor.Tensor {
	t.Helper()
	data, _ := binary.Append(nil, binary.LittleEndian, values)
	x, err := tensor.View(tensor.Wrap(data), dataType, shape...)
	if err != nil {
		t.Fatal(err)
	}
	return x
}

func row(t testing.TB, values ...float32) *tensor.Tensor {
	t.Helper()
	return numbers(t, tensor.FP32, []int64{1, int64(len(values))}, values...)
}

// execute runs one batch. Its outputs are released when the test ends.
func execute(t *testing.T, model infer.Executor, inputs ...infer.Tensors) []infer.Result {
	t.Helper()
	var batch []*infer.Request
	for _, tensors := range inputs {
		batch = append(batch, &infer.Request{Inputs: tensors})
	}
	results := model.Execute(batch)
	for _, result := range results {
		t.Cleanup(result.Outputs.Release)
	}
	return results
}

func expectFloats(t *testing.T, result infer.Result, name string, want ...float32) {
	t.Helper()
	if result.Err != nil {
		t.Fatal(result.Err)
	}
	if got := tensor.Values[float32](result.Outputs[name]); !slices.Equal(got, want) {
		t.Errorf("%s is %v, want %v", name, got, want)
	}
}

// zipMap is the end of a scikit-learn classifier: "scores" is a list of maps from class to value.
func zipMap() tm.Message {
	floats := tm.Message{}.With(1, tm.Message{}.With(1, 1))
	list := tm.Message{}.With(4, tm.Message{}.With(1, tm.Message{}.With(5, tm.Message{}.With(1, 7).With(2, floats))))
	classes := tm.Message{}.With(5, tm.Message{}.With(1, "classlabels_int64s").With(8, 0).With(8, 1).With(20, 7))
	return slices.Concat(tm.Input("x", tensor.FP32, -1, 2), tm.Message{}.With(12, tm.Message{}.With(1, "scores").With(2, list)),
		tm.Node("ZipMap", []string{"x"}, "scores", classes.With(7, "ai.onnx.ml")))
}

func TestOutputThatIsNoTensorIsLeftOut(t *testing.T) {
	path := writeModel(t, tm.ONNX(zipMap(), tm.Output("y", tensor.FP32, -1, 2), tm.Node("Neg", []string{"x"}, "y")))
	if _, err := tryLoad(t, infer.Spec{File: path, Outputs: []infer.TensorInfo{{Name: "scores"}}}, nil); err == nil || !strings.Contains(err.Error(), "no tensor") {
		t.Errorf("a config that lists it gave %v", err)
	}
	model := load(t, path, 4)
	if outputs := model.Describe().Outputs; len(outputs) != 1 {
		t.Errorf("outputs %v", outputs)
	}
	expectFloats(t, execute(t, model, infer.Tensors{"x": row(t, 1, 2)})[0], "y", -1, -2)
}

func TestStringsKeepEveryByteAloneAndJoined(t *testing.T) {
	model := load(t, writeModel(t, tm.Identity(tensor.Bytes, -1)), 8)
	inputs := []infer.Tensors{
		{"INPUT0": tensor.FromElements([]byte("a\x00b\xff"), nil)}, {"INPUT0": tensor.FromElements(bytes.Repeat([]byte("é"), 40000))},
		{"INPUT0": tensor.FromElements(nil)}, {"INPUT0": tensor.FromElements()},
	}
	for _, batch := range [][]infer.Tensors{inputs, inputs[:1], inputs[1:2], inputs[2:3], inputs[3:]} {
		for i, result := range execute(t, model, batch...) {
			if y, x := result.Outputs["OUTPUT0"], batch[i]["INPUT0"]; result.Err != nil || !bytes.Equal(y.Bytes(), x.Bytes()) || !slices.Equal(y.Shape, x.Shape) {
				t.Errorf("request %d of %d came back changed, or with error %v", i, len(batch), result.Err)
			}
		}
	}
}

func TestUnknownRankIsToldFromAScalar(t *testing.T) {
	if shape := load(t, writeModel(t, tm.Negate(tensor.FP32)), 0).Describe().Inputs[0].Shape; shape == nil || len(shape) != 0 {
		t.Errorf("a scalar has shape %#v", shape)
	}
	model := load(t, writeModel(t, tm.Negate(tensor.FP32, tm.AnyRank)), 4)
	if d := model.Describe(); d.Inputs[0].Shape != nil || d.Outputs[0].Shape != nil || d.UsefulBatchSize != 0 {
		t.Errorf("described as %#v", d)
	}
	expectFloats(t, execute(t, model, infer.Tensors{"INPUT0": row(t, 1, 2)}, infer.Tensors{"INPUT0": row(t, 3, 4)})[1], "OUTPUT0", -3, -4)
	deep := numbers[float32](t, tensor.FP32, slices.Repeat([]int64{1}, 33), 1)
	if err := execute(t, model, infer.Tensors{"INPUT0": deep})[0].Err; !errors.Is(err, infer.ErrInvalid) {
		t.Errorf("33 axes gave %v", err)
	}
}

func TestInputWithAnInitialiserIsOptional(t *testing.T) {
	model := load(t, writeModel(t, tm.ONNX(tm.Input("x", tensor.FP32, -1, 1), tm.Input("gain", tensor.FP32, -1, 1), tm.Output("y", tensor.FP32, -1, 1),
		tm.Constant[float32]("gain", tensor.FP32, []int64{1, 1}, 10), tm.Node("Mul", []string{"x", "gain"}, "y"))), 4)
	if inputs := model.Describe().Inputs; inputs[0].Optional || !inputs[1].Optional {
		t.Errorf("inputs %v", inputs)
	}
	plain, given := infer.Tensors{"x": row(t, 2)}, infer.Tensors{"x": row(t, 3), "gain": row(t, 5)}
	expectFloats(t, execute(t, model, plain, plain)[1], "y", 20)
	expectFloats(t, execute(t, model, given, given)[1], "y", 15)
	expectFloats(t, execute(t, model, plain, given)[1], "y", 15)
}

func TestOutputWhoseRowsAreNotTheBatchIsNeverSplit(t *testing.T) {
	for name, nodes := range map[string]tm.Message{
		"twice the rows": tm.Node("Concat", []string{"x", "x"}, "y", tm.Int("axis", 0)),
		"rows that add up by chance": slices.Concat(tm.Node("Cast", []string{"x"}, "set", tm.Int("to", tm.TypeCode(tensor.Bool))),
			tm.Constant[int64]("all", tensor.Int64, []int64{1}, -1), tm.Node("Reshape", []string{"set", "all"}, "flat"),
			tm.Node("Compress", []string{"x", "flat"}, "y")),
	} {
		spec := infer.Spec{MaxBatchSize: 4, File: writeModel(t, tm.ONNX(tm.Input("x", tensor.FP32, -1, 2), nodes,
			tm.Output("y", tensor.FP32, tm.AnyRank), tm.Output("z", tensor.FP32, -1, 2), tm.Node("Neg", []string{"x"}, "z")))}
		run := func() []infer.Result {
			model, err := tryLoad(t, spec, nil)
			if err != nil {
				t.Fatal(err)
			}
			return execute(t, model, infer.Tensors{"x": row(t, 0, 0)}, infer.Tensors{"x": row(t, 7, 8)})
		}
		for _, result := range run() {
			if result.Err == nil || !strings.Contains(result.Err.Error(), "max_batch_size 0") {
				t.Errorf("%s: got %v", name, result.Err)
			}
		}
		spec.Outputs = []infer.TensorInfo{{Name: "z"}}
		expectFloats(t, run()[1], "z", -7, -8)
	}
}

func TestBadValuesFailOnlyTheirRequest(t *testing.T) {
	for _, operator := range []string{"Div", "Mod"} {
		model := load(t, writeModel(t, tm.ONNX(tm.Input("a", tensor.Int32, -1, -1), tm.Input("b", tensor.Int32, -1, -1), tm.Output("y", tensor.Int32, -1, -1),
			tm.Node(operator, []string{"a", "b"}, "y"))), 4)
		pair := func(b ...int32) infer.Tensors {
			return infer.Tensors{"a": numbers[int32](t, tensor.Int32, []int64{1, 2}, 7, -1<<31), "b": numbers(t, tensor.Int32, []int64{1, int64(len(b))}, b...)}
		}
		for _, bad := range []infer.Tensors{pair(1, 0), pair(1, 2, 3)} {
			if results := execute(t, model, bad, pair(2, 2)); !errors.Is(results[0].Err, infer.ErrInvalid) || results[1].Err != nil {
				t.Errorf("%s: got %v and %v", operator, results[0].Err, results[1].Err)
			}
		}
	}
}

func TestDivisionThatOverflowsWrapsAround(t *testing.T) {
	wraps(t, tensor.Int32, int32(math.MinInt32))
	wraps(t, tensor.Int64, int64(math.MinInt64))
}

func wraps[T int32 | int64](t *testing.T, dataType tensor.DataType, least T) {
	t.Helper()
	const count = 1 << 16 // enough to reach ONNX Runtime's own threads
	for operator, want := range map[string][]T{"Div": {least, -7}, "Mod": {0, 0}} {
		model := load(t, writeModel(t, tm.ONNX(tm.Input("a", dataType, -1), tm.Input("b", dataType, -1), tm.Output("y", dataType, -1),
			tm.Node(operator, []string{"a", "b"}, "y"))), 0)
		a := numbers(t, dataType, []int64{count}, slices.Repeat([]T{least, 7}, count/2)...)
		for _, divisors := range []int{1, count} {
			b := numbers(t, dataType, []int64{int64(divisors)}, slices.Repeat([]T{-1}, divisors)...)
			result := execute(t, model, infer.Tensors{"a": a, "b": b})[0]
			if result.Err != nil || !slices.Equal(tensor.Values[T](result.Outputs["y"]), slices.Repeat(want, count/2)) {
				t.Errorf("%s of %s by %d divisors is not %v; error %v", operator, dataType, divisors, want, result.Err)
			}
		}
	}
}

func TestLargeOutputOutlivesItsInputAndItsModel(t *testing.T) {
	for name, file := range map[string][]byte{
		"OUTPUT0": tm.Identity(tensor.FP32, 1, -1),
		"INPUT0":  tm.ONNX(tm.Input("INPUT0", tensor.FP32, 1, -1), tm.Output("INPUT0", tensor.FP32, 1, -1)),
	} {
		model, values := load(t, writeModel(t, file), 0), slices.Repeat([]float32{3}, 1<<18)
		input := row(t, values...)
		result := execute(t, model, infer.Tensors{"INPUT0": input})[0]
		clear(input.Bytes())
		execute(t, model, infer.Tensors{"INPUT0": input})
		if err := model.Close(); err != nil || result.Err != nil || !slices.Equal(tensor.Values[float32](result.Outputs[name]), values) {
			t.Errorf("%s has changed; errors %v and %v", name, err, result.Err)
		}
	}
}

func TestInstancesAndBatchCap(t *testing.T) {
	dir := t.TempDir()
	tm.Install(t, dir, "own_decode", 1, nil, "")
	if err := os.WriteFile(filepath.Join(dir, "own_decode", "1", builtin.NetworkFile), []byte("{}"), 0o644); err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string][2]int{"own": {1, usefulPictures}, "theirs": {2, 0}} {
		tm.Install(t, dir, name, 1, tm.Classifier(8), "")
		model, err := tryLoad(t, infer.Spec{Dir: filepath.Join(dir, name, "1"), MaxBatchSize: 32, Parameters: map[string]string{threadsParameter: "2"}}, nil)
		if err != nil {
			t.Fatal(err)
		}
		if d := model.Describe(); [2]int{d.Instances, d.UsefulBatchSize} != want {
			t.Errorf("%s: %d instances, and batches of %d", name, d.Instances, d.UsefulBatchSize)
		}
	}
}

func BenchmarkTrivialModel(b *testing.B) {
	model := load(b, writeModel(b, tm.Negate(tensor.FP32, -1, 4)), 8)
	batch := []*infer.Request{{Inputs: infer.Tensors{"INPUT0": row(b, 1, 2, 3, 4)}}}
	b.ReportAllocs()
	for b.Loop() {
		result := model.Execute(batch)[0]
		if result.Err != nil {
			b.Fatal(result.Err)
		}
		result.Outputs.Release()
	}
}
