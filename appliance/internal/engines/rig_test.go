package engines

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"gantry/internal/testenv"
	"gantry/internal/testmodel"
	"gantry/pipeline/backend/onnx"
	"gantry/pipeline/convert"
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

func seededModel(t *testing.T) infer.Spec {
	t.Helper()
	dir := t.TempDir()
	must(convert.Add(t.Context(), convert.Options{Source: testmodel.Checkpoint(t, testmodel.Options{}), Repository: dir, Name: "net"}))
	return infer.Spec{Name: "net", Dir: filepath.Join(dir, "net", "1"), File: "model.onnx", MaxBatchSize: 2}
}

// fakeGPU is an engine that computes on the real cpu engine, and then goes wrong as it is told.
type fakeGPU struct {
	card             string
	openErr, loadErr error
	// bend changes the network's output, and bendBoxes that of a fused request.
	bend      func(predictions []float32, anchors int)
	bendBoxes func(infer.Tensors)
	unfused   bool
	// A batch takes perBatch of synctest's clock. An engine with a draft takes that instead until it has been tuned.
	perBatch, draft time.Duration
	// failAfter, if not 0, is how many batches succeed before all fail with failure.
	failAfter int64
	failure   error

	pool                   *tensor.Pool
	loads, open            int
	batches                atomic.Int64
	tunedAt                atomic.Pointer[time.Time]
	closed, freedAfterward bool
}

func (g *fakeGPU) Card() string                      { return g.card }
func (g *fakeGPU) MemoryUsed() (int, error)          { return 7, nil }
func (g *fakeGPU) Allocator() tensor.Allocator       { return g }
func (g *fakeGPU) Allocate(size int) ([]byte, error) { return make([]byte, size), nil }
func (g *fakeGPU) Free([]byte)                       { g.freedAfterward = g.closed }
func (g *fakeGPU) Close() error                      { g.closed = true; return nil }

func (g *fakeGPU) Tuning() bool {
	at := g.tunedAt.Load()
	return at != nil && time.Now().Before(*at)
}

func (g *fakeGPU) Load(ctx context.Context, spec infer.Spec) (infer.Executor, error) {
	if g.loads++; g.loadErr != nil {
		return nil, g.loadErr
	}
	cpu, err := must(onnx.New(g.pool, nil)).Load(ctx, spec)
	if err != nil {
		return nil, err
	}
	g.open++
	return &fakeExecutor{Executor: cpu, gpu: g}, nil
}

type fakeExecutor struct {
	infer.Executor
	gpu *fakeGPU
	// The first answer for each size of picture is given again, which keeps a race quick.
	answers sync.Map
}

func (e *fakeExecutor) Describe() infer.Description {
	d := e.Executor.Describe()
	d.Engine, d.Precision, d.Instances = e.gpu.card, "fp16", 1
	return d
}

func (e *fakeExecutor) Close() error {
	e.gpu.open--
	e.answers.Range(func(_, answer any) bool { answer.(infer.Tensors).Release(); return true })
	return e.Executor.Close()
}

func (e *fakeExecutor) Execute(batch []*infer.Request) []infer.Result {
	g, results := e.gpu, make([]infer.Result, len(batch))
	count := g.batches.Add(1)
	if g.draft > 0 && count == 20 {
		g.tunedAt.Store(new(time.Now().Add(time.Minute)))
	}
	if g.draft > 0 && (count <= 20 || g.Tuning()) {
		time.Sleep(g.draft)
	} else {
		time.Sleep(g.perBatch)
	}
	for i, request := range batch {
		if g.failAfter > 0 && count > g.failAfter {
			results[i].Err = g.failure
			continue
		}
		key := request.Inputs["pixels"]
		if _, known := e.answers.Load(key); !known {
			e.answers.Store(key, e.compute(request))
		}
		answer, _ := e.answers.Load(key)
		results[i].Outputs = infer.Tensors{}
		for name, output := range answer.(infer.Tensors) {
			results[i].Outputs[name] = output.Share()
		}
	}
	return results
}

