package graph

import (
	"bytes"
	"slices"
	"testing"

	"gantry/pipeline/tensor"
)

func TestHalfConvertsConvolutionsAndLeavesDecodingAlone(t *testing.T) {
	b := NewBuilder()
	conv := func(x string, weight float32) string {
		return b.Op("Conv", nil, x, b.Floats([]int64{1, 1, 1, 1}, []float32{weight}))
	}
	first := conv(b.Input(Value{Name: "x", Type: tensor.FP32, Shape: []int64{1, 1, 2, 2}}), 0.1)
	silu := b.Op("Mul", nil, first, b.Op("Sigmoid", nil, first))
	inPixels := b.Op("Mul", nil, silu, b.Float(640))
	bins := conv(b.Op("Softmax", nil, silu), 15)
	b.Output(Value{Name: "y", Type: tensor.FP32}, b.Op("Concat", Attributes{"axis": 1}, inPixels, bins, conv(silu, 70000)))
	b.Output(Value{Name: "features", Type: tensor.FP32}, silu)
	before, _ := b.Model().Marshal()

	half := b.Model().Half()
	if _, err := half.Marshal(); err != nil {
		t.Fatal(err)
	}
	types := map[string]tensor.DataType{"x": tensor.FP32}
	for name, c := range half.Constants {
		types[name] = c.Type
	}
	var got []string
	for _, n := range half.Nodes {
		dataType := types[n.Inputs[0]]
		if slices.ContainsFunc(n.Inputs, func(name string) bool { return types[name] != dataType }) {
			t.Errorf("%s mixes types", n)
		}
		if n.Op == "Cast" {
			dataType = typeOfCode(Attribute(n, "to", int64(0)))
		}
		types[n.Outputs[0]], got = dataType, append(got, n.Op+" "+dataType.String())
	}
	want := []string{
		"Cast FP16", "Conv FP16", "Sigmoid FP16", "Mul FP16", "Cast FP32", "Mul FP32", "Softmax FP32", "Conv FP32", "Conv FP32", "Concat FP32",
	}
	if !slices.Equal(got, want) || types["features"] != tensor.FP32 {
		t.Errorf("got %q, want %q", got, want)
	}
	if after, _ := b.Model().Marshal(); !bytes.Equal(before, after) {
		t.Error("the source was changed")
	}
	if half.Half() != half {
		t.Error("a model with nothing left to convert was copied")
	}
}
