package tune

import (
	"context"
	"log/slog"
	"sync/atomic"
	"testing"
	"time"

	"gantry/internal/testmodel"
	"gantry/pipeline/infer"
	"gantry/pipeline/tensor"
)

// card stands in for the cuda engine. It is choosing kernels from one batch to another, and is slow meanwhile.
type card struct {
	batches, tunesFrom, tunesTo atomic.Int64
	loads, closes               int
}

type cardExecutor struct {
	*card
	spec infer.Spec
}

const slowBatch = 200 * time.Millisecond

func (c *card) Backends() map[string]infer.Backend {
	return map[string]infer.Backend{"onnxruntime": backendFunc(func(_ context.Context, spec infer.Spec) (infer.Executor, error) {
		c.loads++
		return cardExecutor{c, spec}, nil
	})}
}

func (c *card) Tuning() bool {
	batches := c.batches.Load()
	return batches >= c.tunesFrom.Load() && batches < c.tunesTo.Load()
}

func (c *card) MemoryUsed() (int, error) { return 1 << 40, nil } // another program's

func (e cardExecutor) Describe() infer.Description {
	tensors := []infer.TensorInfo{{Name: "x", Type: tensor.FP32, Shape: []int64{-1, 1}}}
	return infer.Description{Inputs: tensors, Outputs: tensors, Instances: len(e.spec.GPUs), Placed: true, Engine: "cuda"}
}

func (e cardExecutor) Execute(batch []*infer.Request) (results []infer.Result) {
	took := 5 * time.Millisecond
	if e.batches.Add(1); e.Tuning() {
		took = slowBatch
	}
	time.Sleep(took)
	for _, request := range batch {
		results = append(results, infer.Result{Outputs: infer.Tensors{"x": request.Inputs["x"].Share()}})
	}
	return results
}

func (e cardExecutor) Fuse(_, _ infer.Executor) infer.Fusion { return nil }

func (e cardExecutor) Footprint() (int, bool) {
	return 100 * e.spec.MaxBatchSize * len(e.spec.GPUs), e.spec.MaxBatchSize > 4
}

func (e cardExecutor) Close() error {
	e.closes++
	return nil
}

func TestTrialsOnACard(t *testing.T) {
	dir, c := t.TempDir(), &card{}
	testmodel.Install(t, dir, "net", 1, testmodel.Identity(tensor.FP32, -1, 1), "")
	w := &worker{Job: Job{Repository: dir, Model: "net", Duration: 20 * time.Millisecond}, log: slog.New(slog.DiscardHandler), engines: c}
	w.kept.all = map[string]*keptExecutor{} // with no room for any that is not in use
	defer w.unload()
	try := func(s Setting) Outcome {
		config, err := (&lab{}).configJSON(s)
		if err != nil {
			t.Fatal(err)
		}
		return w.try(t.Context(), request{Point: &Point{s, 1}, Network: "net", Config: config})
	}
	if o := try(Setting{4, 0, 2}); o.Failure != "" || o.MemoryBytes != 800 {
		t.Errorf("got %+v", o)
	}

	// This falls after the warm-up's batches, and within the measurement's.
	c.tunesFrom.Store(c.batches.Load() + draftBatches + 8)
	c.tunesTo.Store(c.tunesFrom.Load() + 1)
	if o := try(Setting{4, 1, 2}); o.Failure != "" || c.loads != 1 || c.batches.Load() >= c.tunesTo.Load() && c.batches.Load() < c.tunesTo.Load()+draftBatches+int64(o.Requests) {
		t.Errorf("got %+v after %d loads; the kernels were chosen at batch %d of %d", o, c.loads, c.tunesFrom.Load(), c.batches.Load())
	}

	if o := try(Setting{2, 0, 1}); o.MemoryBytes != 200 {
		t.Errorf("the memory is not the trial's own: %+v", o)
	}
	if o := try(Setting{8, 0, 1}); o.Failure != outOfMemory || c.closes != 1 {
		t.Errorf("with narrowed batches got %+v, and %d executors were closed", o, c.closes)
	}
}
