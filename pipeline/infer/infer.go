// Package infer schedules requests onto models: a dynamic batcher for each, and ensembles that join them.
// It knows no camera, network architecture or wire format.
//
// Arguments are borrowed and results are owned: a caller releases its inputs whenever Infer has returned,
// and releases the outputs when it is done with them.
package infer

import (
	"context"
	"time"

	"gantry/pipeline/tensor"
)

// Tensors is a set of tensors by name.
type Tensors map[string]*tensor.Tensor

// Release releases every tensor in the set.
func (ts Tensors) Release() {
	for _, t := range ts {
		t.Release()
	}
}

// Request is one call of a model.
type Request struct {
	Inputs Tensors
	// Outputs names the tensors wanted. Empty means all.
	Outputs []string
	// Parameters hold a string, bool, int64, uint64 or float64 each. An ensemble passes them to every step.
	Parameters map[string]any
	// ID is the client's own name for the request.
	ID string
	// Priority is a level of the model's queue, 1 being served first. 0, or a level that it lacks, means its default.
	Priority uint64
	// Timeout, unless it is 0, shortens the time that the request may wait in a queue, if the queue allows that.
	Timeout  time.Duration
	Sequence Sequence
	// Live marks a camera's request. It is served ahead of the others and outside their queue's limits,
	// but never takes all of the model from them. Priority and Timeout do not apply to it.
	Live bool
	// Instance is set by a Sequencer, from 1, for an executor whose instances keep state. Callers leave it 0.
	Instance int
	// Fused is set by an ensemble, to what Fusion.Prepare returned. Callers leave it nil.
	Fused FusedWork
	// Emit gets each response of a decoupled model but the final one, and owns it even if it fails. Other models leave it unused.
	// A caller's is called in order, one call at a time and before Infer returns; its error ends the request.
	// An executor may call its own from any goroutine. That waits while the caller is far behind, and fails once it has gone.
	Emit func(Tensors) error
	// Executed, unless nil, may be called before a decoupled request is over, from any goroutine: once its batch has run,
	// so that the next request of its sequence can no longer overtake it.
	Executed func()

	ctx    context.Context
	stream *stream
}

// Context tells an executor that the caller no longer waits. Pass it to Spec.Call.
func (r *Request) Context() context.Context {
	if r.ctx == nil {
		return context.Background()
	}
	return r.ctx
}

// WithContext returns a shallow copy, for one who calls an Executor with no scheduler. A scheduler sets the context itself.
func (r *Request) WithContext(ctx context.Context) *Request {
	copied := *r
	copied.ctx = ctx
	return &copied
}

// Sequence places a request in a series that shares state. With neither Number nor Text it is in none.
type Sequence struct {
	Number     uint64
	Text       string
	Start, End bool
}

// Model answers requests, from any number of goroutines. A cancelled call returns at once.
// What a decoupled model returns is its final response, or nil if it ended without one. The others go to the request's Emit.
type Model interface {
	Infer(ctx context.Context, request *Request) (Tensors, error)
}

// TensorInfo describes an input or output. Shape includes any batch axis, and has -1 for a free size.
type TensorInfo struct {
	Name  string
	Type  tensor.DataType
	Shape []int64
	// A request may leave an Optional input out. A Ragged one may differ in shape between the requests of a batch.
	Optional, Ragged bool
}
