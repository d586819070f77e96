package canary

import (
	"context"
	"log/slog"
	"path/filepath"
	"strconv"
	"sync"
	"testing"

	"gantry/internal/testexecutor"
	"gantry/pipeline/infer"
	"gantry/pipeline/infer/repository"
	"gantry/pipeline/tensor"
)

var number = []infer.TensorInfo{{Name: "x", Type: tensor.Int32, Shape: []int64{-1, 1}}}

const plainConfig = `backend: "test" max_batch_size: 1
input { name: "x" data_type: TYPE_INT32 dims: 1 }
`

// rig is the model "net", whose version 1 serves and whose version 2 is held back.
type rig struct {
	*Manager
	t   *testing.T
	dir string
	// acts, by version, run before each answer and before each load.
	acts, loads sync.Map
}

func newRig(t *testing.T, config string) *rig {
	r := &rig{t: t, dir: testexecutor.WriteTree(t, map[string]string{
		"net/config.pbtxt": plainConfig + config, "net/1/": "", "net/2/canary.json": "",
	})}
	r.open()
	return r
}

func (r *rig) open() {
	backend := testexecutor.Backend(func(spec infer.Spec) (infer.Executor, error) {
		version, _ := strconv.Atoi(filepath.Base(spec.Dir))
		e := &testexecutor.Executor{Description: infer.Description{Inputs: number, Outputs: []infer.TensorInfo{{Name: "y", Type: tensor.Int32, Shape: []int64{-1, 1}}}, Instances: 1}}
		e.Answer = func(request *infer.Request) infer.Result {
			if act, ok := r.acts.Load(version); ok {
				if err := act.(func(int32) error)(tensor.Values[int32](request.Inputs["x"])[0]); err != nil {
					return infer.Result{Err: err}
				}
			}
			return e.Echo(request)
		}
		if load, ok := r.loads.Load(version); ok {
			return e, load.(func(*testexecutor.Executor) error)(e)
		}
		return e, nil
	})
	log := slog.New(slog.DiscardHandler)
	repo, err := repository.Open(r.t.Context(), repository.Options{Dirs: []string{r.dir}, Backends: map[string]infer.Backend{"test": backend}, Log: log, RefuseHeld: true})
	r.check(err)
	m := New(repo, Options{Log: log})
	r.Manager = m
	r.t.Cleanup(func() {
		m.Close()
		r.check(repo.Close())
	})
}

func (r *rig) restart() {
	r.Close()
	r.open()
}

func (r *rig) check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) do(act, order string) error {
	parsed, err := ParseOrder([]byte(order))
	if err == nil {
		_, err = r.Do(r.t.Context(), act, "net", parsed)
	}
	return err
}

// call returns the version that answered.
func (r *rig) call(ctx context.Context, version int64, x int32, sequence infer.Sequence) (answered int64, err error) {
	model, err := r.repo.Acquire("net", version)
	if err != nil {
		return 0, err
	}
	defer model.Release()
	input, _ := tensor.View(tensor.Wrap(make([]byte, 4)), tensor.Int32, 1, 1)
	defer input.Release()
	tensor.Values[int32](input)[0] = x
	err = r.Serve(ctx, Request{Model: model, Named: version != 0, Sequence: sequence, Attempt: func(ctx context.Context, m *repository.Model, _ func()) error {
		outputs, err := m.Infer(ctx, &infer.Request{Inputs: infer.Tensors{"x": input}, Sequence: sequence})
		outputs.Release()
		answered = m.Version()
		return err
	}})
	return answered, err
}

// share counts the canary's answers.
func (r *rig) share(requests int) (count int) {
	r.t.Helper()
	for range requests {
		version, err := r.call(r.t.Context(), 0, 0, infer.Sequence{})
		r.check(err)
		count += int(version) - 1
	}
	return count
}

// settled waits for the end of the trial.
func (r *rig) settled() Status {
	if t := r.running("net"); t != nil {
		<-t.settled
	}
	return r.FreshStatuses()[0]
}

func (r *rig) expect(state, cause string) {
	r.t.Helper()
	if got := r.settled(); got.State != state || got.Cause != cause {
		r.t.Fatalf("want %s %s: %s", state, cause, got.Summary())
	}
}
