package load

import (
	"bytes"
	"fmt"
	"image"
	"image/color"
	"image/png"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gantry/internal/testexecutor"
	"gantry/pipeline/infer"
	"gantry/pipeline/tensor"
)

func input(name string, t tensor.DataType, shape ...int64) []infer.TensorInfo {
	return []infer.TensorInfo{{Name: name, Type: t, Shape: shape}}
}

func made(t *testing.T, inputs []infer.TensorInfo, maxBatch int, o InputOptions) []infer.Tensors {
	t.Helper()
	requests, err := MakeInputs(inputs, maxBatch, o)
	if err != nil {
		t.Fatal(err)
	}
	return requests
}

func same(t *testing.T, got any, want string) {
	t.Helper()
	if text := fmt.Sprint(got); text != want {
		t.Errorf("got %s, want %s", text, want)
	}
}

func TestRandomInputs(t *testing.T) {
	inputs := slices.Concat(input("ids", tensor.Int64, -1, -1), input("attention_mask", tensor.Int32, -1, 2), input("x", tensor.FP32, -1, 50),
		input("text", tensor.Bytes, -1, 1), []infer.TensorInfo{{Name: "extra", Type: tensor.FP32, Shape: []int64{-1, -1}, Optional: true}})
	request := made(t, inputs, 8, InputOptions{Batch: 2, Shapes: map[string][]int64{"ids": {3}}})[0]
	same(t, request["ids"].Shape, "[2 3]")
	same(t, tensor.Values[int64](request["ids"]), "[0 0 0 0 0 0]")
	same(t, tensor.Values[int32](request["attention_mask"]), "[1 1 1 1]")
	same(t, len(request["text"].Elements()), "2")
	if x := tensor.Values[float32](request["x"]); slices.Min(x) < 0 || slices.Min(x) > 0.2 || slices.Max(x) > 1 || slices.Max(x) < 0.8 || len(request) != 4 {
		t.Errorf("%v in %v", x, request)
	}
}

// picture is red on the left and blue on the right.
func picture(t *testing.T, width int) string {
	canvas := image.NewRGBA(image.Rect(0, 0, width, 4))
	for i := range 4 * width {
		canvas.Set(i%width, i/width, []color.RGBA{{255, 0, 0, 255}, {0, 0, 255, 255}}[i%width*2/width])
	}
	var file bytes.Buffer
	if err := png.Encode(&file, canvas); err != nil {
		t.Fatal(err)
	}
	return file.String()
}

func TestImagesTakeTheFormOfTheInput(t *testing.T) {
	a, b := picture(t, 8), picture(t, 400)
	o := InputOptions{Images: testexecutor.WriteTree(t, map[string]string{"a.png": a, "b.PNG": b, "._a.png": "x", "labels.txt": "x"})}
	first := func(inputs []infer.TensorInfo) *tensor.Tensor { return made(t, inputs, 0, o)[0]["in"] }
	same(t, tensor.Values[float32](first(input("in", tensor.FP32, 1, 3, 1, 2))), "[1 0 0 0 0 1]")
	same(t, first(input("in", tensor.Uint8, 1, 2, 3)).Bytes(), "[255 0 0 0 0 255]")
	same(t, first(input("in", tensor.Uint8, 1, 1, 2)).Bytes(), "[76 29]")
	same(t, first(input("in", tensor.Uint8, -1, -1, -1, 3)).Shape, "[1 4 8 3]")
	same(t, string(first(slices.Concat(input("size", tensor.Int32, 2), input("in", tensor.Uint8, -1))).Bytes()), a)

	o.Batch = 2
	elements := made(t, input("in", tensor.Bytes, -1, 1), 4, o)[0]["in"].Elements()
	same(t, string(elements[0])+"|"+string(elements[1]), a+"|"+b)
	rows := made(t, input("in", tensor.Uint8, -1, -1), 4, o)
	same(t, string(rows[1]["in"].Bytes()), b+b)
}

