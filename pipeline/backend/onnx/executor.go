package onnx

import (
	"fmt"
	"slices"
	"strings"

	"gantry/pipeline/infer"
	"gantry/pipeline/internal/native/ort"
	"gantry/pipeline/tensor"
)

const (
	// One picture already keeps every core busy, so a large batch of them would only delay its first members.
	usefulPictures = 2
	usefulItems    = 8
	// On many cores, a second run fills the gaps that the first leaves in its serial parts.
	threadsPerInstance = 8
)

type executor struct {
	session     *ort.Session
	pool        *tensor.Pool
	description infer.Description
	// joins is whether requests can be joined along the first axis.
	joins bool
}

func newExecutor(session *ort.Session, pool *tensor.Pool, batched bool, threads int) *executor {
	e := &executor{session: session, pool: pool, joins: batched}
	e.description = infer.Description{
		Instances: 1 + threads/threadsPerInstance, UsefulBatchSize: usefulItems, Engine: "cpu", Precision: "fp32",
	}
	for _, input := range session.Inputs {
		e.description.Inputs = append(e.description.Inputs, infer.TensorInfo(input))
		if len(input.Shape) >= 4 {
			e.description.UsefulBatchSize = usefulPictures
		}
	}
	for _, output := range session.Outputs {
		e.description.Outputs = append(e.description.Outputs, infer.TensorInfo(output))
	}
	for _, info := range slices.Concat(session.Inputs, session.Outputs) {
		e.joins = e.joins && len(info.Shape) > 0 && info.Shape[0] == -1
	}
	if !e.joins {
		e.description.UsefulBatchSize = 1
	}
	return e
}

func (e *executor) Describe() infer.Description { return e.description }

func (e *executor) Close() error { return e.session.Close() }

func (e *executor) Execute(batch []*infer.Request) []infer.Result {
	if len(batch) > 1 && e.joins {
		// A failure may be one request's doing, such as an index out of range. Running each alone spares the others.
		if results, err := e.runJoined(batch); err == nil {
			return results
		}
	}
	results := make([]infer.Result, len(batch))
	for i, request := range batch {
		results[i].Outputs, results[i].Err = e.run(request.Inputs)
	}
	return results
}

func (e *executor) run(inputs infer.Tensors) (infer.Tensors, error) {
	ordered := make([]*tensor.Tensor, len(e.session.Inputs))
	for i, info := range e.session.Inputs {
		ordered[i] = inputs[info.Name]
	}
	results, err := e.session.Run(ordered)
	if err != nil {
		return nil, e.runError(err, ordered)
	}
	outputs := make(infer.Tensors, len(results))
	for i, result := range results {
		outputs[e.session.Outputs[i].Name] = result
	}
	return outputs, nil
}

// runError sorts failures by their text, as the binding drops ONNX Runtime's status code. A graph that has loaded
// fails for want of memory, or over sizes and values that its signature could not rule out.
func (e *executor) runError(err error, inputs []*tensor.Tensor) error {
	shapes := make([]string, len(inputs))
	for i, input := range inputs {
		shapes[i] = fmt.Sprint(e.session.Inputs[i].Name, " ", input.Shape)
	}
	given := strings.Join(shapes, ", ")
	if text := err.Error(); strings.Contains(text, "Failed to allocate") || strings.Contains(text, "bad_alloc") {
		return infer.Errorf(infer.ErrUnavailable, "out of memory for %s; send a smaller input: %w", given, err)
	}
	return infer.Errorf(infer.ErrInvalid, "the model cannot run on %s; check their sizes and values: %w", given, err)
}

func (e *executor) runJoined(batch []*infer.Request) ([]infer.Result, error) {
	inputs := infer.Tensors{}
	defer inputs.Release()
	for _, info := range e.session.Inputs {
		joined, err := e.join(batch, info.Name)
		if err != nil {
			return nil, err
		}
		inputs[info.Name] = joined
	}
	outputs, err := e.run(inputs)
	if err != nil {
		return nil, err
	}
	defer outputs.Release()
	return split(outputs, batch, e.session.Inputs[0].Name)
}

func (e *executor) join(batch []*infer.Request, name string) (*tensor.Tensor, error) {
	first := batch[0].Inputs[name]
	shape := slices.Clone(first.Shape)
	for _, request := range batch[1:] {
		shape[0] += request.Inputs[name].Shape[0]
	}
	joined, err := tensor.New(e.pool, first.Type, shape...)
	if err != nil {
		return nil, err
	}
	rest := joined.Bytes()
	for _, request := range batch {
		rest = rest[copy(rest, request.Inputs[name].Bytes()):]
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
