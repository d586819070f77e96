// Package rows joins and splits tensors along their first axis, so that several requests make one run of a model.
package rows

import (
	"fmt"
	"slices"

	"gantry/pipeline/infer"
	"gantry/pipeline/tensor"
)

// RunFunc runs a model once. It borrows the inputs, and both lists are in the order of the model's description.
type RunFunc func(inputs []*tensor.Tensor) ([]*tensor.Tensor, error)

// Runner is the Execute method of a model that can only be run on whole tensors.
type Runner struct {
	inputs, outputs []infer.TensorInfo
	pool            *tensor.Pool
	run             RunFunc
	joins           bool
}

// NewRunner joins requests in the pool, if the model is batched and all of its first axes are free.
func NewRunner(model infer.Description, pool *tensor.Pool, batched bool, run RunFunc) *Runner {
	r := &Runner{inputs: model.Inputs, outputs: model.Outputs, pool: pool, run: run, joins: batched}
	for _, info := range slices.Concat(model.Inputs, model.Outputs) {
		r.joins = r.joins && len(info.Shape) > 0 && info.Shape[0] == -1
	}
	return r
}

// Joins reports whether a batch of requests can be one run.
func (r *Runner) Joins() bool { return r.joins }

// Execute is that of infer.Executor.
func (r *Runner) Execute(batch []*infer.Request) []infer.Result {
	if len(batch) > 1 && r.joins {
		// A failure may be one request's doing, such as an index out of range. Running each alone spares the others.
		if results, err := r.runJoined(batch); err == nil {
			return results
		}
	}
	results := make([]infer.Result, len(batch))
	for i, request := range batch {
		results[i].Outputs, results[i].Err = r.runNamed(request.Inputs)
	}
	return results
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
	return split(outputs, batch, r.inputs[0].Name)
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
	joined, err := tensor.New(pool, parts[0].Type, shape...)
	if err != nil {
		return nil, err
	}
	rest := joined.Bytes()
	for _, part := range parts {
		rest = rest[copy(rest, part.Bytes()):]
	}
	return joined, nil
}

// split gives each request as many rows of the outputs, which it borrows, as it has in the named input.
func split(outputs infer.Tensors, batch []*infer.Request, input string) ([]infer.Result, error) {
	bounds := make([]int64, len(batch)+1)
	for i, request := range batch {
		bounds[i+1] = bounds[i] + request.Inputs[input].Shape[0]
	}
	for name, output := range outputs {
		if len(output.Shape) == 0 || output.Shape[0] != bounds[len(batch)] {
			return nil, fmt.Errorf("output %s has shape %v for a batch of %d", name, output.Shape, bounds[len(batch)])
		}
	}
	results := make([]infer.Result, len(batch))
	for i := range results {
		results[i].Outputs = make(infer.Tensors, len(outputs))
		for name, output := range outputs {
			results[i].Outputs[name], _ = output.Rows(bounds[i], bounds[i+1]) // the bounds were checked above
		}
	}
	return results, nil
}
