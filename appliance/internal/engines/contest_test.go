package engines

import (
	"errors"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"gantry/pipeline/infer"
	"gantry/pipeline/tensor"
)

func scale(values []float32, by float32) {
	for i := range values {
		values[i] *= by
	}
}

func TestSelfTest(t *testing.T) {
	spec := seededModel(t)
	for name, c := range map[string]struct {
		gpu    *fakeGPU
		reason string
	}{
		"as close as FP16": {&fakeGPU{bend: func(p []float32, anchors int) { scale(p[:4*anchors], 1.005); scale(p[4*anchors:], 0.95) }}, ""},
		"one NaN":          {&fakeGPU{bend: func(p []float32, _ int) { p[len(p)/2] = float32(math.NaN()) }}, "holds NaN"},
		"no scores":        {&fakeGPU{bend: func(p []float32, anchors int) { clear(p[4*anchors:]) }}, "scores that are 100.0% from"},
		"small boxes":      {&fakeGPU{bend: func(p []float32, anchors int) { scale(p[2*anchors:4*anchors], 0.8) }}, "box sizes that are 20.0%"},
		"anchors reversed": {&fakeGPU{bend: func(p []float32, anchors int) { slices.Reverse(p[4*anchors:]) }}, "scores that are"},
		"fused boxes move": {&fakeGPU{bendBoxes: func(o infer.Tensors) { scale(tensor.Values[float32](o["boxes"]), 0.8) }}, "none of the CPU's"},
		"fused is blind":   {&fakeGPU{bendBoxes: func(o infer.Tensors) { clear(tensor.Values[float32](o["scores"])) }}, "best box scores 0,"},
		"fused fails":      {&fakeGPU{failAfter: 1, failure: errors.New("no kernel image")}, "no kernel image"},
	} {
		t.Run(name, func(t *testing.T) {
			if o := (machine{cuda: c.gpu}).load(t, "onnxruntime", spec); c.reason == "" {
				o.expect(t, CUDA)
			} else {
				o.expect(t, CPU, "cuda: failed its self-test", c.reason)
			}
		})
	}
}

func TestNamedEngineThatFailsItsSelfTestIsAnErrorAtEveryStart(t *testing.T) {
	spec, config := seededModel(t), Config{Engine: CUDA, CacheDir: t.TempDir()}
	for range 2 {
		blank := &fakeGPU{bend: func(p []float32, _ int) { clear(p) }}
		machine{config: config, cuda: blank}.load(t, "onnxruntime", spec).expect(t, "", "engine cuda: failed its self-test")
	}
}

func TestSelfTestIsSkippedAloudWithoutTheCPU(t *testing.T) {
	spec, config := seededModel(t), Config{CacheDir: t.TempDir()}
	o := machine{config: config, cuda: &fakeGPU{}, noRuntime: errors.New("no runtime")}.load(t, "onnxruntime", spec)
	if o.expect(t, CUDA); !strings.Contains(o.log, "self-test skipped") || !strings.Contains(o.log, "no runtime") {
		t.Errorf("log: %s", o.log)
	}
	if o := (machine{config: config, cuda: &fakeGPU{}}).load(t, "onnxruntime", spec); !strings.Contains(o.log, "self-test passed") {
		t.Errorf("a skipped test was kept as a pass: %s", o.log)
	}
}

func TestPassIsKeptForThatModelAndCard(t *testing.T) {
	spec, config := seededModel(t), Config{CacheDir: t.TempDir()}
	expectTest := func(when, card string, want bool) {
		t.Helper()
		g := &fakeGPU{card: card}
		if o := (machine{config: config, cuda: g}).load(t, "onnxruntime", spec); o.err != nil || g.batches.Load() > 0 != want {
			t.Errorf("%s: %d batches ran, and the error is %v", when, g.batches.Load(), o.err)
		}
	}
	expectTest("first start", "", true)
	expectTest("restart", "", false)
	for _, text := range []string{`{"format":1,"pas`, `{"format":2,"passed":true}`} {
		write(t, must(filepath.Glob(filepath.Join(config.CacheDir, verdictFolder, "*")))[0], text)
		expectTest(text, "", true)
	}
	expectTest("newer cuDNN", " 9.14", true)
	write(t, filepath.Join(spec.Dir, "model.onnx.data"), "other weights")
	expectTest("other files", "", true)
}

func TestFastestEngineIsTimedOnceAndThenLoadedAlone(t *testing.T) {
	spec := seededModel(t)
	synctest.Test(t, func(t *testing.T) {
		config := Config{CacheDir: t.TempDir()}
		// Timed before its tuning is over, cuda would lose.
		cuda, tensorRT := &fakeGPU{draft: 8 * time.Millisecond, perBatch: 2 * time.Millisecond}, &fakeGPU{perBatch: 4 * time.Millisecond}
		const slower = "tensorrt: slower on this card: 500 pictures a second, against 1000 on cuda"
		machine{config: config, cuda: cuda, tensorRT: tensorRT}.load(t, "onnxruntime", spec).expect(t, CUDA, slower)

		cuda, tensorRT = &fakeGPU{}, &fakeGPU{}
		machine{config: config, cuda: cuda, tensorRT: tensorRT}.load(t, "onnxruntime", spec).expect(t, CUDA, slower)
		if tensorRT.loads != 0 || cuda.batches.Load() != 0 {
			t.Errorf("the restart loaded the loser %d times, and ran %d batches", tensorRT.loads, cuda.batches.Load())
		}

		cuda = &fakeGPU{loadErr: errors.New("out of GPU memory")}
		machine{config: config, cuda: cuda, tensorRT: &fakeGPU{}}.load(t, "onnxruntime", spec).expect(t, TensorRT, "cuda: out of GPU memory")
	})
}

func TestRace(t *testing.T) {
	spec := seededModel(t)
	spec.MaxBatchSize = 0
	synctest.Test(t, func(t *testing.T) {
		machine{cuda: &fakeGPU{perBatch: time.Second}, tensorRT: &fakeGPU{perBatch: time.Millisecond, unfused: true}}.
			load(t, "onnxruntime", spec).expect(t, TensorRT, "cuda: slower on this card: 1 pictures")
		machine{cuda: &fakeGPU{failAfter: 5, failure: errors.New("too hot")}, tensorRT: &fakeGPU{perBatch: time.Second}}.
			load(t, "onnxruntime", spec).expect(t, TensorRT, "cuda: failed under load: too hot")
	})
}

func TestStoredVerdictOpens(t *testing.T) {
	v := verdicts{t.TempDir(), slog.Default()}
	v.put("key", verdict{})
	write(t, v.path("key"), string(must(os.ReadFile("testdata/verdict-1.json"))))
	if got := v.get("key"); !got.Passed || got.PicturesPerSecond != 1250.5 {
		t.Errorf("got %+v", got)
	}
}
