// Package rows joins and splits tensors along their first axis, so that several requests make one run of a model.
package rows

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"gantry/pipeline/infer"
	"gantry/pipeline/tensor"
)

// RunFunc runs a model once. It borrows the inputs, of which an optional one may be nil.
// Both lists are in the order of the model's description.
type RunFunc func(inputs []*tensor.Tensor) ([]*tensor.Tensor, error)

// Runner is the Execute method of a model that can only be run on whole tensors.
type Runner struct {
	inputs, outputs []infer.TensorInfo
	pool            *tensor.Pool
	run             RunFunc
	joins           bool
	// unsplittable is set once an output's rows have turned out not to be the batch's.
	unsplittable atomic.Bool
}

// NewRunner joins requests in the pool, if the model is batched and the first axes of its inputs are free.
func NewRunner(model infer.Description, pool *tensor.Pool, batched bool, run RunFunc) *Runner {
	needsOneShape := func(input infer.TensorInfo) bool { return !input.Optional && !holdsBatch(input) }
	joins := batched && !slices.ContainsFunc(model.Inputs, needsOneShape) && slices.ContainsFunc(model.Outputs, holdsBatch)
	return &Runner{inputs: model.Inputs, outputs: model.Outputs, pool: pool, run: run, joins: joins}
}

// holdsBatch reports whether the first axis is free. A nil shape is one of unknown rank.
func holdsBatch(info infer.TensorInfo) bool {
	return info.Shape == nil || len(info.Shape) > 0 && info.Shape[0] == -1
}

// Joins reports whether a batch of requests can be one run.
func (r *Runner) Joins() bool { return r.joins }

// Execute is that of infer.Executor.
func (r *Runner) Execute(batch []*infer.Request) []infer.Result {
	if len(batch) > 1 && r.joins && !r.unsplittable.Load() {
		// A failure may be one request's doing, such as an index out of range. Running each alone spares the others.
		if results, err := r.runJoined(batch); err == nil {
			return results
		}
	}
	results := make([]infer.Result, len(batch))
	for i, request := range batch {
		results[i].Outputs, results[i].Err = r.runNamed(request.Inputs)
		if r.joins && results[i].Err == nil {
			r.checkRows(results[i].Outputs, r.Rows(request))
		}
	}
	return results
}

// Rows is the request's batch size, or -1 if it has no input to tell that by.
func (r *Runner) Rows(request *infer.Request) int64 {
	for _, info := range r.inputs {
		if input := request.Inputs[info.Name]; input != nil && len(input.Shape) > 0 {
			return input.Shape[0]
		}
	}
	return -1
}

// checkRows reports whether each output that can hold a batch has that many rows. If not, nothing is joined again,
// since the rows of a later batch could add up by chance.
func (r *Runner) checkRows(outputs infer.Tensors, rows int64) bool {
	for _, info := range r.outputs {
		if shape := outputs[info.Name].Shape; holdsBatch(info) && (len(shape) == 0 || shape[0] != rows) {
			r.unsplittable.Store(true)
			return false
		}
	}
	return true
}

func (r *Runner) runNamed(inputs infer.Tensors) (infer.Tensors, error) {
	ordered := make([]*tensor.Tensor, len(r.inputs))
	for i, info := range r.inputs {
		ordered[i] = inputs[info.Name]
	}
	results, err := r.run(ordered)
	if err != nil {
		return nil, err
	}
	outputs := make(infer.Tensors, len(results))
	for i, result := range results {
		outputs[r.outputs[i].Name] = result
	}
	return outputs, nil
}

func (r *Runner) runJoined(batch []*infer.Request) ([]infer.Result, error) {
	inputs := infer.Tensors{}
	defer inputs.Release()
	parts := make([]*tensor.Tensor, len(batch))
	for _, info := range r.inputs {
		for i, request := range batch {
			parts[i] = request.Inputs[info.Name]
		}
		if !slices.ContainsFunc(parts, func(part *tensor.Tensor) bool { return part != nil }) {
			continue
		}
		if slices.Contains(parts, nil) {
			return nil, fmt.Errorf("only some requests have input %s", info.Name)
		}
		joined, err := Join(r.pool, parts)
		if err != nil {
			return nil, err
		}
		inputs[info.Name] = joined
	}
	outputs, err := r.runNamed(inputs)
	if err != nil {
		return nil, err
	}
	defer outputs.Release()
	return r.split(outputs, batch)
}

// Join copies the parts, which it borrows, into one tensor.
func Join(pool *tensor.Pool, parts []*tensor.Tensor) (*tensor.Tensor, error) {
	shape := slices.Clone(parts[0].Shape)
	for _, part := range parts[1:] {
		if len(shape) == 0 || len(part.Shape) == 0 || !slices.Equal(part.Shape[1:], shape[1:]) {
			return nil, fmt.Errorf("tensors of shapes %v and %v cannot be joined", parts[0].Shape, part.Shape)
		}
		shape[0] += part.Shape[0]
	}
	size := 0
	for _, part := range parts {
		size += len(part.Bytes())
	}
	buffer, err := pool.Get(size)
	if err != nil {
		return nil, err
	}
	defer buffer.Release()
	rest := buffer.Bytes()
	for _, part := range parts {
		rest = rest[copy(rest, part.Bytes()):]
	}
	return tensor.View(buffer, parts[0].Type, shape...)
}

// split gives each request its rows of the outputs, which it borrows. An output whose first axis is fixed is left out:
// the config of a batched model cannot list it.
func (r *Runner) split(outputs infer.Tensors, batch []*infer.Request) ([]infer.Result, error) {
	bounds := make([]int64, len(batch)+1)
	for i, request := range batch {
		bounds[i+1] = bounds[i] + r.Rows(request)
	}
	if !r.checkRows(outputs, bounds[len(batch)]) {
		return nil, errors.New("an output's first axis is not the batch")
	}
	results := make([]infer.Result, len(batch))
	for i := range results {
		results[i].Outputs = make(infer.Tensors, len(outputs))
		for _, info := range r.outputs {
			if holdsBatch(info) {
				results[i].Outputs[info.Name], _ = outputs[info.Name].Rows(bounds[i], bounds[i+1]) // the bounds were checked above
			}
		}
	}
	return results, nil
}
