package tensorrt

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"gantry/internal/testmodel"
	"gantry/pipeline/infer"
	"gantry/pipeline/internal/graph"
	"gantry/pipeline/internal/native/ort"
	"gantry/pipeline/tensor"
)

func TestEngineIsBuiltOnceAndAgainWhenStaleOrDamaged(t *testing.T) {
	r, spec := newRig(t), plainNetwork(t, freePicture())
	expectBuilds := func(when string, want int) {
		t.Helper()
		r.builds = 0
		if err := must(r.backend(t).Load(t.Context(), spec)).Close(); err != nil || r.builds != want {
			t.Errorf("%s: %d builds, want %d; error %v", when, r.builds, want, err)
		}
	}
	expectBuilds("first start", 1)
	expectBuilds("restart", 0)

	files := must(filepath.Glob(filepath.Join(r.cacheDir, cacheFolder, "*")))
	whole := must(os.ReadFile(files[0]))
	flipped := slices.Clone(whole)
	flipped[len(whole)/2] ^= 1
	for name, damaged := range map[string][]byte{"empty": nil, "cut off": whole[:len(whole)-1], "one bit": flipped} {
		write(t, files[0], damaged)
		expectBuilds(name, 1)
		expectBuilds("after "+name, 0)
	}
	if err := r.backend(t).cache.put(strings.TrimSuffix(filepath.Base(files[0]), ".engine"), []byte("sound, but refused")); err != nil {
		t.Fatal(err)
	}
	expectBuilds("refused by the provider", 1)
	if left := must(filepath.Glob(filepath.Join(r.cacheDir, cacheFolder, "*"))); !slices.Equal(left, files) || len(files) != 1 {
		t.Errorf("the cache holds %v", left)
	}

	r.cardName = "RTX 4090"
	expectBuilds("another card", 1)
	r.version = "1.8"
	expectBuilds("another TensorRT", 1)
	spec.MaxBatchSize = 2
	expectBuilds("another profile", 1)
	model := must(graph.Read(filepath.Join(spec.Dir, "model.onnx")))
	model.Constants[model.Nodes[0].Inputs[1]] = graph.Floats([]int64{2, 3, 1, 1}, make([]float32, 6))
	write(t, filepath.Join(spec.Dir, "model.onnx"), must(model.Marshal()))
	expectBuilds("other weights", 1)

	r.cacheDir, spec.GPUs = files[0], []int{0, 0}
	if expectBuilds("two instances, and a cache that cannot be written", 1); !strings.Contains(r.log.String(), "cannot keep") {
		t.Errorf("log: %s", &r.log)
	}
}

func TestStoredEngineOpensAndOldOnesGo(t *testing.T) {
	c := openCache(t.TempDir(), slog.Default())
	for i, key := range []string{"used", "unused"} {
		write(t, c.path(key), must(os.ReadFile("testdata/sample-1.engine")))
		if err := os.Chtimes(c.path(key), time.Time{}, time.Unix(int64(1+i), 0)); err != nil {
			t.Fatal(err)
		}
	}
	if engine := c.get("used"); string(engine) != "an engine" {
		t.Errorf("the sample holds %q", engine)
	}
	if c.trim(60); c.get("used") == nil || c.get("unused") != nil {
		t.Error("trimming did not keep just the engine in use")
	}
}

func TestLongBuildReportsProgressAndYieldsToAStop(t *testing.T) {
	spec := plainNetwork(t, freePicture())
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.beforeSession = func(model []byte, _ ort.Provider) ([]byte, error) { time.Sleep(10 * time.Minute); return model, nil }
		ctx, stop := context.WithTimeout(t.Context(), 100*time.Second)
		defer stop()
		started := time.Now()
		_, err := r.backend(t).Load(ctx, spec)
		if !errors.Is(err, context.DeadlineExceeded) || time.Since(started) != 100*time.Second {
			t.Errorf("returned %v after %v", err, time.Since(started))
		}
		time.Sleep(time.Hour)
		synctest.Wait()
		kept := must(os.ReadDir(filepath.Join(r.cacheDir, cacheFolder)))
		if lines := strings.Count(r.log.String(), "still building"); lines != 3 || len(kept) != 1 {
			t.Errorf("%d lines of progress, and %d engines kept", lines, len(kept))
		}
	})
}

