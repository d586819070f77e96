package onnx

import (
	"fmt"
	"strings"

	"gantry/pipeline/infer"
	"gantry/pipeline/internal/native/ort"
	"gantry/pipeline/internal/rows"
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
	*rows.Runner
	session     *ort.Session
	description infer.Description
}

func newExecutor(session *ort.Session, pool *tensor.Pool, batched bool, threads int) *executor {
	session.Pool = pool
	e := &executor{session: session}
	e.description = infer.Description{
		Instances: 1 + threads/threadsPerInstance, UsefulBatchSize: usefulItems, Engine: "cpu", Precision: "fp32",
	}
	for _, input := range session.Inputs {
		e.description.Inputs = append(e.description.Inputs, infer.TensorInfo{Name: input.Name, Type: input.Type, Shape: input.Shape})
		if len(input.Shape) >= 4 {
			e.description.UsefulBatchSize = usefulPictures
		}
	}
	for _, output := range session.Outputs {
		e.description.Outputs = append(e.description.Outputs, infer.TensorInfo{Name: output.Name, Type: output.Type, Shape: output.Shape})
	}
	if e.Runner = rows.NewRunner(e.description, pool, batched, e.run); !e.Joins() {
		e.description.UsefulBatchSize = 1
	}
	return e
}

func (e *executor) Describe() infer.Description { return e.description }

func (e *executor) Close() error { return e.session.Close() }

func (e *executor) run(inputs []*tensor.Tensor) ([]*tensor.Tensor, error) {
	outputs, err := e.session.Run(inputs)
	if err != nil {
		return nil, e.runError(err, inputs)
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
