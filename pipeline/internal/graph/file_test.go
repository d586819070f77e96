package graph

import (
	"bytes"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	"gantry/pipeline/tensor"
)

func marshal(t testing.TB, m *Model) []byte {
	t.Helper()
	data, err := m.Marshal()
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got error %v, want one with %q", err, text)
	}
}

func everyFeature() *Model {
	branch := &Model{
		Outputs: []Value{{Name: "inner"}}, Constants: map[string]*Constant{},
		Nodes: []*Node{{Op: "Identity", Inputs: []string{"a"}, Outputs: []string{"inner"}}},
	}
	return &Model{
		Opset: 18, IRVersion: 9, OtherOpsets: map[string]int64{"com.example": 2}, Metadata: map[string]string{"names": "{0: '托盘'}"},
		Inputs:  []Value{{Name: "x", Type: tensor.FP16, Shape: []int64{-1, 0, -1}, FreeNames: []string{"batch", "", ""}}},
		Outputs: []Value{{Name: "y", Type: tensor.BF16}, {Name: "a", Type: tensor.Bool, Shape: []int64{}}},
		Constants: map[string]*Constant{
			"w":     Floats([]int64{2}, []float32{1.5, -2}),
			"words": {Type: tensor.Bytes, Shape: []int64{2}, Data: appendString(appendString(nil, []byte("cat")), nil)},
		},
		Nodes: []*Node{
			{Name: "custom", Op: "Mix", Domain: "com.example", Inputs: []string{"x", "", "w", "words"}, Outputs: []string{"a"}, Attributes: Attributes{
				"i": int64(-3), "f": float32(0.25), "s": "text", "is": []int64{1, math.MinInt64}, "fs": []float32{1, 2},
				"ss": []string{"a", ""}, "t": Ints(nil, []int64{math.MaxInt64}),
			}},
			{Op: "If", Inputs: []string{"x"}, Outputs: []string{"y"}, Attributes: Attributes{"then_branch": branch}},
		},
	}
}

func TestAModelSurvivesWritingAndReading(t *testing.T) {
	data := marshal(t, everyFeature())
	got, err := Parse(data)
	if err != nil {
		t.Fatal(err)
	}
	if want := everyFeature(); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v\nwant %+v", got, want)
	}
	if !bytes.Equal(marshal(t, got), data) {
		t.Error("writing it again gave other bytes")
	}
}

// fields writes a message from pairs of a field number and an int, string or message.
func fields(pairs ...any) *message {
	var out message
	for pair := range slices.Chunk(pairs, 2) {
		number := protowire.Number(pair[0].(int))
		switch value := pair[1].(type) {
		case int:
			out.integer(number, int64(value))
		case string:
			out.text(number, value)
		case *message:
			out.child(number, value)
		}
	}
	return &out
}

// fileOf wraps the fields of a graph in a model.
func fileOf(pairs ...any) []byte {
	return bytes.Join(fields(modelIRVersion, 8, modelOpset, opsetMessage("ai.onnx", 17), modelGraph, fields(pairs...)).parts, nil)
}

func pair(code int, data ...any) *message {
	return fields(append([]any{tensorName, "w", tensorDims, 2, tensorType, code}, data...)...)
}

