package onnx

import (
	"bytes"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"go.uber.org/goleak"
	"golang.org/x/sys/unix"

	"gantry/internal/testenv"
	"gantry/internal/testmodel"
	"gantry/pipeline/infer"
	"gantry/pipeline/internal/graph"
	"gantry/pipeline/tensor"
)

func TestMain(m *testing.M) {
	testenv.Libraries()
	goleak.VerifyTestMain(m)
}

// oneOperator writes a model from x to y. finish may be nil, for Identity.
func oneOperator(t *testing.T, x, y graph.Value, finish func(*graph.Builder) string) string {
	t.Helper()
	b := graph.NewBuilder()
	x.Name, y.Name = "x", "y"
	b.Input(x)
	if finish == nil {
		b.Output(y, b.Op("Identity", nil, "x"))
	} else {
		b.Output(y, finish(b))
	}
	data, err := b.Model().Marshal()
	if err != nil {
		t.Fatal(err)
	}
	return writeModel(t, data)
}

func writeModel(t testing.TB, data []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "model.onnx")
	if err := os.WriteFile(path, data, 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

func tryLoad(t testing.TB, spec infer.Spec, log *slog.Logger) (infer.Executor, error) {
	t.Helper()
	pool := tensor.NewPool(nil)
	backend, err := New(pool, log)
	if err != nil {
		t.Fatal(err)
	}
	model, err := backend.Load(t.Context(), spec)
	if err == nil {
		t.Cleanup(func() {
			if err := model.Close(); err != nil || pool.Outstanding() != 0 {
				t.Errorf("closed with %d buffers out, and error %v", pool.Outstanding(), err)
			}
		})
	}
	return model, err
}

func load(t testing.TB, path string, maxBatchSize int) infer.Executor {
	t.Helper()
	model, err := tryLoad(t, infer.Spec{Dir: filepath.Dir(path), File: filepath.Base(path), MaxBatchSize: maxBatchSize}, nil)
	if err != nil {
		t.Fatal(err)
	}
	return model
}

func request(t *testing.T, dataType tensor.DataType, data []byte, shape ...int64) *infer.Request {
	t.Helper()
	x, err := tensor.View(tensor.Wrap(data), dataType, shape...)
	if err != nil {
		t.Fatal(err)
	}
	return &infer.Request{Inputs: infer.Tensors{"x": x}}
}

func TestEveryNumericTypeAndShapeComesBackUnchanged(t *testing.T) {
	for dataType := tensor.Bool; dataType <= tensor.BF16; dataType++ {
		if dataType == tensor.Bytes {
			continue
		}
		for _, c := range []struct{ declared, given []int64 }{
			{[]int64{-1, 3}, []int64{2, 3}}, {[]int64{-1, 3}, []int64{0, 3}}, {[]int64{}, []int64{}},
			{[]int64{-1, -1}, []int64{7, 3000}},
		} {
			value := graph.Value{Type: dataType, Shape: c.declared}
			model := load(t, oneOperator(t, value, value, nil), 0)
			if d := model.Describe(); d.Inputs[0].Type != dataType || !slices.Equal(d.Outputs[0].Shape, c.declared) || d.Engine != "cpu" {
				t.Errorf("%s %v: described as %+v", dataType, c.declared, d)
			}
			count, _ := tensor.Count(c.given)
			// The data starts at an odd address, as it can in a request's body.
			data := bytes.Repeat([]byte{0, 1, 1, 0, 1}, 2*count+1)[1:][:count*dataType.Size()]
			result := model.Execute([]*infer.Request{request(t, dataType, data, c.given...)})[0]
			if result.Err != nil {
				t.Errorf("%s %v: %v", dataType, c.given, result.Err)
				continue
			}
			if y := result.Outputs["y"]; y.Type != dataType || !slices.Equal(y.Shape, c.given) || !bytes.Equal(y.Bytes(), data) {
				t.Errorf("%s %v: got %s %v % x, want % x", dataType, c.given, y.Type, y.Shape, y.Bytes(), data)
			}
			result.Outputs.Release()
		}
	}
}

func TestOutputWhoseShapeDependsOnTheData(t *testing.T) {
	x, y := graph.Value{Type: tensor.Uint8, Shape: []int64{3}}, graph.Value{Type: tensor.Int64, Shape: []int64{1, -1}}
	executor := load(t, oneOperator(t, x, y, func(b *graph.Builder) string { return b.Op("NonZero", nil, "x") }), 0)
	for _, c := range []struct {
		data []byte
		want []int64
	}{{[]byte{1, 0, 1}, []int64{0, 2}}, {[]byte{0, 1, 1}, []int64{1, 2}}, {[]byte{0, 1, 0}, []int64{1}}, {[]byte{1, 1, 1}, []int64{0, 1, 2}}} {
		result := executor.Execute([]*infer.Request{request(t, tensor.Uint8, c.data, 3)})[0]
		if result.Err != nil {
			t.Fatal(result.Err)
		}
		if got := tensor.Values[int64](result.Outputs["y"]); !slices.Equal(got, c.want) {
			t.Errorf("%v gave %v", c.data, got)
		}
		result.Outputs.Release()
	}
}

func TestBatches(t *testing.T) {
	indices, floats := graph.Value{Type: tensor.Uint8, Shape: []int64{-1}}, graph.Value{Type: tensor.FP32, Shape: []int64{-1}}
	lookUp := func(b *graph.Builder) string {
		index := b.Op("Cast", graph.Attributes{"to": graph.TypeCode(tensor.Int64)}, "x")
		return b.Op("Gather", nil, b.Floats([]int64{3}, []float32{10, 20, 30}), index)
	}
	// A running total shows whether requests ran together.
	totals := func(b *graph.Builder) string { return b.Op("CumSum", nil, lookUp(b), b.Int(0)) }
	for name, c := range map[string]struct {
		finish       func(*graph.Builder) string
		maxBatchSize int
		given        [][]byte
		want         [][]float32 // nil for a refusal
	}{
		"joined":          {totals, 8, [][]byte{{0}, {1, 2}, {0}}, [][]float32{{10}, {30, 60}, {70}}},
		"no batch axis":   {totals, 0, [][]byte{{0}, {1, 2}}, [][]float32{{10}, {20, 50}}},
		"one bad request": {lookUp, 8, [][]byte{{0}, {9}, {2}}, [][]float32{{10}, nil, {30}}},
	} {
		var batch []*infer.Request
		for _, data := range c.given {
			batch = append(batch, request(t, tensor.Uint8, data, int64(len(data))))
		}
		for i, result := range load(t, oneOperator(t, indices, floats, c.finish), c.maxBatchSize).Execute(batch) {
			switch {
			case c.want[i] == nil:
				if !errors.Is(result.Err, infer.ErrInvalid) || !strings.Contains(result.Err.Error(), "cannot run on x [1]") {
					t.Errorf("%s: request %d: got %v, want an invalid request", name, i, result.Err)
				}
			case result.Err != nil:
				t.Errorf("%s: request %d: %v", name, i, result.Err)
			case !slices.Equal(tensor.Values[float32](result.Outputs["y"]), c.want[i]):
				t.Errorf("%s: request %d: got %v, want %v", name, i, tensor.Values[float32](result.Outputs["y"]), c.want[i])
			}
			result.Outputs.Release()
		}
	}
}

func TestLoadNamesTheFileAndTheFault(t *testing.T) {
	floats := graph.Value{Type: tensor.FP32, Shape: []int64{1}}
	whole, err := os.ReadFile(oneOperator(t, floats, floats, nil))
	if err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]string{
		filepath.Join(t.TempDir(), "model.onnx"): "no such file",
		writeModel(t, nil):                       "export the model again",
		writeModel(t, whole[:len(whole)/2]):      "export the model again",
		writeModel(t, testmodel.ONNX(zipMap())):  "output scores is a sequence",
		oneOperator(t, floats, floats, func(b *graph.Builder) string { return b.Op("Levitate", nil, "x") }): "Levitate",
	} {
		_, err := tryLoad(t, infer.Spec{File: path}, nil)
		if err == nil || !strings.Contains(err.Error(), path) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want the path and %q", err, want)
		}
	}
}

func TestPhysicalCores(t *testing.T) {
	sysfs := fstest.MapFS{}
	for cpu, siblings := range map[string]string{"cpu0": "0,2", "cpu1": "1,3", "cpu2": "0,2", "cpu3": "1,3"} {
		sysfs[cpu+"/topology/thread_siblings_list"] = &fstest.MapFile{Data: []byte(siblings)}
	}
	for want, cpus := range map[int][]int{1: {1, 3}, 2: {0, 1, 2, 3}, 3: {0, 2, 7}} { // nothing is known of 7
		var allowed unix.CPUSet
		for _, cpu := range cpus {
			allowed.Set(cpu)
		}
		if got := physicalCores(sysfs, &allowed); got != want {
			t.Errorf("CPUs %v: %d cores, want %d", cpus, got, want)
		}
	}
}
