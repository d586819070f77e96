package yolo

import (
	"cmp"
	"slices"
	"testing"

	"gantry/pipeline/internal/checkpoint"
	"gantry/pipeline/internal/graph"
	"gantry/pipeline/internal/layers"
	"gantry/pipeline/internal/layers/layerstest"
)

// wantCompiled checks that the cuda engine takes the network, attention and all.
func wantCompiled(t *testing.T, network *Network) {
	t.Helper()
	trunk, _, err := network.Graph.SplitHead()
	compiled := must(layers.Compile(must(trunk, err)(t), 8))(t)
	if !slices.ContainsFunc(compiled.Layers, func(l *layers.Layer) bool { return l.Attention.Heads == 2 }) {
		t.Error("no layer attends")
	}
}

func TestYOLO11AgreesWithUltralytics(t *testing.T) {
	source := must(FromCheckpoint(fixture(t, "yolo11.pt")))(t)
	wantFree(t, source, 96, 96, fixtureLabels)
	wantCompiled(t, source)
	wantClose(t, run(t, source, pattern(1, 64, 96)), reference(t, "yolo11"), 1e-4)
	larger := run(t, source, pattern(2, 160, 32))
	for name, tolerance := range map[string]float64{"yolo11_fixed.onnx": 1e-5, "yolo11_dynamic_opset12_plain.onnx": 1e-5, "yolo11_half.onnx": 1e-3} {
		t.Run(name, func(t *testing.T) {
			network := must(FromONNX(fixture(t, name)))(t)
			wantFree(t, network, 96, 64, fixtureLabels)
			wantCompiled(t, network)
			if off := layerstest.RelativeError(run(t, network, pattern(2, 160, 32)), larger); off > tolerance {
				t.Errorf("it is off the checkpoint by %g", off)
			}
		})
	}
}

func TestTheYOLO11FixtureDependsOnItsAttention(t *testing.T) {
	network := must(FromCheckpoint(fixture(t, "yolo11.pt")))(t)
	network.Graph.Nodes[slices.IndexFunc(network.Graph.Nodes, func(n *graph.Node) bool { return n.Op == "Softmax" })].Attributes["axis"] = int64(2)
	near := func(a, b float32) bool { return max(a-b, b-a) < 0.05*max(1, b) }
	if slices.EqualFunc(run(t, network, pattern(1, 64, 96)), reference(t, "yolo11"), near) {
		t.Error("a softmax along the wrong axis gives the same output")
	}
}

func TestAttentionThatDoesNotFitIsNamed(t *testing.T) {
	file := must(checkpoint.Open(fixture(t, "yolo11.pt"), allow))(t)
	defer file.Close()
	attention := must(findModel(file.Root))(t).child("model").child("6").child("m").child("0").child("attn")
	*attention.child("qkv").value.(*checkpoint.Object) = *attention.child("proj").value.(*checkpoint.Object)
	_, err := convert(file)
	wantError(t, err, "model.6.m.0.attn: has 2 heads of 2 key and 4 value channels in 8")
}

// bestPicks does to a network's output for one picture what Ultralytics' head does.
func bestPicks(output []float32, count int) []float32 {
	anchors := len(output) / (4 + len(fixtureLabels))
	var rows [][]float32
	for i, score := range output[4*anchors:] {
		at := output[i%anchors:]
		x, y, w, h := at[0], at[anchors], at[2*anchors]/2, at[3*anchors]/2
		rows = append(rows, []float32{x - w, y - h, x + w, y + h, score, float32(i / anchors)})
	}
	slices.SortFunc(rows, func(a, b []float32) int { return cmp.Compare(b[4], a[4]) })
	return slices.Concat(rows[:count]...)
}

func TestExportsThatNeedNoNMSAgreeWithUltralytics(t *testing.T) {
	asItIs := func(*graph.Model) {}
	for name, test := range map[string]struct {
		fixture string
		edit    func(*graph.Model)
		choice  Choice
		rebuilt bool
	}{
		"fixed":         {"yolo26_fixed.onnx", asItIs, EveryClass, true},
		"dynamic":       {"yolo26_dynamic.onnx", asItIs, EveryClass, true},
		"agnostic":      {"yolo26_agnostic.onnx", asItIs, BestClass, true},
		"fixed, kept":   {"yolo26_fixed.onnx", hideHead, BestClass, false},
		"dynamic, kept": {"yolo26_dynamic.onnx", hideHead, BestClass, false},
	} {
		t.Run(name, func(t *testing.T) {
			network := must(edited(t, test.fixture, test.edit))(t)
			if test.rebuilt {
				wantFree(t, network, 96, 64, fixtureLabels)
				wantCompiled(t, network)
			}
			want := reference(t, "yolo26")
			for _, network := range []*Network{network, must(FromONNX(writeGraph(t, network.Graph)))(t)} { // it can be a source itself
				if network.Choice != test.choice {
					t.Errorf("the choice is %q, want %q", network.Choice, test.choice)
				}
				wantClose(t, bestPicks(run(t, network, pattern(1, 64, 96)), len(want)/graph.PickColumns), want, 2e-4)
			}
		})
	}
}

func TestPicksThatCannotBeReadAreRefused(t *testing.T) {
	for want, edit := range map[string]func(*graph.Model){
		"RT-DETR":               func(m *graph.Model) { m.Metadata["head"] = "RTDETRDecoder" },
		`no metadata "names"`:   func(m *graph.Model) { hideHead(m); m.Metadata = nil },
		"not [batch, boxes, 6]": func(m *graph.Model) { m.Outputs[0].Shape[2] = 7 },
	} {
		_, err := edited(t, "yolo26_fixed.onnx", edit)
		wantError(t, err, want)
	}
}
