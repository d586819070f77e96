package layerstest

import (
	"math/rand/v2"

	"gantry/pipeline/internal/graph"
	"gantry/pipeline/tensor"
)

// Attentions has the shapes of YOLO11n's attention and YOLOv10m's, one head alone, and channels that nothing is aligned to.
var Attentions = []graph.Attention{
	{Heads: 2, Keys: 32, Values: 64, Scale: 0.177}, {Heads: 2, Keys: 36, Values: 72, Scale: 0.167},
	{Heads: 1, Keys: 32, Values: 16, Scale: 0.3}, {Heads: 4, Keys: 3, Values: 6, Scale: 1},
}

func newGenerator(seed uint64) (*generator, feature) {
	g := &generator{Builder: graph.NewBuilder(), random: rand.New(rand.NewPCG(seed, 0))}
	return g, feature{g.Input(graph.Value{Name: Input, Type: tensor.FP32, Shape: []int64{-1, 3, -1, -1}}), 3}
}

func (g *generator) output(name string, x feature) {
	g.Output(graph.Value{Name: name, Type: tensor.FP32, Shape: []int64{-1, int64(x.channels), -1, -1}}, x.name)
}

// Attention returns a graph of attention over the cells of a map at half the input's size, with nothing after it to hide a fault.
// The products of its queries and keys grow with the square of gain.
func Attention(a graph.Attention, gain float32) *graph.Model {
	g, input := newGenerator(0)
	qkv := g.conv(g.conv(input, 16, 3, 2, 1), a.Heads*a.HeadChannels(), 1, 1, 1)
	for _, constant := range g.Model().Nodes[1].Inputs[1:] {
		c := g.Model().Constants[constant]
		values := c.Float32s()
		for i := range values {
			values[i] *= gain
		}
		*c = *graph.Floats(c.Shape, values)
	}
	g.output("attended", feature{g.Attend(qkv.name, a), a.Heads * a.Values})
	return g.Model()
}

// Depthwise returns a graph of depthwise convolutions of several windows, which read and write parts of wider maps.
func Depthwise(channels int) *graph.Model {
	g, input := newGenerator(0)
	wide := g.conv(input, 8+channels+5, 3, 1, 1)
	x := feature{g.Op("Slice", nil, wide.name, g.Ints(8), g.Ints(int64(8+channels)), g.Ints(1)), channels}
	g.output("joined", g.concat(g.conv(input, 8, 1, 1, 1), g.sum(x, g.silu(g.depthwise(x, 3, 1)))))
	g.output("halved", g.depthwise(g.depthwise(x, 7, 1), 3, 2))
	uneven := graph.Attributes{"group": channels, "dilations": []int{2, 1}, "strides": []int{1, 2}, "pads": []int{2, 0, 1, 1}}
	g.output("uneven", feature{g.Op("Conv", uneven, x.name, g.Floats([]int64{int64(channels), 1, 3, 2}, g.normal(6*channels, 1))), channels})
	return g.Model()
}

// Detector returns a small network of YOLO11's build, with levels of stride 8 and 16. With one bin its head is YOLO26's.
func Detector(bins, classes int) *graph.Model {
	g, x := newGenerator(0)
	for _, channels := range []int{16, 32, 64} {
		x = g.silu(g.conv(x, channels, 3, 2, 1))
	}
	a := Attentions[0]
	channels := a.Heads * a.Values
	halves := g.OpN("Split", 2, graph.Attributes{"axis": 1}, g.silu(g.conv(x, 2*channels, 3, 2, 1)).name, g.Ints(int64(channels), int64(channels)))
	y := feature{halves[1], channels}
	qkv := g.conv(y, a.Heads*a.HeadChannels(), 1, 1, 1)
	attended := feature{g.Attend(qkv.name, a), channels}
	y = g.sum(y, g.conv(g.sum(attended, g.depthwise(feature{g.AttentionValues(qkv.name, a), channels}, 3, 1)), channels, 1, 1, 1))
	y = g.sum(y, g.conv(g.silu(g.conv(y, 2*channels, 1, 1, 1)), channels, 1, 1, 1))
	y = g.silu(g.conv(g.concat(feature{halves[0], channels}, y), 64, 1, 1, 1))

	head := &graph.Head{Bins: bins, Classes: classes}
	for i, level := range []feature{x, y} {
		box := g.conv(level, 4*bins, 1, 1, 1)
		if bins == 1 { // no box is inside out
			g.Model().Constants[g.Model().Nodes[len(g.Model().Nodes)-1].Inputs[2]] = graph.Floats([]int64{4}, []float32{6, 6, 6, 6})
		}
		class := g.conv(g.silu(g.depthwise(g.silu(g.conv(level, classes, 1, 1, 1)), 3, 1)), classes, 1, 1, 1)
		head.Levels = append(head.Levels, graph.Level{Box: box.name, Class: class.name, Stride: 8 << i})
	}
	g.Output(graph.Value{Name: "output0", Type: tensor.FP32, Shape: []int64{-1, int64(4 + classes), -1}}, g.Head(head))
	return g.Model()
}

func (g *generator) depthwise(x feature, kernel, stride int) feature {
	return g.conv(x, x.channels, kernel, stride, x.channels)
}

func (g *generator) sum(x, y feature) feature {
	return feature{g.Op("Add", nil, x.name, y.name), x.channels}
}
