package onnx

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"gantry/pipeline/infer"
	"gantry/pipeline/internal/native/ort"
	"gantry/pipeline/internal/rows"
	"gantry/pipeline/tensor"
)

// executor takes any number of calls at once.
type executor struct {
	*rows.Runner
	sessions []*ort.Session
	// idle is nil for a single session, which all calls share.
	idle        chan *ort.Session
	description infer.Description
	// perItem is the outputs that must have a row for each item of a request.
	perItem []infer.TensorInfo
}

// newExecutor completes the description. In it a nil shape is one of unknown rank.
func newExecutor(sessions []*ort.Session, description infer.Description, spec infer.Spec, file *modelFile) *executor {
	e := &executor{sessions: sessions, description: description}
	if len(sessions) > 1 {
		e.idle = make(chan *ort.Session, len(sessions))
		for _, session := range sessions {
			e.idle <- session
		}
	}
	e.description.Inputs, e.description.Outputs = describe(sessions[0].Inputs), describe(sessions[0].Outputs)
	batched := spec.MaxBatchSize > 0
	if batched {
		if e.perItem = spec.Outputs; len(e.perItem) == 0 {
			e.perItem = e.description.Outputs
		}
	}
	if e.Runner = rows.NewRunner(e.description, sessions[0].Pool, batched && file.keepsRows(sessions[0]), e.run); !e.Joins() {
		e.description.UsefulBatchSize = 1
	}
	return e
}

func describe(infos []ort.Info) []infer.TensorInfo {
	described := make([]infer.TensorInfo, len(infos))
	for i, info := range infos {
		described[i] = infer.TensorInfo{Name: info.Name, Type: info.Type, Shape: info.Shape, Optional: info.HasDefault}
	}
	return described
}

func (e *executor) Describe() infer.Description { return e.description }

func (e *executor) Execute(batch []*infer.Request) []infer.Result {
	results := e.Runner.Execute(batch)
	for i, request := range batch {
		if err := e.checkRows(request, results[i].Outputs); err != nil {
			results[i].Outputs.Release()
			results[i] = infer.Result{Err: err}
		}
	}
	return results
}

// checkRows blames the config, and so the server, for an output that it wrongly says is batched.
func (e *executor) checkRows(request *infer.Request, outputs infer.Tensors) error {
	for _, info := range e.perItem {
		if output := outputs[info.Name]; output != nil && (len(output.Shape) == 0 || output.Shape[0] != e.Rows(request)) {
			return fmt.Errorf("output %s has shape %v for a batch of %d, so its first axis is not the batch; "+
				"give the model a config that lists its inputs and outputs, with max_batch_size 0", info.Name, output.Shape, e.Rows(request))
		}
	}
	return nil
}

func (e *executor) Close() error { return closeAll(e.sessions) }

func closeAll(sessions []*ort.Session) (err error) {
	for _, session := range sessions {
		err = errors.Join(err, session.Close())
	}
	return err
}

func (e *executor) run(inputs []*tensor.Tensor) ([]*tensor.Tensor, error) {
	session := e.sessions[0]
	if e.idle != nil {
		session = <-e.idle
		defer func() { e.idle <- session }()
	}
	outputs, err := session.Run(inputs)
	if err != nil {
		return nil, e.runError(err, inputs)
	}
	return outputs, nil
}

// runError sorts failures by their text, as ONNX Runtime gives most of them one code. A graph that has loaded fails
// for want of memory, with its GPU, or over sizes and values that its signature could not rule out.
func (e *executor) runError(err error, inputs []*tensor.Tensor) error {
	var shapes []string
	for i, input := range inputs {
		if input != nil {
			shapes = append(shapes, fmt.Sprint(e.description.Inputs[i].Name, " ", input.Shape))
		}
	}
	given := strings.Join(shapes, ", ")
	says := func(phrases ...string) bool {
		return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(err.Error(), phrase) })
	}
	switch onGPU := e.description.Engine != "cpu"; {
	case says("Failed to allocate", "bad_alloc") || onGPU && says("out of memory", "ALLOC_FAILED", "Available memory of"):
		return infer.Errorf(infer.ErrUnavailable, "out of memory for %s; send a smaller input: %w", given, err)
	case onGPU && says("illegal memory access", "unspecified launch failure"):
		return infer.Errorf(infer.ErrDeviceLost, "the GPU failed on %s: %w", given, err)
	case onGPU && says("CUDA failure", "CUDNN failure", "CUBLAS failure", "TensorRT EP"):
		return fmt.Errorf("the GPU failed on %s: %w", given, err)
	}
	return infer.Errorf(infer.ErrInvalid, "the model cannot run on %s; check their sizes and values: %w", given, err)
}
