package tensorrt

import (
	"bytes"
	"errors"
	"fmt"
	"image"
	"image/png"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"go.uber.org/goleak"

	"gantry/internal/testenv"
	"gantry/internal/testmodel"
	"gantry/pipeline/backend/builtin"
	"gantry/pipeline/backend/onnx"
	"gantry/pipeline/convert"
	"gantry/pipeline/infer"
	"gantry/pipeline/infer/repository"
	"gantry/pipeline/internal/native/library"
	"gantry/pipeline/internal/native/ort"
	"gantry/pipeline/internal/steps"
	"gantry/pipeline/tensor"
	"gantry/pipeline/vision"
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

type fakeCard struct {
	*rig
	index int
}

func (c fakeCard) String() string                    { return c.cardName }
func (c fakeCard) ordinal() int                      { return c.index }
func (c fakeCard) compute() int                      { return c.computes[c.index] }
func (c fakeCard) memoryUsed() (int, error)          { return 0, nil }
func (c fakeCard) Allocate(size int) ([]byte, error) { return make([]byte, size), nil }
func (c fakeCard) Free([]byte)                       {}
func (c fakeCard) Do(work func() error) error        { return work() }
func (c fakeCard) Lost() error                       { return c.lost }

// rig is the real backend on made-up cards. Its sessions are real too, but attached to ONNX Runtime's CPU device,
// and what it saves as an engine is the graph itself.
type rig struct {
	cacheDir, cardName, version string
	computes                    []int
	lost                        error
	// beforeSession may replace the model or refuse it, and beforeRun may fail a run.
	beforeSession func(model []byte, p ort.Provider) ([]byte, error)
	beforeRun     func(input *tensor.Tensor) error

	mu       sync.Mutex
	asked    []ort.Provider
	builds   int
	sessions atomic.Int64 // open
	log      bytes.Buffer
}

func newRig(t *testing.T) *rig {
	must(ort.Open(library.Dirs()))
	return &rig{cacheDir: t.TempDir(), cardName: "RTX 3060", version: "1.7", computes: []int{86}}
}

func (r *rig) count() (int, error) { return len(r.computes), nil }

func (r *rig) open(ordinal int) (card, error) {
	if ordinal >= len(r.computes) {
		return nil, fmt.Errorf("there is no GPU %d", ordinal)
	}
	return fakeCard{r, ordinal}, nil
}

func (r *rig) backend(t *testing.T, providers ...*provider) *Backend {
	if len(providers) == 0 {
		providers = []*provider{rtx()}
	}
	for _, p := range providers {
		p.version = r.version
	}
	b := newBackend(Options{CacheDir: r.cacheDir, Log: slog.New(slog.NewTextHandler(&r.log, nil))}, providers, r, fakeCard{r, 0})
	attach := b.newSession
	b.newSession = func(model []byte, inputs, outputs []ort.Info, p ort.Provider) (_ session, err error) {
		if r.beforeSession != nil {
			if model, err = r.beforeSession(model, p); err != nil {
				return nil, err
			}
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		r.asked = append(r.asked, p)
		opened, err := attach(model, inputs, outputs, ort.Provider{Name: ort.CPU})
		if err != nil {
			return nil, err
		}
		r.sessions.Add(1)
		if saveTo := savePath(p); saveTo != "" {
			r.builds++
			err = os.WriteFile(saveTo, model, 0o600)
		}
		return rigSession{opened, r}, err
	}
	t.Cleanup(func() {
		if err := b.Close(); err != nil || b.pool.Outstanding() != 0 || r.sessions.Load() != 0 {
			t.Errorf("closed with %d buffers and %d sessions out, and error %v", b.pool.Outstanding(), r.sessions.Load(), err)
		}
	})
	return b
}

func savePath(p ort.Provider) string {
	return p.Settings["ep.context_file_path"] + p.Options["trt_ep_context_file_path"]
}

type rigSession struct {
	session
	rig *rig
}

func (s rigSession) Run(inputs []*tensor.Tensor) ([]*tensor.Tensor, error) {
	if s.rig.beforeRun != nil {
		if err := s.rig.beforeRun(inputs[0]); err != nil {
			return nil, err
		}
	}
	return s.session.Run(inputs)
}

func (s rigSession) Close() error {
	defer s.rig.sessions.Add(-1)
	return s.session.Close()
}

// addModel makes a repository with the model "net", and returns its spec.
func addModel(t *testing.T, source string, size int) infer.Spec {
	t.Helper()
	dir := t.TempDir()
	must(convert.Add(t.Context(), convert.Options{Source: source, Repository: dir, Name: "net", Size: size}))
	return infer.Spec{Name: "net", Dir: filepath.Join(dir, "net", "1"), File: "model.onnx", MaxBatchSize: 2}
}

func seededModel(t *testing.T) infer.Spec {
	return addModel(t, testmodel.Checkpoint(t, testmodel.Options{}), 0)
}

func load(t *testing.T, backend infer.Backend, spec infer.Spec) infer.Executor {
	t.Helper()
	executor, err := backend.Load(t.Context(), spec)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := executor.Close(); err != nil {
			t.Error(err)
		}
	})
	return executor
}

