package yolo

import (
	"maps"
	"slices"
	"testing"

	"gantry/pipeline/internal/graph"
	"gantry/pipeline/tensor"
)

func TestExportsAreFreedAndAgreeWithUltralytics(t *testing.T) {
	for _, name := range []string{
		"fixed.onnx", "batch3_opset20_plain.onnx", "dynamic.onnx", "dynamic_opset12_plain.onnx", "half.onnx", "gray.onnx",
		"old_opset12.onnx", "old_dynamic_opset17_plain.onnx",
	} {
		t.Run(name, func(t *testing.T) {
			source, output, tolerance := "best.pt", "tiny", 5e-5
			switch name {
			case "half.onnx":
				tolerance = 5e-3
			case "gray.onnx":
				source, output = "gray.pt", "gray"
			}
			network := must(FromONNX(fixture(t, name)))(t)
			wantFree(t, network, 96, 64, fixtureLabels)
			wantClose(t, run(t, network, pattern(1, 64, 96)), reference(t, output), tolerance)
			checkpoint := must(FromCheckpoint(fixture(t, source)))(t)
			wantClose(t, run(t, network, pattern(2, 160, 32)), run(t, checkpoint, pattern(2, 160, 32)), tolerance)
		})
	}
}

func edited(t *testing.T, name string, edit func(*graph.Model)) (*Network, error) {
	t.Helper()
	m := must(graph.Read(fixture(t, name)))(t)
	edit(m)
	return FromONNX(writeGraph(t, m))
}

// hideHead puts an operator that changes nothing, and that SplitHead does not know, after the output.
func hideHead(m *graph.Model) {
	output := m.Outputs[0]
	output.Name, m.Outputs = "result", nil
	b := graph.Extend(m)
	b.Output(output, b.Op("Max", nil, "output0"))
	b.Rename("images", "input")
}

func TestAnUnprovenHeadIsKept(t *testing.T) {
	for name, test := range map[string]struct {
		fixture   string
		edit      func(*graph.Model)
		stride    int
		freeBatch bool
		tolerance float64
	}{
		"fixed":   {"fixed.onnx", hideHead, 0, false, 5e-5},
		"dynamic": {"dynamic.onnx", hideHead, 32, true, 5e-5},
		"FP16 tensors": {"half.onnx", func(m *graph.Model) {
			for _, n := range m.Nodes {
				if n.Op == "Cast" && n.Outputs[0] == "output0" {
					n.Attributes["to"] = graph.TypeCode(tensor.FP16)
				}
			}
			m.Inputs[0].Type, m.Outputs[0].Type = tensor.FP16, tensor.FP16
			hideHead(m)
		}, 0, false, 2e-2},
	} {
		t.Run(name, func(t *testing.T) {
			network := must(edited(t, test.fixture, test.edit))(t)
			if network.Stride != test.stride || network.FreeBatch != test.freeBatch || network.Width != 96 || network.Height != 64 {
				t.Errorf("got %dx%d, stride %d, free batch %v", network.Width, network.Height, network.Stride, network.FreeBatch)
			}
			wantClose(t, run(t, network, pattern(1, 64, 96)), reference(t, "tiny"), test.tolerance)
		})
	}
}

func TestAnExportThatWasEditedByHand(t *testing.T) {
	network := must(edited(t, "fixed.onnx", func(m *graph.Model) {
		m.Metadata, m.Inputs[0].Shape[0] = nil, -1 // its reshapes still take a batch of one
		m.Rename("images", "input")
	}))(t)
	wantFree(t, network, 96, 64, []string{"class0", "class1", "class2"})
	want := reference(t, "tiny")
	wantClose(t, run(t, network, pattern(2, 64, 96))[:len(want)], want, 5e-5)
}

func TestOtherExportsAreRefusedForWhatTheyAre(t *testing.T) {
	metadata := func(key, value string) func(*graph.Model) {
		return func(m *graph.Model) { m.Metadata[key] = value }
	}
	outputShape := func(shape ...int64) func(*graph.Model) {
		return func(m *graph.Model) {
			hideHead(m)
			m.Metadata, m.Outputs[0].Shape = nil, shape
		}
	}
	for _, test := range []struct {
		fixture string
		edit    func(*graph.Model)
		want    string
	}{
		{"nms.onnx", func(*graph.Model) {}, "nms=True"},
		{"nms.onnx", func(m *graph.Model) { m.Metadata = nil }, "nms=True"},
		{"fixed.onnx", metadata("task", "segment"), "a segmentation model"},
		{"fixed.onnx", metadata("task", "pose"), "a pose model"},
		{"fixed.onnx", metadata("head", "OBB"), "(OBB) model"},
		{"fixed.onnx", metadata("end2end", "True"), "end-to-end"},
		{"fixed.onnx", metadata("names", "{0: 'a'"), "not a Python dict"},
		{"fixed.onnx", outputShape(1, 1000), "a classification model"},
		{"fixed.onnx", outputShape(1, 25200, 85), "not [batch, 4+classes, anchors]"},
		{"fixed.onnx", func(m *graph.Model) { hideHead(m); m.Outputs[0].Shape[1] = 56 }, "the 3 classes that it names"},
		{"fixed.onnx", func(m *graph.Model) { m.Inputs[0].Shape = []int64{1, 64, 96, 3} }, "its input is"},
		{"batch3_opset20_plain.onnx", hideHead, "batch is fixed at 3"},
	} {
		_, err := edited(t, test.fixture, test.edit)
		wantError(t, err, "model.onnx", test.want)
	}
}

func TestParseNames(t *testing.T) {
	for text, want := range map[string][]string{
		`{0: 'a, b: {c}', 1: "it's", 2: 'say \'"hi"\''}`:   {"a, b: {c}", "it's", `say '"hi"'`},
		`{1: '\xe9\u200b\U0001f600\\n\t', 0: ''}`:          {"", "é\u200b😀\\n\t"},
		"{\r\n \"0\": \"\\ud83d\\ude00\\/\",\r\n}\r\n":     {"😀/"},
		`['托盘', 7, True, ']']`:                             {"托盘", "7", "True", "]"},
		`{np.int64(0): np.str_('cat'), np.int64(1): -1.5}`: {"cat", "-1.5"},
		`{}`: {},
	} {
		wanted := maps.Collect(slices.All(want))
		if got, ok := parseNames(text); !ok || !maps.Equal(got, wanted) {
			t.Errorf("%s: got %v, %v", text, got, ok)
		}
	}
	for _, text := range []string{"", "cat,dog", "{0: 'a", "{0 'a'}", "{'cat': 0}", "['a' 'b']", "[,]", "{0: {}}"} {
		if got, ok := parseNames(text); ok {
			t.Errorf("%s: got %v", text, got)
		}
	}
}