func (e *fakeExecutor) compute(request *infer.Request) infer.Tensors {
	steps, fused := request.Fused.(fakeFusion)
	if !fused {
		outputs := must(call(e.Executor, request))
		if output := outputs["output0"]; e.gpu.bend != nil {
			e.gpu.bend(tensor.Values[float32](output), int(output.Shape[len(output.Shape)-1]))
		}
		return outputs
	}
	drawn := must(call(steps.before, request))
	defer drawn.Release()
	inputs := infer.Tensors{"predictions": e.compute(&infer.Request{Inputs: drawn})["output0"], "geometry": drawn["geometry"].Share()}
	defer inputs.Release()
	boxes := must(call(steps.after, &infer.Request{Inputs: inputs, Parameters: request.Parameters}))
	if e.gpu.bendBoxes != nil {
		e.gpu.bendBoxes(boxes)
	}
	return boxes
}

type fakeFusion struct{ before, after infer.Executor }

func (e *fakeExecutor) Fuse(before, after infer.Executor) infer.Fusion {
	if e.gpu.unfused {
		return nil
	}
	return fakeFusion{before, after}
}

func (f fakeFusion) Prepare(context.Context, *infer.Request) (infer.FusedWork, error) { return f, nil }
func (f fakeFusion) BatchKey() any                                                    { return nil }

// machine is what one start of the program finds. A nil engine is not installed.
type machine struct {
	config         Config
	tensorRT, cuda *fakeGPU
	noRuntime      error
	// providers stand for ONNX Runtime's, and are named by their cards.
	providers []*fakeGPU
}

// outcome is what came of loading one model.
type outcome struct {
	Choice
	log string
	err error
}

func (m machine) load(t *testing.T, backend string, spec infer.Spec) (o outcome) {
	t.Helper()
	var log bytes.Buffer
	defer func() { o.log = log.String() }()
	pool := tensor.NewPool(nil)
	opener := func(g *fakeGPU, name string) func() (gpu, error) {
		return func() (gpu, error) {
			if g == nil {
				return nil, errors.New(name + " is not installed")
			}
			g.pool, g.card = pool, name+strings.TrimPrefix(g.card, name)
			return g, g.openErr
		}
	}
	set, err := open(m.config, slog.New(slog.NewTextHandler(&log, nil)), openers{
		tensorRT: opener(m.tensorRT, TensorRT), cuda: opener(m.cuda, CUDA),
		cpu: func(pool *tensor.Pool) (infer.Backend, error) { return must(onnx.New(pool, nil)), m.noRuntime },
		providers: func(infer.Spec, *tensor.Pool) (list []*entrant, installed bool) {
			for _, g := range m.providers {
				g.pool, list = pool, append(list, &entrant{name: g.card, Backend: g})
			}
			return list, len(list) > 0
		},
	})
	if err != nil {
		return outcome{err: err}
	}
	executor, err := set.Backends()[backend].Load(t.Context(), spec)
	if o.err = err; err == nil {
		if o.Choice = set.Choices()[0]; set.Executor(spec.Name) != executor || o.Model != spec.Name {
			t.Errorf("the set does not remember what it loaded: %+v", o.Choice)
		}
		err = executor.Close()
	} else {
		err = nil
	}
	if err = errors.Join(err, set.Close()); err != nil || set.Pool().Outstanding()+pool.Outstanding() != 0 {
		t.Errorf("closed with %d and %d buffers out, and error %v", set.Pool().Outstanding(), pool.Outstanding(), err)
	}
	for _, e := range set.gpus {
		if g := e.gpu.(*fakeGPU); g.open != 0 || !g.closed || g.freedAfterward {
			t.Errorf("%s: %d models open, closed %v, memory freed after that %v", e.name, g.open, g.closed, g.freedAfterward)
		}
	}
	return o
}

// expect checks the engine, or with none the error, and that each text is in the reasons or that error.
func (o outcome) expect(t *testing.T, engine string, texts ...string) {
	t.Helper()
	reasons := listReasons(o.PassedOver)
	if o.err != nil {
		reasons = o.err.Error()
	}
	if o.Engine != engine {
		t.Errorf("got engine %q, want %q; reasons: %s", o.Engine, engine, reasons)
	}
	for _, text := range texts {
		if !strings.Contains(reasons, text) {
			t.Errorf("reasons %q lack %q", reasons, text)
		}
	}
	for _, p := range o.PassedOver {
		if !strings.Contains(o.log, "engine="+p.Engine+" reason=") && !strings.Contains(p.Reason, "KIND_CPU") {
			t.Errorf("%s was passed over in silence: %s", p.Engine, o.log)
		}
	}
}

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
}
