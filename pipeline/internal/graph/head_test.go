package graph

import (
	"bytes"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"gantry/pipeline/tensor"
)

// detector has two levels of 4 bins. Its trunk halves channels and upsamples by shape arithmetic, as dynamic exports do.
func detector(classes int64) *Model {
	b := NewBuilder()
	conv := func(x string, in, out, stride int64) string {
		return b.Op("Conv", Attributes{"strides": []int64{stride, stride}}, x, b.Floats([]int64{out, in, 1, 1}, make([]float32, in*out)))
	}
	x := conv(b.Input(Value{Name: "x", Type: tensor.FP32, Shape: []int64{-1, 3, -1, -1}}), 3, 4, 32)
	shape := b.Op("Shape", nil, x)
	middle := b.Op("Div", nil, b.Op("Gather", nil, shape, b.Ints(1)), b.Ints(2))
	half := b.Op("Slice", nil, x, middle, b.Ints(1<<62), b.Ints(-3))
	fine := b.Op("Resize", nil, half, "", "", b.Op("Mul", nil, b.Op("Shape", nil, half), b.Ints(1, 1, 2, 2)))
	head := &Head{Bins: 4, Classes: int(classes), Levels: []Level{
		{conv(fine, 2, 16, 1), conv(fine, 2, classes, 1), 16}, {conv(x, 4, 16, 1), conv(x, 4, classes, 1), 32},
	}}
	b.Output(Value{Name: "y", Type: tensor.FP32}, b.Head(head))
	return b.Model()
}

func firstNode(m *Model, op string) *Node {
	return m.Nodes[slices.IndexFunc(m.Nodes, func(n *Node) bool { return n.Op == op })]
}

func TestSplitHeadFindsTheLevelsAndFoldsShapeArithmetic(t *testing.T) {
	for _, classes := range []int{1, 16} { // at 16, box and class maps have the same shape
		m := detector(int64(classes))
		before := marshal(t, m)
		trunk, head, err := m.SplitHead()
		if err != nil {
			t.Fatal(err)
		}
		want := &Head{Bins: 4, Classes: classes, Levels: []Level{{"Conv_1", "Conv_2", 16}, {"Conv_3", "Conv_4", 32}}}
		if !reflect.DeepEqual(head, want) {
			t.Errorf("head %+v, want %+v", head, want)
		}
		var ops []string
		for _, n := range trunk.Nodes {
			ops = append(ops, n.Op)
		}
		if want := []string{"Conv", "Slice", "Resize", "Conv", "Conv", "Conv", "Conv"}; !slices.Equal(ops, want) {
			t.Errorf("the trunk is %v, want %v", ops, want)
		}
		var bounds []float32
		for _, name := range slices.Concat(firstNode(trunk, "Slice").Inputs, firstNode(trunk, "Resize").Inputs) {
			bounds = append(bounds, trunk.Constants[name].Float32s()...)
		}
		if want := []float32{2, 4, 1, 1, 1, 2, 2}; !slices.Equal(bounds, want) {
			t.Errorf("the Slice's bounds and Resize's scales are %v, want %v", bounds, want)
		}
		if stride, err := trunk.Stride(); stride != 32 || len(trunk.Outputs) != 4 {
			t.Errorf("stride %d (%v), outputs %v", stride, err, trunk.Outputs)
		}
		if marshal(t, trunk); !bytes.Equal(marshal(t, m), before) {
			t.Error("the model was changed")
		}
	}
}

func TestSplitHeadProvesNothingThatDiffers(t *testing.T) {
	replace := func(m *Model, op string, input int, c *Constant) { m.Constants[firstNode(m, op).Inputs[input]] = c }
	for name, test := range map[string]struct {
		change func(*Model)
		want   string
	}{
		"scores are logits":    {func(m *Model) { firstNode(m, "Sigmoid").Op = "Identity" }, "row 4"},
		"corners for centres":  {func(m *Model) { replace(m, "Add", 1, Floats(nil, []float32{0})) }, "row 0"},
		"other bin weights":    {func(m *Model) { replace(m, "MatMul", 1, Floats([]int64{4, 1}, []float32{0, 1, 2, 3.05})) }, "formula"},
		"softmax across sides": {func(m *Model) { firstNode(m, "Softmax").Attributes["axis"] = int64(1) }, "formula"},
		"an unknown operator":  {func(m *Model) { firstNode(m, "Sigmoid").Op = "Erf" }, "Erf node"},
		"a second output":      {func(m *Model) { m.Outputs = append(m.Outputs, Value{Name: "Conv"}) }, "2 outputs"},
		"declared free, but not": {func(m *Model) {
			m.Constants["fixed"] = Ints([]int64{4}, []int64{2, 2, 8, 16}) // right at the first size that is tried
			firstNode(m, "Resize").Inputs[3] = "fixed"
		}, "Concat node"},
		"a map of the old size in the trunk": {func(m *Model) {
			m.Inputs[0].Shape = []int64{1, 3, 64, 64}
			m.Constants["mask"] = Floats([]int64{2, 2}, make([]float32, 4))
			n := firstNode(m, "Slice")
			n.Op, n.Inputs = "Mul", []string{"Conv", "mask"}
			for _, name := range []string{"Conv_1", "Conv_2"} {
				c := m.Constants[m.producers()[name].Inputs[1]]
				*c = *Floats([]int64{c.Shape[0], 4, 1, 1}, make([]float32, 4*c.Shape[0]))
			}
		}, "Mul node"},
		"too large to evaluate": {func(m *Model) { m.Inputs[0].Shape = []int64{1 << 12, 3, 1 << 12, 1 << 12} }, "too large"},
	} {
		t.Run(name, func(t *testing.T) {
			m := detector(2)
			test.change(m)
			_, _, err := m.SplitHead()
			wantError(t, err, test.want)
		})
	}
}

func TestSplitHeadSurvivesDamagedGraphs(t *testing.T) {
	ops := []string{
		"Add", "Cast", "Concat", "ConstantOfShape", "Conv", "CumSum", "Expand", "Flatten", "Gather", "MatMul", "MaxPool", "Range",
		"Relu", "Reshape", "Resize", "Shape", "Slice", "Softmax", "Split", "Squeeze", "Transpose", "Unsqueeze", "Where",
	}
	random := rand.New(rand.NewPCG(3, 4))
	small := func() int64 { return random.Int64N(9) - 3 }
	for range 800 {
		m := detector(2)
		m.Inputs[0].Shape = []int64{1, 3, 32, 64}
		for range 1 + random.IntN(2) {
			index := random.IntN(len(m.Nodes))
			n := m.Nodes[index]
			if len(n.Inputs) == 0 {
				continue
			}
			input := random.IntN(len(n.Inputs))
			switch random.IntN(5) {
			case 0:
				n.Op = ops[random.IntN(len(ops))]
			case 1:
				n.Inputs = n.Inputs[:input]
			case 2:
				n.Inputs[input] = m.Nodes[random.IntN(index+1)].Outputs[0]
			case 3:
				size := random.Int64N(4)
				m.Constants["odd"], n.Inputs[input] = Ints([]int64{size}, []int64{small(), small(), small()}[:size]), "odd"
			case 4:
				n.Attributes = Attributes{"axis": small(), "to": small(), "perm": []int64{small(), 0}, "strides": []int64{small(), small()}}
			}
		}
		if trunk, _, err := m.SplitHead(); err == nil {
			marshal(t, trunk)
		}
	}
}
