package infer_test

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"go.uber.org/goleak"

	"gantry/internal/testexecutor"
	"gantry/pipeline/infer"
	"gantry/pipeline/tensor"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// rig makes tensors and batchers for a test, and checks at its end that every buffer came back.
type rig struct {
	testing.TB
	pool *tensor.Pool
}

func newRig(t testing.TB) *rig {
	r := &rig{t, tensor.NewPool(nil)}
	t.Cleanup(func() { r.expectBuffers(0) })
	return r
}

// inBubble runs a test on a fake clock, where synctest.Wait returns once every goroutine is blocked.
func inBubble(t *testing.T, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		t.Cleanup(synctest.Wait) // callers that Close has answered release their inputs
		test(r)
	})
}

func (r *rig) expectBuffers(want int) {
	r.Helper()
	if got := r.pool.Outstanding(); got != want {
		r.Errorf("%d buffers are outstanding, want %d", got, want)
	}
}

func (r *rig) filled(value int32, shape ...int64) *tensor.Tensor {
	t, err := tensor.New(r.pool, tensor.Int32, shape...)
	if err != nil {
		panic(err)
	}
	values := tensor.Values[int32](t)
	for i := range values {
		values[i] = value
	}
	return t
}

func first(t *tensor.Tensor) int32 { return tensor.Values[int32](t)[0] }

// infos describes INT32 tensors of one shape, whose names are separated by spaces.
func infos(names string, shape ...int64) []infer.TensorInfo {
	var list []infer.TensorInfo
	for name := range strings.FieldsSeq(names) {
		list = append(list, infer.TensorInfo{Name: name, Type: tensor.Int32, Shape: shape})
	}
	return list
}

func echo(inputs, outputs string, shape ...int64) *testexecutor.Executor {
	return &testexecutor.Executor{Description: infer.Description{Inputs: infos(inputs, shape...), Outputs: infos(outputs, shape...)}}
}

func (r *rig) batcher(executor infer.Executor, config infer.BatcherConfig) *infer.Batcher {
	r.Helper()
	config.Name, config.Log = "m", slog.New(slog.DiscardHandler)
	b, err := infer.NewBatcher(executor, config)
	if err != nil {
		r.Fatal(err)
	}
	r.Cleanup(func() { _ = b.Close() })
	return b
}

// answer is the first value of each output, or an error.
type answer struct {
	values map[string]int32
	err    error
}

// ask releases the inputs as soon as Infer has returned, as a real caller does.
func ask(ctx context.Context, model infer.Model, inputs infer.Tensors, outputs ...string) answer {
	results, err := model.Infer(ctx, &infer.Request{Inputs: inputs, Outputs: outputs})
	inputs.Release()
	clear(inputs)
	defer results.Release()
	values := map[string]int32{}
	for name, t := range results {
		values[name] = first(t)
	}
	return answer{values, err}
}

// start is ask on a goroutine. It returns when the request has gone as far as it can without time passing.
func start(ctx context.Context, model infer.Model, inputs infer.Tensors) <-chan answer {
	done := make(chan answer, 1)
	go func() { done <- ask(ctx, model, inputs) }()
	synctest.Wait()
	return done
}

func (r *rig) expectError(err, kind error, text string) {
	r.Helper()
	if err == nil || kind != nil && !errors.Is(err, kind) || !strings.Contains(err.Error(), text) {
		r.Errorf("got error %v, want kind %v with %q", err, kind, text)
	}
}

func (r *rig) expectBatches(got, want [][]int32) {
	r.Helper()
	if !slices.EqualFunc(got, want, slices.Equal) {
		r.Errorf("got batches %v, want %v", got, want)
	}
}

// gate holds an executor's batches until it is opened, and notes the first value of each request's input x.
type gate struct {
	open    chan struct{}
	batches chan []int32
}

func newGate(executor *testexecutor.Executor) *gate {
	g := &gate{make(chan struct{}), make(chan []int32, 100)}
	executor.Before = func(batch []*infer.Request) {
		var values []int32
		for _, request := range batch {
			values = append(values, first(request.Inputs["x"]))
		}
		g.batches <- values
		<-g.open
	}
	return g
}

// seen returns the batches that have started since it was last called.
func (g *gate) seen() [][]int32 {
	synctest.Wait()
	var batches [][]int32
	for len(g.batches) > 0 {
		batches = append(batches, <-g.batches)
	}
	return batches
}
