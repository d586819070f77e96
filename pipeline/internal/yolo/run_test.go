package yolo

import (
	"compress/gzip"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"gantry/internal/testenv"
	"gantry/pipeline/internal/graph"
	"gantry/pipeline/internal/native/library"
	"gantry/pipeline/internal/native/ort"
	"gantry/pipeline/tensor"
)

func TestMain(m *testing.M) {
	testenv.Libraries()
	goleak.VerifyTestMain(m)
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func wantError(t *testing.T, err error, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("got error %v, want one with %q", err, text)
		}
	}
}

func writeFile(t *testing.T, name string, data []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, data, 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

func writeGraph(t *testing.T, m *graph.Model) string {
	t.Helper()
	return writeFile(t, "model.onnx", must(m.Marshal())(t))
}

// fixture unpacks one of the files that testdata/make_fixtures.py wrote.
func fixture(t *testing.T, name string) string {
	t.Helper()
	file := must(os.Open(filepath.Join("testdata", name+".gz")))(t)
	defer file.Close()
	return writeFile(t, name, must(io.ReadAll(must(gzip.NewReader(file))(t)))(t))
}

// reference is Ultralytics' output for pattern(1, 64, 96).
func reference(t *testing.T, name string) []float32 {
	t.Helper()
	return (&graph.Constant{Type: tensor.FP32, Data: must(os.ReadFile(filepath.Join("testdata", name+".f32")))(t)}).Float32s()
}

// pattern is the input that make_fixtures.py uses, at any size.
func pattern(batch, height, width int64) *graph.Constant {
	values := make([]float32, batch*3*height*width)
	for i := range values {
		values[i] = float32(i*7919%251) / 250
	}
	return graph.Floats([]int64{batch, 3, height, width}, values)
}

// run gives a network's output on ONNX Runtime, and checks the contract of its tensors.
func run(t *testing.T, network *Network, images *graph.Constant) []float32 {
	t.Helper()
	if _, err := ort.Open(library.Dirs()); err != nil {
		testenv.Missing(t, err.Error())
	}
	session := must(ort.NewSession(writeGraph(t, network.Graph), ort.Options{Threads: 1}))(t)
	defer session.Close()
	input := must(tensor.View(tensor.Wrap(images.Data), tensor.FP32, images.Shape...))(t)
	defer input.Release()
	output := must(session.Run([]*tensor.Tensor{input}))(t)[0]
	defer output.Release()
	if session.Inputs[0].Name != "images" || session.Outputs[0].Name != "output0" || output.Type != tensor.FP32 ||
		output.Shape[0] != images.Shape[0] || output.Shape[1] != int64(4+len(network.Labels)) {
		t.Fatalf("%v to %v gave %s %v for %d labels", session.Inputs, session.Outputs, output.Type, output.Shape, len(network.Labels))
	}
	return slices.Clone(tensor.Values[float32](output))
}

// wantClose allows an error of tolerance, relative to a value that is above 1.
func wantClose(t *testing.T, got, want []float32, tolerance float64) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("got %d values, want %d", len(got), len(want))
	}
	for i := range want {
		if off := math.Abs(float64(got[i] - want[i])); math.IsNaN(off) || off > tolerance*max(1, math.Abs(float64(want[i]))) {
			t.Fatalf("value %d is %g, want %g", i, got[i], want[i])
		}
	}
}

// wantFree checks all but a network's numbers.
func wantFree(t *testing.T, network *Network, width, height int, labels []string) {
	t.Helper()
	if network.Width != width || network.Height != height || network.Stride != 32 || !network.FreeBatch || !slices.Equal(network.Labels, labels) {
		t.Errorf("got %dx%d, stride %d, free batch %v, labels %q", network.Width, network.Height, network.Stride, network.FreeBatch, network.Labels)
	}
	if _, head, err := network.Graph.SplitHead(); err != nil || head.Classes != len(labels) {
		t.Errorf("the converted graph's head is %+v: %v", head, err)
	}
}

var fixtureLabels = []string{"caisse", `l'été "chaud"`, `托盘\1`}
