package layers_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"gantry/internal/testenv"
	"gantry/pipeline/internal/graph"
	"gantry/pipeline/internal/layers"
	"gantry/pipeline/internal/layers/layerstest"
	"gantry/pipeline/tensor"
)

func TestCompiledGraphsAgreeWithONNXRuntime(t *testing.T) {
	kinds := map[layers.Kind]bool{layers.Attend: true} // which has a test of its own
	for seed := range uint64(40) {
		batch := 3 - int(seed%5)/4*2 // mostly with shared memory
		maps.Copy(kinds, agrees(t, layerstest.Graph(seed), seed, []int{4, 8}[seed%2], layers.Shape{Batch: batch, Height: 6, Width: 8}))
	}
	if len(kinds) != int(layers.Copy)+1 {
		t.Errorf("the graphs made only these kinds of layer: %v", kinds)
	}
}

// agrees compares the compiled graph with ONNX Runtime, and returns its kinds of layer.
func agrees(t *testing.T, model *graph.Model, seed uint64, granule int, shape layers.Shape) map[layers.Kind]bool {
	t.Helper()
	inputs := layerstest.Pictures(t, seed, int64(shape.Batch), int64(shape.Height), int64(shape.Width))
	want := layerstest.Reference(t, layerstest.Spec(t, model), inputs)
	network, err := layers.Compile(model, granule)
	if err != nil {
		t.Fatalf("seed %d: %v", seed, err)
	}
	kinds := map[layers.Kind]bool{}
	m := newMachine(t, network, shape)
	m.write(network.Input, tensor.Values[float32](inputs[layerstest.Input]))
	for _, i := range latestFirst(m.Dependencies(network)) {
		kinds[network.Layers[i].Kind] = true
		m.run(network.Layers[i])
	}
	for name, output := range want {
		if e := layerstest.RelativeError(m.read(network.Outputs[name]), tensor.Values[float32](output)); e > 1e-5 {
			t.Errorf("seed %d: output %s is off by %g", seed, name, e)
		}
	}
	return kinds
}

// latestFirst is the order least like the graph's own that the dependencies allow.
func latestFirst(dependencies [][]int) (order []int) {
	for len(order) < len(dependencies) {
		for i, waitsFor := range slices.Backward(dependencies) {
			if !slices.Contains(order, i) && !slices.ContainsFunc(waitsFor, func(j int) bool { return !slices.Contains(order, j) }) {
				order = append(order, i)
				break
			}
		}
	}
	return order
}

func compileStockExport(t *testing.T) *layers.Network {
	t.Helper()
	model, err := graph.Read(testenv.Data(t, "models/yolov8s.onnx"))
	if err != nil {
		t.Fatal(err)
	}
	trunk, _, err := model.SplitHead()
	if err != nil {
		t.Fatal(err)
	}
	network, err := layers.Compile(trunk, 8)
	if err != nil {
		t.Fatal(err)
	}
	return network
}

func TestStockExport(t *testing.T) {
	network := compileStockExport(t)
	t.Run("needs no copy and no separate activation", func(t *testing.T) {
		counts := map[layers.Kind]int{}
		for _, layer := range network.Layers {
			counts[layer.Kind]++
		}
		if counts[layers.Conv] != 63 || counts[layers.MaxPool] != 3 || counts[layers.Upsample] != 2 || len(counts) != 3 {
			t.Errorf("layers by kind: %v", counts)
		}
	})
	t.Run("reuses memory", func(t *testing.T) {
		layout, err := network.Layout(layers.Shape{Batch: 4, Height: 384, Width: 640}, false)
		if err != nil {
			t.Fatal(err)
		}
		// The input, at 8 channels, and the first layer's output must coexist.
		if least := 4 * (384*640*8 + 192*320*32); layout.Elements < least || layout.Elements > least*5/4 {
			t.Errorf("the arena has %d elements; the first layer alone needs %d", layout.Elements, least)
		}
	})
	t.Run("refuses a size that its branches disagree on", func(t *testing.T) {
		_, err := network.Layout(layers.Shape{Batch: 1, Height: 360, Width: 640}, false)
		if err == nil || !strings.Contains(err.Error(), "640x360") {
			t.Errorf("got %v", err)
		}
	})
}

func TestWhatIsUnsupportedIsNamed(t *testing.T) {
	for want, body := range map[string]func(b *graph.Builder, x string) string{
		"unsupported operators: Erf, MatMul": func(b *graph.Builder, x string) string {
			return b.Op("MatMul", nil, b.Op("Erf", nil, x), b.Op("Erf", nil, x))
		},
		"operator Concat": func(b *graph.Builder, x string) string { return b.Op("Concat", graph.Attributes{"axis": 2}, x, x) },
		"operator Add":    func(b *graph.Builder, x string) string { return b.Op("Add", nil, x, b.Float(1)) },
		"operator Resize": func(b *graph.Builder, x string) string {
			return b.Op("Resize", graph.Attributes{"mode": "linear"}, x, "", b.Floats([]int64{4}, []float32{1, 1, 2, 2}))
		},
		"do not fit 3 channels": func(b *graph.Builder, x string) string {
			return b.Op("Conv", nil, x, b.Floats([]int64{1, 2, 1, 1}, []float32{1, 1}))
		},
	} {
		b := graph.NewBuilder()
		x := b.Input(graph.Value{Name: "x", Type: tensor.FP32, Shape: []int64{1, 3, 8, 8}})
		b.Output(graph.Value{Name: "y", Type: tensor.FP32}, body(b, x))
		if _, err := layers.Compile(b.Model(), 8); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