func cpuEngine() infer.Backend { return must(onnx.New(tensor.NewPool(nil), nil)) }

type detectFunc func(file []byte, parameters map[string]any) ([]vision.Detection, error)

// ensemble opens the spec's repository with its network on the backend.
func ensemble(t *testing.T, backend infer.Backend, spec infer.Spec) detectFunc {
	t.Helper()
	pool := tensor.NewPool(nil)
	backends := map[string]infer.Backend{"onnxruntime": backend, "gantry": builtin.New(pool, nil)}
	repo := must(repository.Open(t.Context(), repository.Options{Dirs: []string{filepath.Dir(filepath.Dir(spec.Dir))}, Backends: backends, Log: slog.New(slog.DiscardHandler)}))
	t.Cleanup(func() {
		if err := repo.Close(); err != nil || pool.Outstanding() != 0 {
			t.Errorf("closed with %d buffers out, and error %v", pool.Outstanding(), err)
		}
	})
	if err := repo.Err(); err != nil {
		t.Fatal(err)
	}
	model := must(repo.Model("net_pipeline", 0))
	return func(file []byte, parameters map[string]any) ([]vision.Detection, error) {
		inputs := infer.Tensors{"image_raw": tensor.FromElements(file)}
		defer inputs.Release()
		outputs, err := model.Infer(t.Context(), &infer.Request{Inputs: inputs, Parameters: parameters})
		if err != nil {
			return nil, err
		}
		defer outputs.Release()
		return steps.Detections(outputs)
	}
}

// testCard is a PNG of patches whose edges the seeded network reports, each with a strength of its own.
func testCard(width, height int) []byte {
	picture := image.NewGray(image.Rect(0, 0, width, height))
	for i := range 5 {
		for y := height * i / 5; y < height*i/5+height/8; y++ {
			for x := width * i / 6; x < width*i/6+width/7; x++ {
				picture.Pix[y*width+x] = byte(130 + 25*i + y%16)
			}
		}
	}
	var file bytes.Buffer
	if err := png.Encode(&file, picture); err != nil {
		panic(err)
	}
	return file.Bytes()
}

// countFound is how many of the wanted boxes are there: the same class, about the same score, and corners within reach.
func countFound(found, wanted []vision.Detection, reach float32) (count int) {
	near := func(a, b, by float32) bool { return max(a-b, b-a) <= by }
	for _, want := range wanted {
		if slices.ContainsFunc(found, func(d vision.Detection) bool {
			return d.ClassID == want.ClassID && near(d.Score, want.Score, 0.03) &&
				slices.EqualFunc(d.Box[:], want.Box[:], func(a, b float32) bool { return near(a, b, reach) })
		}) {
			count++
		}
	}
	return count
}

var errNoMemory = errors.New("CUDA failure 2: out of memory")
