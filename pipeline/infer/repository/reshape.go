package repository

import (
	"context"
	"fmt"
	"slices"

	"gantry/pipeline/infer"
	"gantry/pipeline/tensor"
)

// reshapes turns tensors, by name, from one shape into another. Both include any batch axis,
// and their free sizes pair up in order.
type reshapes map[string]struct{ from, to []int64 }

func (c *config) reshapes() (inputs, outputs reshapes) {
	inputs, outputs = reshapes{}, reshapes{}
	for _, d := range c.inputs() {
		if *d.reshape != nil {
			inputs[d.name] = struct{ from, to []int64 }{d.outer().Shape, d.inner().Shape}
		}
	}
	for _, d := range c.outputs() {
		if *d.reshape != nil {
			outputs[d.name] = struct{ from, to []int64 }{d.inner().Shape, d.outer().Shape}
		}
	}
	return inputs, outputs
}

// apply borrows the tensors, and returns holders of the same memory. Its error is to follow the word input or output.
// With loose, a tensor of any shape is taken if its elements fill the new one.
func (r reshapes) apply(model string, tensors infer.Tensors, loose bool) (infer.Tensors, error) {
	changed := make(infer.Tensors, len(tensors))
	for name, t := range tensors {
		rule, found := r[name]
		if t == nil {
			continue
		}
		if !found {
			changed[name] = t.Share()
			continue
		}
		if shapesAgree(rule.from, t.Shape) {
			changed[name] = reshape(t, rule.from, rule.to)
			continue
		}
		if loose {
			if filled, err := fill(t, rule.to); err == nil {
				changed[name] = filled
				continue
			}
		}
		changed.Release()
		return nil, fmt.Errorf("'%s' for model '%s'. Expected %s, got %s", name, model, shapeText(rule.from), shapeText(t.Shape))
	}
	return changed, nil
}

// fill gives the shape's free axis what the fixed ones leave of the tensor. It fails if there is more than one.
func fill(t *tensor.Tensor, shape []int64) (*tensor.Tensor, error) {
	count, err := tensor.Count(t.Shape)
	if err != nil {
		return nil, err
	}
	shape = slices.Clone(shape)
	if at := slices.Index(shape, -1); at >= 0 {
		fixed, _ := countAxes(shape)
		shape[at] = int64(count / max(fixed, 1))
	}
	return t.Reshape(shape...)
}

func reshape(t *tensor.Tensor, from, to []int64) *tensor.Tensor {
	shape := slices.Clone(to)
	rest := shape
	for i, size := range from {
		if size == -1 {
			at := slices.Index(rest, -1)
			rest[at], rest = t.Shape[i], rest[at+1:]
		}
	}
	shared := t.Share()
	shared.Shape = shape // check has made sure that the counts agree
	return shared
}

// reshaper changes a request on its way in, and its outputs on their way back.
type reshaper struct {
	name            string
	inputs, outputs reshapes
	description     infer.Description
}

// newReshaper returns nil for a config with no reshape.
func (c *config) newReshaper(inner infer.Description) *reshaper {
	r := &reshaper{name: c.GetName(), description: inner}
	if r.inputs, r.outputs = c.reshapes(); len(r.inputs)+len(r.outputs) == 0 {
		return nil
	}
	r.description.Inputs, r.description.Outputs = slices.Clone(inner.Inputs), slices.Clone(inner.Outputs)
	for name, rule := range r.inputs {
		r.description.Inputs[indexOf(inner.Inputs, name)].Shape = rule.from
	}
	for name, rule := range r.outputs {
		r.description.Outputs[indexOf(inner.Outputs, name)].Shape = rule.to
	}
	return r
}

// request returns a copy whose inputs the caller must release.
func (r *reshaper) request(given *infer.Request) (*infer.Request, error) {
	request := *given
	var err error
	if request.Inputs, err = r.inputs.apply(r.name, given.Inputs, false); err != nil {
		return nil, infer.Errorf(infer.ErrInvalid, "unexpected shape for input %w", err)
	}
	if emit := given.Emit; emit != nil {
		request.Emit = func(response infer.Tensors) error {
			changed, err := r.result(response)
			if err != nil {
				return err
			}
			return emit(changed)
		}
	}
	return &request, nil
}

// result takes the outputs over.
func (r *reshaper) result(outputs infer.Tensors) (infer.Tensors, error) {
	if outputs == nil { // a decoupled request may end without a response
		return nil, nil
	}
	defer outputs.Release()
	changed, err := r.outputs.apply(r.name, outputs, r.description.Loose)
	if err != nil {
		return nil, fmt.Errorf("unexpected shape for output %w", err)
	}
	return changed, nil
}

type reshapingExecutor struct {
	infer.Executor
	*reshaper
}

func (c *config) reshaped(executor infer.Executor) infer.Executor {
	if r := c.newReshaper(executor.Describe()); r != nil {
		return reshapingExecutor{executor, r}
	}
	return executor
}

func (e reshapingExecutor) Describe() infer.Description { return e.description }

func (e reshapingExecutor) Execute(batch []*infer.Request) []infer.Result {
	requests := make([]*infer.Request, 0, len(batch))
	defer func() {
		for _, request := range requests {
			request.Inputs.Release()
		}
	}()
	for _, given := range batch {
		request, err := e.request(given)
		if err != nil { // the scheduler has checked the shapes, so this is no single client's fault
			return slices.Repeat([]infer.Result{{Err: err}}, len(batch))
		}
		requests = append(requests, request)
	}
	results := e.Executor.Execute(requests)
	for i, result := range results {
		if result.Err == nil {
			results[i].Outputs, results[i].Err = e.result(result.Outputs)
		}
		if result.Later != nil && i < len(batch) {
			results[i].Later = e.later(batch[i].Context(), result.Later)
		}
	}
	return results
}

// later reshapes the final response of a decoupled request. Its goroutine ends with that request.
func (r *reshaper) later(ctx context.Context, given <-chan infer.Result) <-chan infer.Result {
	changed := make(chan infer.Result, 1)
	go func() {
		select {
		case final := <-given:
			if final.Err == nil {
				final.Outputs, final.Err = r.result(final.Outputs)
			}
			changed <- final
		case <-ctx.Done():
		}
	}()
	return changed
}

type reshapingEnsemble struct {
	infer.Scheduler
	*reshaper
}

func (c *config) reshapedEnsemble(ensemble infer.Scheduler) infer.Scheduler {
	if r := c.newReshaper(ensemble.Description()); r != nil {
		return reshapingEnsemble{ensemble, r}
	}
	return ensemble
}

func (e reshapingEnsemble) Description() infer.Description { return e.description }

func (e reshapingEnsemble) Infer(ctx context.Context, given *infer.Request) (infer.Tensors, error) {
	request, err := e.request(given)
	if err != nil {
		return nil, err
	}
	defer request.Inputs.Release()
	outputs, err := e.Scheduler.Infer(ctx, request)
	if err != nil {
		return nil, err
	}
	return e.result(outputs)
}
