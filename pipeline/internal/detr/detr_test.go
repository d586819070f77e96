package detr

import (
	"encoding/binary"
	"encoding/json"
	"log/slog"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/x448/float16"
	"go.uber.org/goleak"
	"golang.org/x/text/encoding/unicode"

	"gantry/internal/testenv"
	"gantry/pipeline/backend/onnx"
	"gantry/pipeline/infer"
	"gantry/pipeline/tensor"
)

func TestMain(m *testing.M) {
	testenv.Libraries()
	goleak.VerifyTestMain(m)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// saved is a copy of testdata/tiny that a test may change before converting it.
type saved struct {
	tensors map[string]storedTensor
	config  map[string]any // nil for no config.json
	files   map[string]string
}

func tiny() *saved {
	s := &saved{tensors: must(readSafetensors("testdata/tiny/" + WeightsFile)), files: map[string]string{}}
	must(readJSON("testdata/tiny/config.json", &s.config))
	return s
}

func (s *saved) convert(t *testing.T) (*Network, error) {
	t.Helper()
	header, body := map[string]storedTensor{}, []byte{}
	for name, stored := range s.tensors {
		stored.Offsets = [2]int64{int64(len(body)), int64(len(body) + len(stored.data))}
		header[name], body = stored, append(body, stored.data...)
	}
	text := must(json.Marshal(header))
	files := map[string][]byte{WeightsFile: slices.Concat(binary.LittleEndian.AppendUint64(nil, uint64(len(text))), text, body)}
	if s.config != nil {
		files["config.json"] = must(json.Marshal(s.config))
	}
	for name, content := range s.files {
		files[name] = []byte(content)
	}
	dir := t.TempDir()
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(dir, name), content, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return Convert(filepath.Join(dir, WeightsFile))
}

// run gives the network's output for the pictures that make_tiny.py used.
func run(t *testing.T, network *Network, shape []int64) []float32 {
	t.Helper()
	dir, pool := t.TempDir(), tensor.NewPool(nil)
	if err := os.WriteFile(filepath.Join(dir, "model.onnx"), must(network.Graph.Marshal()), 0o600); err != nil {
		t.Fatal(err)
	}
	backend, err := onnx.New(pool, slog.New(slog.DiscardHandler))
	if err != nil {
		testenv.Missing(t, err.Error())
	}
	executor := must(backend.Load(t.Context(), infer.Spec{Name: "tiny", Dir: dir, File: "model.onnx", MaxBatchSize: 8}))
	defer executor.Close()
	images := must(tensor.New(pool, tensor.FP32, shape...))
	for i := range tensor.Values[float32](images) {
		tensor.Values[float32](images)[i] = float32(i*i/977%256) / 255
	}
	result := executor.Execute([]*infer.Request{{Inputs: infer.Tensors{"images": images}}})[0]
	if result.Err != nil {
		t.Fatal(result.Err)
	}
	output := slices.Clone(tensor.Values[float32](result.Outputs["output0"]))
	images.Release()
	result.Outputs.Release()
	if pool.Outstanding() != 0 {
		t.Errorf("%d buffers outstanding", pool.Outstanding())
	}
	return output
}

func checkAgainstTransformers(t *testing.T, network *Network, tolerance float64) {
	t.Helper()
	var expected struct {
		Shape  []int64   `json:"input_shape"`
		Output []float64 `json:"output0"`
	}
	must(readJSON("testdata/tiny/expected.json", &expected))
	got := run(t, network, expected.Shape)
	if len(got) != len(expected.Output) {
		t.Fatalf("%d values, want %d", len(got), len(expected.Output))
	}
	const queries, rows, placeholderRow = 5, 7, 4
	for i, want := range expected.Output {
		if i/queries%rows == placeholderRow {
			want = 0
		}
		if !(math.Abs(float64(got[i])-want) <= tolerance*max(1, want)) {
			t.Errorf("value %d is %v, transformers has %v", i, got[i], want)
		}
	}
}

func TestGraphComputesWhatTransformersDoes(t *testing.T) {
	network := must(Convert("testdata/tiny/" + WeightsFile))
	checkAgainstTransformers(t, network, 2e-5)
	if want := []string{"", "bolt", "nut"}; !slices.Equal(network.Labels, want) {
		t.Errorf("labels %q, want %q", network.Labels, want)
	}
	for _, shape := range [][]int64{{1, 3, 1, 1}, {3, 3, 130, 33}} {
		if got, want := len(run(t, network, shape)), int(shape[0])*7*5; got != want {
			t.Errorf("%v gives %d values, want %d", shape, got, want)
		}
	}
}

func TestNamesOfTransformers5(t *testing.T) {
	s, renamed := tiny(), map[string]storedTensor{}
	rename := strings.NewReplacer("backbone.conv_encoder.", "backbone.", "out_proj", "o_proj", ".fc", ".mlp.fc")
	for name, stored := range s.tensors {
		renamed[rename.Replace(name)] = stored
	}
	s.tensors = renamed
	checkAgainstTransformers(t, must(s.convert(t)), 2e-5)
}

func TestHalfPrecisionWeights(t *testing.T) {
	for kind, narrow := range map[string]func(float32) uint16{
		"F16":  func(v float32) uint16 { return float16.Fromfloat32(v).Bits() },
		"BF16": func(v float32) uint16 { return uint16((math.Float32bits(v) + 0x8000) >> 16) },
	} {
		t.Run(kind, func(t *testing.T) {
			s := tiny()
			for name, stored := range s.tensors {
				half := storedTensor{Type: kind, Shape: stored.Shape}
				for _, value := range must(stored.float32s()) {
					half.data = binary.LittleEndian.AppendUint16(half.data, narrow(value))
				}
				s.tensors[name] = half
			}
			checkAgainstTransformers(t, must(s.convert(t)), 0.03)
		})
	}
}

func TestSizeComesFromThePreprocessorConfig(t *testing.T) {
	utf16 := must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(`{"size": 320}` + "\r\n"))
	for text, want := range map[string][2]int{
		`{}`:                             {800, 1333},
		`{"size": 600, "max_size": 900}`: {600, 900},
		"\ufeff" + `{"size": {"shortest_edge": 480, "longest_edge": 640}}`: {480, 640},
		`{"size": {"max_height": 480, "max_width": 480}}`:                  {480, 480},
		utf16: {320, 1333},
	} {
		s := tiny()
		s.files["preprocessor_config.json"] = text
		network := must(s.convert(t))
		if got := [2]int{network.ShortestEdge, network.LongestEdge}; got != want {
			t.Errorf("%q gives %v, want %v", text, got, want)
		}
	}
}

