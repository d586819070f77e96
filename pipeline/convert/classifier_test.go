package convert

import (
	"bytes"
	"image"
	"image/color"
	"image/draw"
	"image/png"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gantry/internal/testmodel"
	"gantry/pipeline/infer"
	"gantry/pipeline/infer/repository"
	"gantry/pipeline/internal/graph"
	"gantry/pipeline/internal/steps"
	"gantry/pipeline/tensor"
)

func saved(t *testing.T, name, content string) string {
	return write(filepath.Join(t.TempDir(), name), content)
}

// colours saves testmodel.Classifier after some edits.
func colours(t *testing.T, side int64, edits ...func(*graph.Model)) string {
	model := must(graph.Parse(testmodel.Classifier(side)))
	for _, edit := range edits {
		edit(model)
	}
	return saved(t, "colours.onnx", string(must(model.Marshal())))
}

func shaped(shape ...int64) func(*graph.Model) {
	return func(m *graph.Model) { m.Inputs[0].Shape = shape }
}

func withMetadata(key, value string) func(*graph.Model) {
	return func(m *graph.Model) { m.Metadata[key] = value }
}

// endingIn puts an operator after the output.
func endingIn(op string, attributes graph.Attributes, t tensor.DataType, shape ...int64) func(*graph.Model) {
	return func(m *graph.Model) {
		b, from := graph.Extend(m), m.Outputs[0].Name
		m.Outputs = nil
		b.Output(graph.Value{Name: "scores/0", Type: t, Shape: shape}, b.Op(op, attributes, from))
	}
}

// startingWith puts an operator before the input.
func startingWith(op string, attributes graph.Attributes, t tensor.DataType, shape ...int64) func(*graph.Model) {
	return func(m *graph.Model) {
		b, to, nodes := graph.Extend(m), m.Inputs[0].Name, m.Nodes
		m.Inputs, m.Nodes = nil, nil
		b.Op(op, attributes, b.Input(graph.Value{Name: `the "picture":0`, Type: t, Shape: shape}))
		m.Nodes[0].Outputs = []string{to}
		m.Nodes = append(m.Nodes, nodes...)
	}
}

// classify sends a picture whose left half is dark green and whose right half is blue.
func classify(t *testing.T, repo *repository.Repository, name string, region [4]float64) (label string, confidence float64, class int32) {
	t.Helper()
	picture := image.NewRGBA(image.Rect(0, 0, 40, 20))
	draw.Draw(picture, picture.Rect, image.NewUniform(color.RGBA{B: 255, A: 255}), image.Point{}, draw.Src)
	draw.Draw(picture, image.Rect(0, 0, 20, 20), image.NewUniform(color.RGBA{G: 51, A: 255}), image.Point{}, draw.Src)
	var encoded bytes.Buffer
	check(png.Encode(&encoded, picture))
	inputs := infer.Tensors{"image_raw": tensor.FromElements(encoded.Bytes())}
	defer inputs.Release()
	request := &infer.Request{Inputs: inputs, Parameters: map[string]any{steps.Region: steps.RegionParameter(region)}}
	outputs, err := must(repo.Model(name+"_pipeline", 0)).Infer(t.Context(), request)
	if err != nil {
		t.Fatal(err)
	}
	defer outputs.Release()
	return string(outputs["label"].Elements()[0]), float64(tensor.Values[float32](outputs["confidence"])[0]), tensor.Values[int32](outputs["class_id"])[0]
}

var leftHalf, rightHalf = [4]float64{0, 0, 0.5, 1}, [4]float64{0.5, 0, 1, 1}

