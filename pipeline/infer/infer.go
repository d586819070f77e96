// Package infer schedules requests onto models: a dynamic batcher for each, and ensembles that join them.
// It knows no camera, network architecture or wire format.
//
// Arguments are borrowed and results are owned: a caller releases its inputs whenever Infer has returned,
// and releases the outputs when it is done with them.
package infer

import (
	"context"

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
	// Fused is set by an ensemble, to what Fusion.Prepare returned. Callers leave it nil.
	Fused FusedWork
}

// Model answers requests, from any number of goroutines. A cancelled call returns at once.
type Model interface {
	Infer(ctx context.Context, request *Request) (Tensors, error)
}

// TensorInfo describes an input or output. Shape includes any batch axis, and has -1 for a free size.
type TensorInfo struct {
	Name  string
	Type  tensor.DataType
	Shape []int64
}
