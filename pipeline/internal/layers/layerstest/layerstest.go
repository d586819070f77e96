// Package layerstest makes seeded graphs of every operator that package layers takes, and ONNX Runtime's answers to them.
package layerstest

import (
	"log/slog"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"gantry/internal/testenv"
	"gantry/pipeline/backend/onnx"
	"gantry/pipeline/infer"
	"gantry/pipeline/internal/graph"
	"gantry/pipeline/tensor"
)

// Input is the name of a graph's input, which has three channels and sides that are multiples of 2.
const Input = "images"

type feature struct {
	name     string
	channels int
}

type generator struct {
	*graph.Builder
	random   *rand.Rand
	features []feature // all at half the input's size
}

// Graph returns a tangle of layers with two outputs. Many of its channel counts are odd, to upset alignment.
func Graph(seed uint64) *graph.Model {
	g, input := newGenerator(seed)
	g.add(g.activate(g.conv(input, g.width(), 3, 2, 1)))
	for range 14 {
		g.grow()
	}
	for i, last := range []feature{g.features[len(g.features)-1], g.pick()} {
		g.output([]string{"first", "second"}[i], g.conv(g.concat(last, g.pick()), g.width(), 1, 1, 1))
	}
	return g.Model()
}

func (g *generator) add(f feature) { g.features = append(g.features, f) }
func (g *generator) pick() feature { return g.features[g.random.IntN(len(g.features))] }
func (g *generator) width() int    { return []int{3, 8, 8, 13, 16, 16, 24, 40}[g.random.IntN(8)] }

func (g *generator) grow() {
	x := g.pick()
	same := func(name string) feature { return feature{name, x.channels} }
	switch choice := g.random.IntN(9); {
	case choice == 0:
		g.add(same(g.Op("Add", nil, x.name, g.activate(g.conv(x, x.channels, 3, 1, 1)).name)))
	case choice == 1:
		g.add(same(g.Op("Mul", nil, x.name, g.Op("Sigmoid", nil, g.conv(x, x.channels, 1, 1, 1).name))))
	case choice == 2:
		g.add(g.concat(x, g.pick(), g.pick()))
	case choice == 3 && x.channels > 1:
		first := x.channels / 2
		halves := g.OpN("Split", 2, graph.Attributes{"axis": 1}, x.name, g.Ints(int64(first), int64(x.channels-first)))
		low, high := feature{halves[0], first}, feature{halves[1], x.channels - first}
		g.add(high)
		g.add(g.concat(low, high, g.activate(g.conv(high, g.width(), 3, 1, 1))))
	case choice == 4 && x.channels > 2:
		first := g.random.IntN(x.channels - 1)
		g.add(feature{g.Op("Slice", nil, x.name, g.Ints(int64(first)), g.Ints(-1), g.Ints(1)), x.channels - 1 - first})
	case choice == 5:
		g.add(same(g.Op("MaxPool", graph.Attributes{"kernel_shape": []int{5, 5}, "pads": []int{2, 2, 2, 2}}, x.name)))
	case choice == 6:
		nearest := graph.Attributes{"mode": "nearest", "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
		large := same(g.Op("Resize", nearest, x.name, "", g.Floats([]int64{4}, []float32{1, 1, 2, 2})))
		g.add(g.activate(g.conv(large, g.width(), 3, 2, 1)))
	case choice == 7 && x.channels%8 == 0:
		g.add(g.activate(g.conv(x, x.channels, 3, 1, x.channels)))
	default:
		g.add(g.activate(g.conv(x, g.width(), 1, 1, 1)))
	}
}

func (g *generator) normal(count int, deviation float64) []float32 {
	values := make([]float32, count)
	for i := range values {
		values[i] = float32(g.random.NormFloat64() * deviation)
	}
	return values
}

func (g *generator) conv(x feature, outputs, kernel, stride, groups int) feature {
	fanIn, pad := x.channels/groups*kernel*kernel, kernel/2
	shape := []int64{int64(outputs), int64(x.channels / groups), int64(kernel), int64(kernel)}
	attributes := graph.Attributes{"strides": []int{stride, stride}, "pads": []int{pad, pad, pad, pad}, "group": groups}
	return feature{g.Op("Conv", attributes, x.name,
		g.Floats(shape, g.normal(outputs*fanIn, 1.4/math.Sqrt(float64(fanIn)))), g.Floats(shape[:1], g.normal(outputs, 0.3))), outputs}
}

func (g *generator) activate(x feature) feature {
	switch g.random.IntN(6) {
	case 0:
		return feature{g.Op("Relu", nil, x.name), x.channels}
	case 1:
		return feature{g.Op("LeakyRelu", graph.Attributes{"alpha": 0.1}, g.Op("Identity", nil, x.name)), x.channels}
	}
	return g.silu(x)
}

func (g *generator) silu(x feature) feature {
	return feature{g.Op("Mul", nil, x.name, g.Op("Sigmoid", nil, x.name)), x.channels}
}

func (g *generator) concat(parts ...feature) (joined feature) {
	var names []string
	for _, part := range parts {
		names, joined.channels = append(names, part.name), joined.channels+part.channels
	}
	joined.name = g.Op("Concat", graph.Attributes{"axis": 1}, names...)
	return joined
}

// Pictures returns a seeded input, which the test releases when it ends.
func Pictures(t testing.TB, seed uint64, batch, height, width int64) infer.Tensors {
	t.Helper()
	pictures, err := tensor.New(tensor.NewPool(nil), tensor.FP32, batch, 3, height, width)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(pictures.Release)
	random, values := rand.New(rand.NewPCG(seed, 1)), tensor.Values[float32](pictures)
	for i := range values {
		values[i] = random.Float32()
	}
	return infer.Tensors{Input: pictures}
}

// Spec writes the graph as a model file.
func Spec(t testing.TB, model *graph.Model) infer.Spec {
	t.Helper()
	spec := infer.Spec{Name: "network", Dir: t.TempDir(), File: "model.onnx", MaxBatchSize: 32}
	data, err := model.Marshal()
	if err == nil {
		err = os.WriteFile(filepath.Join(spec.Dir, spec.File), data, 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
	return spec
}

// Reference returns ONNX Runtime's outputs, which the test releases when it ends.
func Reference(t testing.TB, spec infer.Spec, inputs infer.Tensors) infer.Tensors {
	t.Helper()
	testenv.Libraries()
	backend, err := onnx.New(tensor.NewPool(nil), slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	executor, err := backend.Load(t.Context(), spec)
	if err != nil {
		t.Fatal(err)
	}
	defer executor.Close()
	result := executor.Execute([]*infer.Request{{Inputs: inputs}})[0]
	if result.Err != nil {
		t.Fatal(result.Err)
	}
	t.Cleanup(result.Outputs.Release)
	return result.Outputs
}

// RelativeError is the norm of the difference over that of want. It is infinite for unequal lengths, and for a NaN.
func RelativeError(got, want []float32) float64 {
	if len(got) != len(want) {
		return math.Inf(1)
	}
	var difference, size float64
	for i := range want {
		difference += float64((got[i] - want[i]) * (got[i] - want[i]))
		size += float64(want[i] * want[i])
	}
	if ratio := math.Sqrt(difference / size); !math.IsNaN(ratio) {
		return ratio
	}
	return math.Inf(1)
}
