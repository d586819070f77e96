package builtin

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/goleak"
	"golang.org/x/text/encoding/unicode"

	"gantry/pipeline/decode"
	"gantry/pipeline/infer"
	"gantry/pipeline/tensor"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func networkDir(t testing.TB, content string) string {
	t.Helper()
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, NetworkFile), []byte(content), 0o644); err != nil {
		t.Fatal(err)
	}
	return dir
}

// load takes a step.json, and then parameters as names and values. It fails the test if the step leaves a buffer out.
func load(t testing.TB, network string, parameters ...string) infer.Executor {
	t.Helper()
	pool := tensor.NewPool(nil)
	spec := infer.Spec{Dir: networkDir(t, network), Parameters: map[string]string{}}
	for i := 0; i < len(parameters); i += 2 {
		spec.Parameters[parameters[i]] = parameters[i+1]
	}
	step, err := New(pool, nil).Load(t.Context(), spec)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := step.Close(); err != nil || pool.Outstanding() != 0 {
			t.Errorf("closed with %d buffers out, and error %v", pool.Outstanding(), err)
		}
	})
	return step
}

func run(t testing.TB, step infer.Executor, request *infer.Request) infer.Tensors {
	t.Helper()
	result := step.Execute([]*infer.Request{request})[0]
	if result.Err != nil {
		t.Fatal(result.Err)
	}
	t.Cleanup(result.Outputs.Release)
	return result.Outputs
}

func refuses(t *testing.T, step infer.Executor, request *infer.Request, want string) {
	t.Helper()
	err := step.Execute([]*infer.Request{request})[0].Err
	if !errors.Is(err, infer.ErrInvalid) || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want an invalid request that says %q", err, want)
	}
}

func tensorOf[T uint8 | int32 | float32](t testing.TB, dataType tensor.DataType, values []T, shape ...int64) *tensor.Tensor {
	t.Helper()
	if shape == nil {
		shape = []int64{int64(len(values))}
	}
	made, err := tensor.New(tensor.NewPool(nil), dataType, shape...)
	if err != nil {
		t.Fatal(err)
	}
	copy(tensor.Values[T](made), values)
	return made
}

func benchmarkStep(b *testing.B, step infer.Executor, request *infer.Request) {
	b.ReportAllocs()
	for b.Loop() {
		result := step.Execute([]*infer.Request{request})[0]
		if result.Err != nil {
			b.Fatal(result.Err)
		}
		result.Outputs.Release()
	}
}

func TestLoadRefusesBadConfigs(t *testing.T) {
	for want, spec := range map[string]infer.Spec{
		`step is ""`:                     {},
		`step is "blur"`:                 {Parameters: map[string]string{"step": "blur"}},
		"max_batch_size is 8":            {MaxBatchSize: 8, Parameters: map[string]string{"step": "decode"}},
		`unknown parameter "iou"`:        {Parameters: map[string]string{"step": "decode", "iou": "0.5"}},
		`unknown parameter "width"`:      {Parameters: map[string]string{"step": "letterbox", "width": "640"}},
		"takes only step, confidence":    {Parameters: map[string]string{"step": "nms", "conf": "0.5"}},
		`confidence is "25"`:             {Parameters: map[string]string{"step": "nms", "confidence": "25"}},
		`confidence is "NaN"`:            {Parameters: map[string]string{"step": "nms", "confidence": "NaN"}},
		`iou is "0,5"`:                   {Parameters: map[string]string{"step": "nms", "iou": "0,5"}},
		`class_agnostic is "maybe"`:      {Parameters: map[string]string{"step": "nms", "class_agnostic": "maybe"}},
		`box_space is "pixels"`:          {Parameters: map[string]string{"step": "nms", "box_space": "pixels"}},
		"input is not letterboxed":       {Dir: "testdata/detr", Parameters: map[string]string{"step": "nms", "box_space": "letterbox"}},
		NetworkFile + ": unexpected end": {Dir: networkDir(t, "{"), Parameters: map[string]string{"step": "nms"}},
	} {
		if _, err := New(tensor.NewPool(nil), nil).Load(t.Context(), spec); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestReadNetwork(t *testing.T) {
	const edited = "{\"width\": 320,\r\n \"height\": 256} \r\n"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(edited)
	if err != nil {
		t.Fatal(err)
	}
	small := Network{1, 320, 256, 32, FitLetterbox, true, false}
	for dir, want := range map[string]Network{
		t.TempDir():                    {1, 640, 640, 32, FitLetterbox, true, false},
		"testdata/yolo":                small,
		"testdata/detr":                {1, 1333, 800, 0, FitResize, false, false},
		networkDir(t, "\ufeff"+edited): small,
		networkDir(t, utf16):           small,
	} {
		got, err := ReadNetwork(dir)
		if err != nil || got != want {
			t.Errorf("%s: got %+v, %v, want %+v", dir, got, err, want)
		}
		if fullSize := got.DecodeFit() == (decode.Fit{}); fullSize != (want.Fit == FitResize) {
			t.Errorf("%s: decodes to fit %v", dir, got.DecodeFit())
		}
	}
	for content, want := range map[string]string{
		`{"format":2,"depth":1}`: "format is 2",
		`{"widht":640}`:          `"widht"`,
		`{"every_class":true}`:   "suppress must be false",
		`{"width":0}`:            "must be 1 to 8192",
		`{"height":100000}`:      "must be 1 to 8192",
		`{"width":650}`:          "stride 32 must divide",
		`{"stride":-1}`:          "stride is -1",
		`{"fit":"crop"}`:         `fit is "crop"`,
	} {
		if _, err := ReadNetwork(networkDir(t, content)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", content, err, want)
		}
	}
}

func TestDecodeStepFailsOnlyTheBadRequest(t *testing.T) {
	good, err := os.ReadFile("testdata/noise.png")
	if err != nil {
		t.Fatal(err)
	}
	results := load(t, "{}", "step", "decode").Execute([]*infer.Request{
		{Inputs: infer.Tensors{imageInput: tensor.FromElements([]byte("<html>"))}},
		{Inputs: infer.Tensors{imageInput: tensor.FromElements(good)}},
	})
	if err := results[0].Err; !errors.Is(err, infer.ErrInvalid) || !strings.Contains(err.Error(), "input image_raw: not a JPEG or PNG") {
		t.Errorf("first request: got %v", err)
	}
	if results[1].Err != nil {
		t.Fatal(results[1].Err)
	}
	results[1].Outputs.Release()
}