func TestProfiles(t *testing.T) {
	seeded, large := seededModel(t), addModel(t, testmodel.Checkpoint(t, testmodel.Options{}), 1280)
	seeded.MaxBatchSize, large.MaxBatchSize = 32, 32
	wider := seeded
	wider.Parameters = map[string]string{maxSideParameter: " 900 "}
	for want, spec := range map[string]infer.Spec{
		"1x3x32x32 8x3x384x640 16x3x640x640":   seeded,
		"1x3x32x32 2x3x736x1280 4x3x1280x1280": large,
		"1x3x32x32 4x3x544x928 7x3x928x928":    wider,
		"1x3x48x80 2x3x48x80 4x3x48x80":        plainNetwork(t, graph.Value{Type: tensor.FP32, Shape: []int64{-1, 3, 48, 80}}),
		"  ":                                   plainNetwork(t, graph.Value{Type: tensor.FP32, Shape: []int64{1, 3, 48, 80}}),
	} {
		n := must(readNetwork(spec, filepath.Join(spec.Dir, "model.onnx")))
		plan := n.direct
		if n.fused != nil {
			plan = n.fused
		}
		for prefix, p := range map[string]*provider{"nv_": rtx(), "trt_": tensorRT10()} {
			options := p.configure(job{profile: plan.profile}).Options
			got := options[prefix+"profile_min_shapes"] + " " + options[prefix+"profile_opt_shapes"] + " " + options[prefix+"profile_max_shapes"]
			if strings.ReplaceAll(got, plan.inputs[0].Name+":", "") != want {
				t.Errorf("%s: got %q, want %q", p.name, got, want)
			}
		}
	}
}

func TestInstancesGoToTheirCardsAndToAProviderThatSuitsThem(t *testing.T) {
	r, spec := newRig(t), plainNetwork(t, freePicture())
	r.computes, spec.GPUs = []int{86, 75}, []int{infer.EveryGPU, 1}
	d := load(t, r.backend(t, rtx(), tensorRT10()), spec).Describe()
	var devices []string
	for _, p := range r.asked {
		if p.Name == ort.TensorRT {
			devices = append(devices, p.Options["device_id"])
		}
	}
	if !slices.Equal(devices, []string{"0", "1", "1"}) || !d.Placed || d.Instances != 3*batchesPerInstance || r.sessions.Load() != 3 {
		t.Errorf("%d sessions on devices %v, described as %+v", r.sessions.Load(), devices, d)
	}

	r = newRig(t)
	r.computes = []int{86, 75}
	r.beforeSession = func([]byte, ort.Provider) ([]byte, error) { return nil, errors.New("no tactic") }
	spec.GPUs = []int{1}
	_, err := r.backend(t, rtx(), tensorRT10()).Load(t.Context(), spec)
	if err == nil || !strings.Contains(err.Error(), "GPU 1 has compute capability 7.5") || !strings.Contains(err.Error(), "no tactic") {
		t.Errorf("got %v, want each provider's reason", err)
	}
}

func TestOpenGivesEachProvidersReason(t *testing.T) {
	r, dir := newRig(t), t.TempDir()
	write(t, filepath.Join(dir, rtx().file), []byte("cut off"))
	for compute, want := range map[int]string{61: "compute capability 6.1", 86: "libtensorrt_rtx.so.1"} {
		r.computes[0] = compute
		found := findProviders([]string{t.TempDir(), dir}, fakeCard{r, 0})
		// Where TensorRT-RTX is really installed, it is the plugin itself that fails.
		if text := found[0].err.Error(); !strings.Contains(text, want) && !strings.Contains(text, dir) ||
			!strings.Contains(found[1].err.Error(), "not installed") {
			t.Errorf("compute %d: got %v and %v", compute, found[0].err, found[1].err)
		}
	}
}
