package layers_test

import (
	"strings"
	"testing"

	"gantry/pipeline/internal/graph"
	"gantry/pipeline/internal/layers"
	"gantry/pipeline/internal/layers/layerstest"
)

func TestYOLO11sOperatorsAgreeWithONNXRuntime(t *testing.T) {
	trunk, _, err := layerstest.Detector(16, 13).SplitHead()
	if err != nil {
		t.Fatal(err)
	}
	for _, granule := range []int{4, 8} {
		for _, a := range layerstest.Attentions {
			if !agrees(t, layerstest.Attention(a, 1), 0, granule, layers.Shape{Batch: 2, Height: 6, Width: 10})[layers.Attend] {
				t.Errorf("%+v made no Attend layer", a)
			}
		}
		for _, channels := range []int{3, 16, 21} {
			if !agrees(t, layerstest.Depthwise(channels), 0, granule, layers.Shape{Batch: 2, Height: 6, Width: 10})[layers.Depthwise] {
				t.Errorf("%d channels made no Depthwise layer", channels)
			}
		}
	}
	if kinds := agrees(t, trunk, 0, 8, layers.Shape{Batch: 2, Height: 16, Width: 32}); kinds[layers.Pointwise] {
		t.Error("an activation or a sum was left to a layer of its own")
	}
}

func TestOtherAttentionIsRefused(t *testing.T) {
	changed := func(op string, change func(*graph.Node)) *graph.Model {
		model := layerstest.Attention(layerstest.Attentions[0], 1)
		for _, node := range model.Nodes {
			if node.Op == op {
				change(node)
			}
		}
		return model
	}
	for name, test := range map[string]struct {
		model *graph.Model
		want  string
	}{
		"long keys":            {layerstest.Attention(graph.Attention{Heads: 1, Keys: 65, Values: 8}, 1), "keys may have 64"},
		"softmax over queries": {changed("Softmax", func(n *graph.Node) { n.Attributes["axis"] = int64(2) }), "Softmax"},
		"keys before queries":  {changed("Split", func(n *graph.Node) { n.Outputs[0], n.Outputs[1] = n.Outputs[1], n.Outputs[0] }), "Softmax"},
		"a bias for a scale":   {changed("Mul", func(n *graph.Node) { n.Op = "Add" }), "Softmax"},
	} {
		if _, err := layers.Compile(test.model, 8); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%s: got %v, want %q", name, err, test.want)
		}
	}
}