func TestTensorsAreReadFromEveryField(t *testing.T) {
	for name, test := range map[string]struct {
		stored *message
		want   []float32
	}{
		"packed floats": {pair(1, tensorFloats, "\x00\x00\x80\x3f\x00\x00\x00\xc0"), []float32{1, -2}},
		"doubles":       {pair(11, tensorDoubles, "\x00\x00\x00\x00\x00\x00\xf0\x3f", tensorDoubles, "\x00\x00\x00\x00\x00\x00\x00\xc0"), []float32{1, -2}},
		"FP16 bits":     {pair(10, tensorInt32s, 0x3c00, tensorInt32s, 0xc000), []float32{1, -2}},
		"BF16 bits":     {pair(16, tensorInt32s, 0x3f80, tensorInt32s, 0xc000), []float32{1, -2}},
		"raw FP16":      {pair(10, tensorRaw, "\x00\x3c\x00\xc0"), []float32{1, -2}},
		"INT8":          {pair(3, tensorInt32s, 1, tensorInt32s, -2), []float32{1, -2}},
		"INT16":         {pair(5, tensorInt32s, 1, tensorInt32s, -2), []float32{1, -2}},
		"INT32":         {pair(6, tensorInt32s, 1, tensorInt32s, -2), []float32{1, -2}},
		"packed INT64":  {pair(7, tensorInt64s, "\x01\xac\x02"), []float32{1, 300}},
		"UINT32":        {pair(12, tensorUint64s, 1, tensorUint64s, 1<<31), []float32{1, 1 << 31}},
		"BOOL":          {pair(9, tensorInt32s, 1, tensorInt32s, 0), []float32{1, 0}},
	} {
		m, err := Parse(fileOf(graphInitializer, test.stored))
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		c := m.Constants["w"]
		if got := c.Float32s(); !slices.Equal(got, test.want) || c.Int64s()[1] != int64(test.want[1]) {
			t.Errorf("%s: got %v and %v, want %v", name, got, c.Int64s(), test.want)
		}
	}
}

func relu(from, to string) *message { return fields(nodeOp, "Relu", nodeInput, from, nodeOutput, to) }

func TestReadingNormalisesWhatWritersDo(t *testing.T) {
	constant := fields(nodeOp, "Constant", nodeOutput, "c", nodeAttribute, fields(attributeName, "value_ints", attributeInts, "\x04\x05", attributeKind, kindInts))
	m, err := Parse(fileOf(graphNode, relu("b", "y"), graphNode, relu("w", "b"), graphNode, constant,
		graphInitializer, pair(2, tensorRaw, "ab"), graphInput, fields(valueName, "w")))
	if err != nil {
		t.Fatal(err)
	}
	if len(m.Nodes) != 2 || m.Nodes[0].Outputs[0] != "b" {
		t.Errorf("nodes %v are not the two Relu nodes in running order", m.Nodes)
	}
	if got := m.Constants["c"].Int64s(); !slices.Equal(got, []int64{4, 5}) || len(m.Inputs) != 0 || m.Opset != 17 {
		t.Errorf("constant %v, inputs %v, opset %d", got, m.Inputs, m.Opset)
	}
}

func TestWhatCannotBeHeldIsRefusedByName(t *testing.T) {
	attribute := func(pairs ...any) *message {
		return fields(nodeOp, "Loop", nodeName, "n", nodeAttribute, fields(append([]any{attributeName, "a"}, pairs...)...))
	}
	nested := fields()
	for range maxNesting {
		nested = fields(graphNode, attribute(attributeKind, kindGraph, attributeGraph, nested))
	}
	for want, data := range map[string][]byte{
		"not an ONNX model":    []byte("version https://git-lfs.github.com/spec/v1\n"),
		"local functions":      append(fileOf(), bytes.Join(fields(modelFunction, "").parts, nil)...),
		"sparse initializers":  fileOf(graphSparse, ""),
		"FLOAT8E4M3FN":         fileOf(graphInitializer, pair(17, tensorRaw, "ab")),
		"sequences":            fileOf(graphInput, fields(valueName, "x", valueType, fields(4, ""))),
		"SPARSE_TENSOR":        fileOf(graphNode, attribute(attributeKind, 11)),
		"nested more than":     fileOf(graphNode, attribute(attributeKind, kindGraph, attributeGraph, nested)),
		"holds 3 bytes":        fileOf(graphInitializer, pair(1, tensorRaw, "abc")),
		"holds 0 bytes":        fileOf(graphInitializer, pair(1, tensorDims, 1<<36)),
		"impossible":           fileOf(graphInitializer, pair(1, tensorDims, 1<<62, tensorDims, 2)),
		"nothing produces":     fileOf(graphNode, relu("x", "y")),
		"its own output":       fileOf(graphNode, relu("x", "y"), graphNode, relu("y", "x")),
		`defines "y" twice`:    fileOf(graphNode, relu("x", "y"), graphNode, relu("x", "y")),
		"read from its folder": fileOf(graphInitializer, external("w.bin", "0")),
	} {
		t.Run(want, func(t *testing.T) {
			_, err := Parse(data)
			wantError(t, err, want)
		})
	}
}