func TestEveryFormOfClassifierGivesTheSameAnswer(t *testing.T) {
	toType := func(t tensor.DataType) graph.Attributes { return graph.Attributes{"to": graph.TypeCode(t)} }
	forms := map[string][]func(*graph.Model){
		"logits":      nil,
		"fixed-batch": {shaped(1, 3, 8, 8), endingIn("Identity", nil, tensor.FP32, 1, 3)},
		"free-size":   {shaped(-1, 3, -1, -1), endingIn("Identity", nil, tensor.FP32, -1, -1)},
		"softmax":     {endingIn("Softmax", nil, tensor.FP32, -1, 3)},
		"log-softmax": {endingIn("LogSoftmax", nil, tensor.FP32, -1, 3)},
		"nhwc":        {startingWith("Transpose", graph.Attributes{"perm": []int{0, 3, 1, 2}}, tensor.FP32, -1, 6, 8, 3)},
		"fp16": {
			startingWith("Cast", toType(tensor.FP32), tensor.FP16, -1, 3, 8, 8),
			endingIn("Softmax", nil, tensor.FP32, -1, 3), endingIn("Cast", toType(tensor.FP16), tensor.FP16, -1, 3),
		},
	}
	dir, labels := t.TempDir(), saved(t, "labels.txt", "red\ngreen\nblue\n")
	for name, edits := range forms {
		must(Add(t.Context(), Options{Source: colours(t, 8, edits...), Repository: dir, Name: name, Labels: labels, Mean: []float64{0}, Std: []float64{1}}))
	}
	repo, want := open(t, dir), math.Exp(2)/(math.Exp(2)+2) // the logits are 0, 2 and 0
	for name := range forms {
		if label, confidence, class := classify(t, repo, name, leftHalf); label != "green" || class != 1 || math.Abs(confidence-want) > 1e-3 {
			t.Errorf("%s: got %s (%d) at %g, want green (1) at %g", name, label, class, confidence, want)
		}
		if label, _, _ := classify(t, repo, name, rightHalf); label != "blue" {
			t.Errorf("%s: the right half is %s", name, label)
		}
	}
	if got := must(repository.ReadLabels(dir, "logits_pipeline", 0)); !slices.Equal(got, []string{"red", "green", "blue"}) {
		t.Errorf("the ensemble's labels are %q", got)
	}
	if network := must(graph.Read(filepath.Join(dir, "logits", "1", modelFile))); network.Inputs[0].Name != "input" || network.Outputs[0].Name != "logits" {
		t.Errorf("the network's tensors were renamed to %v and %v", network.Inputs, network.Outputs)
	}
}

func TestGreyClassifierWithOneLogit(t *testing.T) {
	dir := t.TempDir()
	for name, shape := range map[string][]int64{"nchw": {1, 1, 8, 8}, "nhwc": {1, 8, 8, 1}} {
		b := graph.NewBuilder()
		mean := b.Op("ReduceMean", nil, b.Input(graph.Value{Name: "x", Type: tensor.FP32, Shape: shape}))
		b.Output(graph.Value{Name: "y", Type: tensor.FP32, Shape: []int64{1, 1, 1, 1}}, mean)
		source := saved(t, name+".onnx", string(must(b.Model().Marshal())))
		must(Add(t.Context(), Options{Source: source, Repository: dir, Labels: saved(t, "l", "bright"), Mean: []float64{0.5}, Std: []float64{0.25}}))
	}
	repo, want := open(t, dir), 1/(1+math.Exp((0.114-0.5)/0.25))
	for _, name := range []string{"nchw", "nhwc"} {
		if label, confidence, _ := classify(t, repo, name, rightHalf); label != "not bright" || math.Abs(confidence-want) > 1e-4 {
			t.Errorf("%s: got %s at %g, want %g", name, label, confidence, want)
		}
	}
}