func TestPerfAnalyzersFormat(t *testing.T) {
	inputs := slices.Concat(input("n", tensor.Int16, -1, -1, 2), input("s", tensor.Bytes, -1, 1))
	dir := testexecutor.WriteTree(t, map[string]string{"in.json": "\ufeff" + `{"data": [` + "\r\n" + `
		{"n": [1, -2], "s": ["one"]},
		{"n": {"content": [[3.0, 4]], "shape": [1, 2]}, "s": {"b64": "/9j/4A=="}},
		[{"n": {"content": {"b64": "BQAGAA=="}}, "s": {"b64": "AgAAAGhp"}}]]}`})
	requests := made(t, inputs, 4, InputOptions{Batch: 2, Data: filepath.Join(dir, "in.json")})
	same(t, requests[0]["n"].Shape, "[2 1 2]")
	same(t, tensor.Values[int16](requests[0]["n"]), "[1 -2 3 4]")
	same(t, tensor.Values[int16](requests[1]["n"]), "[5 6 1 -2]")
	same(t, fmt.Sprintf("%q", append(requests[0]["s"].Elements(), requests[1]["s"].Elements()...)), `["one" "\xff\xd8\xff\xe0" "hi" "one"]`)
}

func TestBadInputsNameTheCause(t *testing.T) {
	t.Chdir(testexecutor.WriteTree(t, map[string]string{
		"a.png": picture(t, 8), "text.jpg": "words", "cut.png": picture(t, 8)[:50], "empty/": "",
		"syntax": "{\n\"data\": [,]}", "none": `{"data": []}`, "cut": `{"data": [`, "missing": `{"data": [{}]}`, "unknown": `{"data": [{"y": [1]}]}`,
		"short": `{"data": [{"x": [1, 2]}, {"x": [1]}]}`, "range": `{"data": [{"x": [1, 300]}]}`, "shape": `{"data": [{"x": {"content": [1], "shape": [1]}}]}`,
	}))
	pair, network := input("x", tensor.Int8, -1, 2), input("x", tensor.FP32, -1, 3, -1, -1)
	sized := map[string][]int64{"x": {3, 8, 8}}
	for _, c := range []struct {
		inputs  []infer.TensorInfo
		options InputOptions
		want    string
	}{
		{pair, InputOptions{Batch: 5}, "takes at most 4"},
		{network, InputOptions{}, "--shape x:3,N,N"},
		{network, InputOptions{Images: "a.png"}, "--shape x:3,N,N"},
		{pair, InputOptions{Shapes: map[string][]int64{"x": {1, 2}}}, "takes [2] after its batch axis"},
		{pair, InputOptions{Shapes: map[string][]int64{"y": {2}}}, `no input "y"; it has "x"`},
		{network, InputOptions{Shapes: map[string][]int64{"x": {3, 1 << 40, 1 << 40}}}, "over 1 GiB"},
		{pair, InputOptions{Images: "a.png"}, "no input takes a picture"},
		{network, InputOptions{Images: "text.jpg", Shapes: sized}, "text.jpg is not a JPEG"},
		{network, InputOptions{Images: "cut.png", Shapes: sized}, "cut.png"},
		{network, InputOptions{Images: "empty"}, "empty has no .jpg"},
		{network, InputOptions{Images: "gone"}, "no such file"},
		{pair, InputOptions{Data: "syntax"}, "syntax:2:"},
		{pair, InputOptions{Data: "none"}, "has no steps"},
		{pair, InputOptions{Data: "cut"}, "cut short"},
		{pair, InputOptions{Data: "missing"}, `"x" is missing`},
		{pair, InputOptions{Data: "unknown"}, `no input "y"`},
		{pair, InputOptions{Data: "short"}, `step 2: input "x": its 1 values do not fill`},
		{pair, InputOptions{Data: "range"}, `"300" is no INT8`},
		{pair, InputOptions{Data: "shape"}, "an item has [2]"},
	} {
		if _, err := MakeInputs(c.inputs, 4, c.options); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v: %v, want %q", c.options, err, c.want)
		}
	}
}

func TestFlags(t *testing.T) {
	shapes, _ := ParseShapes([]string{"input:0:3,640,640", "b:2x4"})
	same(t, shapes, "map[b:[2 4] input:0:[3 640 640]]")
	levels, _ := ParseConcurrencies("1:2, 8:20:8")
	same(t, levels, "[concurrency 1 concurrency 2 concurrency 8 concurrency 16]")
	levels, _ = ParseRates("0.1:0.3:0.1", false)
	same(t, levels, "[rate 0.1 rate 0.2 rate 0.3]")
	for _, flag := range []string{"", "0", "-1", "1.5", "NaN", "4:2", "1:4:0", "1:2:3:4", "1,", "1:101", "5000"} {
		if _, err := ParseConcurrencies(flag); err == nil {
			t.Errorf("took %q", flag)
		}
	}
}