func TestACutOffFileIsAnError(t *testing.T) {
	m := everyFeature()
	m.Metadata, m.OtherOpsets = nil, nil // a cut between these last fields leaves a whole model
	data := marshal(t, m)
	for size := range data {
		if _, err := Parse(data[:size]); err == nil {
			t.Fatalf("the first %d of %d bytes were taken as a model", size, len(data))
		}
	}
}

func external(location, offset string) *message {
	return pair(2, tensorLocation, 1,
		tensorExternal, fields(entryKey, "location", entryValue, location), tensorExternal, fields(entryKey, "offset", entryValue, offset))
}

func TestExternalDataStaysInTheModelsFolder(t *testing.T) {
	outer := t.TempDir()
	dir := filepath.Join(outer, "model")
	for _, err := range []error{
		os.Mkdir(dir, 0o755),
		os.WriteFile(filepath.Join(dir, "w.bin"), []byte{1, 2, 3}, 0o644),
		os.WriteFile(filepath.Join(outer, "other.bin"), []byte{1, 2, 3}, 0o644),
		os.Symlink("../other.bin", filepath.Join(dir, "link.bin")),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}
	read := func(location, offset string) (*Model, error) {
		path := filepath.Join(dir, "model.onnx")
		if err := os.WriteFile(path, fileOf(graphInitializer, external(location, offset)), 0o644); err != nil {
			t.Fatal(err)
		}
		return Read(path)
	}
	m, err := read("w.bin", "1")
	if err != nil || !slices.Equal(m.Constants["w"].Int64s(), []int64{2, 3}) {
		t.Fatalf("got %v, %v", m, err)
	}
	for _, test := range [][3]string{
		{"w.bin", "2", "cut off"}, {"w.bin", "-1", "offset"}, {"gone.bin", "0", `copy the whole of "gone.bin"`},
		{"../other.bin", "0", "outside"}, {filepath.Join(outer, "other.bin"), "0", "outside"}, {"link.bin", "0", "escapes"},
	} {
		_, err := read(test[0], test[1])
		wantError(t, err, test[2])
	}
}

func TestMarshalReportsABuildersMistakes(t *testing.T) {
	for want, build := range map[string]func(*Builder){
		`uses "missing"`:    func(b *Builder) { b.Op("Relu", nil, "missing") },
		"Go type bool":      func(b *Builder) { b.Op("Relu", Attributes{"a": true}, b.Float(1)) },
		"not FP32 of shape": func(b *Builder) { b.Floats([]int64{3}, []float32{1}) },
	} {
		b := NewBuilder()
		build(b)
		_, err := b.Model().Marshal()
		wantError(t, err, want)
	}
}

func TestRenamingAndPruningReachIntoSubgraphs(t *testing.T) {
	m := everyFeature()
	m.Outputs = m.Outputs[:1]
	b := Extend(m)
	b.Op("Relu", nil, b.Float(1))
	b.Rename("a", "w")
	m.Prune()
	marshal(t, m)
	if len(m.Nodes) != 2 || len(m.Constants) != 2 || m.Constants["w"] != nil || m.Nodes[0].Outputs[0] != "w" {
		t.Errorf("nodes %v, constants %v", m.Nodes, m.Constants)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(marshal(f, everyFeature()))
	f.Add(marshal(f, detector(2)))
	f.Fuzz(func(t *testing.T, data []byte) {
		m, err := Parse(data)
		if err != nil {
			return
		}
		if _, err := Parse(marshal(t, m)); err != nil {
			t.Fatalf("what was read and written cannot be read again: %v", err)
		}
	})
}