func TestRefusals(t *testing.T) {
	const bias = classifierLayer + ".bias"
	change := func(edit func(*storedTensor)) func(*saved) {
		return func(s *saved) {
			stored := s.tensors[bias]
			edit(&stored)
			s.tensors[bias] = stored
		}
	}
	for want, damage := range map[string]func(*saved){
		"no config.json beside it":   func(s *saved) { s.config = nil },
		`model_type "bert"`:          func(s *saved) { s.config["model_type"] = "bert" },
		"DetrForSegmentation":        func(s *saved) { s.config["architectures"] = []string{"DetrForSegmentation"} },
		"dilated":                    func(s *saved) { s.config["dilation"] = true },
		`"gelu"`:                     func(s *saved) { s.config["activation_function"] = "gelu" },
		"no attention heads":         func(s *saved) { s.config["encoder_attention_heads"] = 0 },
		"cannot be shared":           func(s *saved) { s.config["decoder_attention_heads"] = 3 },
		"names 1 classes":            func(s *saved) { s.config["id2label"] = map[int]string{0: "a"} },
		"names no class":             func(s *saved) { s.config["id2label"] = map[int]string{0: "N/A", 1: " ", 2: ""} },
		"no class 0":                 func(s *saved) { s.config["id2label"] = map[int]string{1: "a", 2: "b", 3: "c"} },
		"config.json:2":              func(s *saved) { s.files["config.json"] = "{\n,}" },
		"image_std":                  func(s *saved) { s.files["preprocessor_config.json"] = `{"image_std": [1]}` },
		"a size that":                func(s *saved) { s.files["preprocessor_config.json"] = `{"size": {"height": 9, "width": 9}}` },
		"no tensor " + bias:          func(s *saved) { delete(s.tensors, bias) },
		"no tensor backbone.conv1":   func(s *saved) { clear(s.tensors) },
		`"mask_head.bias" that DETR`: func(s *saved) { s.tensors["mask_head.bias"] = s.tensors[bias] },
		"has shape [2 2]":            change(func(x *storedTensor) { x.Shape = []int64{2, 2} }),
		`has type "I8"`:              change(func(x *storedTensor) { x.Type = "I8" }),
		"has 12 bytes":               change(func(x *storedTensor) { x.data = x.data[:12] }),
		"not finite":                 change(func(x *storedTensor) { binary.LittleEndian.PutUint32(x.data, 0x7fc00000) }),
	} {
		s := tiny()
		damage(s)
		if _, err := s.convert(t); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestAnyMissingTensorIsRefused(t *testing.T) {
	s := tiny()
	for _, name := range slices.Sorted(maps.Keys(s.tensors)) {
		stored := s.tensors[name]
		delete(s.tensors, name)
		if _, err := build(s.tensors, config{EncoderHeads: 2, DecoderHeads: 4}, true, preprocessing{}); err == nil {
			t.Errorf("converted without %s", name)
		}
		s.tensors[name] = stored
	}
	if _, err := build(s.tensors, config{EncoderHeads: 2, DecoderHeads: 4}, true, preprocessing{}); err != nil {
		t.Fatal(err)
	}
}

func TestCutOffFileIsRefused(t *testing.T) {
	data := must(os.ReadFile("testdata/tiny/" + WeightsFile))
	for length := len(data) - 1; length >= 0; length -= 1 + length/8 {
		if _, err := parseSafetensors(data[:length]); err == nil {
			t.Errorf("accepted the first %d of %d bytes", length, len(data))
		}
	}
}

func TestPublishedLabelsLeaveOutWhatCOCONeverAnnotated(t *testing.T) {
	names := map[int]string{}
	for id := range 91 {
		names[id] = "named"
	}
	for _, labels := range [][]string{must(labelsFor(91, nil, true)), must(labelsFor(91, names, true))} {
		if len(labels) != 91 || labels[26] != "" || len(slices.DeleteFunc(labels, func(l string) bool { return l == "" })) != 80 {
			t.Errorf("want 80 labels among 91 ids, and none for 26: %q", labels)
		}
	}
	if labels := must(labelsFor(91, names, false)); labels[26] != "named" {
		t.Error("a retrained model lost a label")
	}
}