func TestRecipeFollowsTheGraphAndTheFlags(t *testing.T) {
	const imageNet = " --filter bilinear --mean 0.485,0.456,0.406 --std 0.229,0.224,0.225"
	ultralytics, free := withMetadata("task", "classify"), shaped(-1, 3, -1, -1)
	for want, options := range map[string]Options{
		"--resize 512 --crop 480" + imageNet:                                {Source: colours(t, 480)},
		"--resize 256 --crop 224" + imageNet:                                {Source: colours(t, 224)},
		"--resize 256 --crop 224 ":                                          {Source: colours(t, 8, free)},
		"--resize 512 --crop 480 ":                                          {Source: colours(t, 8, free), Crop: "480"},
		"--resize 32 --crop 32 ":                                            {Source: colours(t, 32)},
		"--resize 96x64 --crop 96x64 ":                                      {Source: colours(t, 8, shaped(1, 3, 64, 96))},
		"--resize 90x60 --crop 90x60 ":                                      {Source: colours(t, 8, free), Resize: "90X60"},
		"--resize 235 --crop 224 --filter bicubic":                          {Source: colours(t, 224), Resize: "235", Filter: "bicubic"},
		"--resize 224 --crop 224 --filter bilinear --mean 0,0,0 --std 1,1,": {Source: colours(t, 224, ultralytics)},
		"--resize 96 --crop 96 ":                                            {Source: colours(t, 8, free, ultralytics, withMetadata("imgsz", "[96, 96]"))},
	} {
		if got := describePreprocessing(must(readSource(options)).recipe); !strings.HasPrefix(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestLabelsAsPeopleSaveThem(t *testing.T) {
	source, want := colours(t, 8, withMetadata("names", "{0: 'x', 1: 'y', 2: 'z'}")), []string{"Tür", "b, c", "7"}
	for _, text := range []string{
		"\ufeffTür\r\n b, c \r\n7\r\n\r\n", "Tür\u200b\nb,\u00a0c\n7", "\xff\xfeT\x00\xfc\x00r\x00\n\x00b\x00,\x00 \x00c\x00\n\x007\x00", "0 Tür\n1: b, c\n2\t7\n",
		"{0: 'Tür',\n 1: 'b, c',\n 2: '7'}",
		`["Tür", "b, c", "7"]`, `{"1": "b, c", "0": "Tür", "2": "7"}`, `{"size": 3, "id2label": {"0": "Tür", "1": "b, c", "2": "7"}}`,
	} {
		if got := must(readSource(Options{Source: source, Labels: saved(t, "labels", text)})).labels; !slices.Equal(got, want) {
			t.Errorf("%q gives %q", text, got)
		}
	}
	if got := must(readSource(Options{Source: source})); !slices.Equal(got.labels, []string{"x", "y", "z"}) || got.warnings != nil {
		t.Errorf("the metadata gives %q, with warnings %q", got.labels, got.warnings)
	}
	if got := must(readSource(Options{Source: colours(t, 8)})); got.labels[2] != "class2" || len(got.warnings) != 1 {
		t.Errorf("no names give %q, with warnings %q", got.labels, got.warnings)
	}
}

func TestClassifierRefusalsLeaveNoTrace(t *testing.T) {
	source, plain := colours(t, 8), saved(t, "p.onnx", string(testmodel.AddSub(tensor.FP32, 4)))
	for want, options := range map[string]Options{
		"has 2 labels, but the network has 3": {Source: source, Labels: saved(t, "l", "a\nb\n")},
		"label 2 is empty":                    {Source: source, Labels: saved(t, "l", "a\n\nb\n")},
		"not JSON of the form":                {Source: source, Labels: saved(t, "l", `{"1": "a", "2": "b", "3": "c"}`)},
		"no such file":                        {Source: source, Labels: source + ".txt"},
		"only at 8x8":                         {Source: source, Crop: "16"},
		"smaller than the crop":               {Source: source, Resize: "7"},
		"such as 320x240":                     {Source: source, Resize: "8x"},
		"divide levels by 255":                {Source: source, Mean: []float64{123, 116, 103}},
		"std is [0 0 0]":                      {Source: source, Std: []float64{0}},
		"bilinear or bicubic":                 {Source: source, Filter: "nearest"},
		"needs --crop":                        {Source: colours(t, 8, shaped(-1, 3, -1, -1)), Resize: "512"},
		"name them with --labels":             {Source: colours(t, 8, endingIn("Identity", nil, tensor.FP32, -1, -1))},
		"a segmentation model":                {Source: colours(t, 8, withMetadata("task", "segment"))},
		"a pose model":                        {Source: colours(t, 8, withMetadata("kpt_shape", "[17, 3]"))},
		"a classifier, and this command":      {Source: source, DetectorOnly: true},
		"outputs number 2 and 2":              {Source: plain, DetectorOnly: true},
		"are for classifiers":                 {Source: fixedExport(t), Resize: "32"},
		"a part of the model":                 {Source: source, Name: "m_classify"},
	} {
		root := t.TempDir()
		before := snapshot(root)
		options.Repository = filepath.Join(root, "models")
		_, err := Add(t.Context(), options)
		checkError(t, err, want)
		checkSame(t, before, snapshot(root))
	}
}

func TestLaterVersionsOfAClassifier(t *testing.T) {
	dir := t.TempDir()
	add := func(name, source string) (Added, error) {
		return Add(t.Context(), Options{Source: source, Repository: dir, Name: name})
	}
	must(add("m", colours(t, 8)))
	// Its size, its classes' names, and its tensors' names and order all differ.
	second := colours(t, 8, withMetadata("names", "['r', 'g', 'b']"), endingIn("Softmax", nil, tensor.FP32, -1, 3),
		startingWith("Transpose", graph.Attributes{"perm": []int{0, 3, 1, 2}}, tensor.FP32, -1, 6, 6, 3))
	if added := must(add("m", second)); added.Version != 2 || len(added.Warnings) != 1 || !strings.Contains(added.Warnings[0], "--crop 8") {
		t.Errorf("got %+v, want version 2 and a warning of version 1's recipe", added)
	}
	if label, _, _ := classify(t, open(t, dir), "m", rightHalf); label != "b" {
		t.Errorf("got %s, want version 2's b", label)
	}

	must(add("d", fixedExport(t)))
	edit(filepath.Join(dir, "m_pipeline", configFile), "\"m\"\n      model_version: -1", `"m" model_version: 1`)
	before := snapshot(dir)
	for _, c := range [][3]string{
		{"m", fixedExport(t), "m is a classifier there"},
		{"m", saved(t, "p.onnx", string(testmodel.Negate(tensor.FP32, 4))), "neither a detector nor a classifier"},
		{"d", second, "d is a detector there"},
		{"m", second, "hold all its steps"},
	} {
		_, err := add(c[0], c[1])
		checkError(t, err, c[2])
	}
	checkSame(t, before, snapshot(dir))
}
