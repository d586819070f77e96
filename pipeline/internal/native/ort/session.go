package ort

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	onnxruntime "github.com/yalue/onnxruntime_go"

	"gantry/pipeline/tensor"
)

// Info describes an input or output. A free size is -1.
type Info struct {
	Name  string
	Type  tensor.DataType
	Shape []int64
}

// Session is a loaded model. Run may be called from several goroutines, which share its threads.
type Session struct {
	Inputs, Outputs []Info
	// Pool, if set before the first Run, holds the outputs whose shapes are known from earlier runs.
	Pool *tensor.Pool

	session *onnxruntime.DynamicAdvancedSession
	types   map[tensor.DataType]elementType
	// sealed is for a graph that cannot be given the Cast that widens a 16-bit output.
	sealed bool
	shapes shapeMemory
}

// NewSession loads a model that will compute on the given number of threads. Open must have succeeded.
func NewSession(path string, threads int) (*Session, error) {
	s := &Session{types: elementTypes()}
	if err := s.readSignature(path); err != nil {
		return nil, err
	}
	options, err := onnxruntime.NewSessionOptions()
	if err != nil {
		return nil, err
	}
	defer options.Destroy() //nolint:errcheck // fails only if destroyed twice
	if err := errors.Join(
		options.SetIntraOpNumThreads(threads),
		options.SetLogSeverityLevel(onnxruntime.LoggingLevelFatal),
		// Spinning between layers saves a tenth of the time. Between runs it would take cores from the decoders.
		options.AddSessionConfigEntry("session.force_spinning_stop", "1"),
	); err != nil {
		return nil, err
	}
	if err := s.open(path, options); err != nil {
		return nil, innermost(err)
	}
	return s, nil
}

// readSignature loads the model once without optimising it, since the binding wants the names before it makes a session.
func (s *Session) readSignature(path string) error {
	options, err := onnxruntime.NewSessionOptions()
	if err != nil {
		return err
	}
	defer options.Destroy() //nolint:errcheck // fails only if destroyed twice
	if err := errors.Join(
		options.SetIntraOpNumThreads(1),
		options.SetLogSeverityLevel(onnxruntime.LoggingLevelFatal),
		options.SetGraphOptimizationLevel(onnxruntime.GraphOptimizationLevelDisableAll),
		options.AddSessionConfigEntry("session.disable_prepacking", "1"),
	); err != nil {
		return err
	}
	inputs, outputs, err := onnxruntime.GetInputOutputInfoWithOptions(path, options)
	if err != nil {
		return fmt.Errorf("ONNX Runtime cannot load it (%w); copy or export the model again", innermost(err))
	}
	if s.Inputs, err = describe("input", inputs); err != nil {
		return err
	}
	for _, input := range s.Inputs {
		if len(input.Shape) == 0 && isHalf(input.Type) { // the binding cannot make one
			return fmt.Errorf("input %s is %s with no axes; export the model with it as FP32 or of shape [1]", input.Name, input.Type)
		}
	}
	s.Outputs, err = describe("output", outputs)
	return err
}

func (s *Session) open(path string, options *onnxruntime.SessionOptions) (err error) {
	inputs, outputs := names(s.Inputs), names(s.Outputs)
	if !slices.ContainsFunc(s.Outputs, func(output Info) bool { return isHalf(output.Type) }) {
		s.session, err = onnxruntime.NewDynamicAdvancedSession(path, inputs, outputs, options)
		return err
	}
	model, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	for i, output := range s.Outputs {
		if isHalf(output.Type) {
			model, outputs[i] = appendWidening(model, output.Name), widenedName(output.Name)
		}
	}
	if err := options.AddSessionConfigEntry("session.model_external_initializers_file_folder_path", filepath.Dir(path)); err != nil {
		return err
	}
	s.session, err = onnxruntime.NewDynamicAdvancedSessionWithONNXData(model, inputs, outputs, options)
	return err
}

func names(infos []Info) []string {
	list := make([]string, len(infos))
	for i, info := range infos {
		list[i] = info.Name
	}
	return list
}

// Run reads the inputs where they lie. Both lists are in the order of the Session's, and the caller owns the outputs.
func (s *Session) Run(inputs []*tensor.Tensor) ([]*tensor.Tensor, error) {
	key := shapesOf(inputs)
	pooled := s.pooledOutputs(key)
	if pooled != nil {
		if _, err := s.run(inputs, pooled); err == nil {
			return pooled, nil
		}
		release(pooled)
	}
	outputs, err := s.run(inputs, nil)
	if err == nil {
		s.shapes.note(key, outputs, pooled != nil)
	}
	return outputs, err
}

// run writes into the given outputs, or returns new ones if that is nil.
func (s *Session) run(inputs, into []*tensor.Tensor) ([]*tensor.Tensor, error) {
	values := make([]onnxruntime.Value, len(inputs)+len(s.Outputs))
	defer func() {
		for _, value := range values {
			if value != nil {
				_ = value.Destroy() // never fails for a tensor
			}
		}
	}()
	in, out := values[:len(inputs)], values[len(inputs):]
	for i, input := range inputs {
		value, err := s.types[input.Type].view(input)
		if err != nil {
			return nil, fmt.Errorf("input %s: %w", s.Inputs[i].Name, err)
		}
		in[i] = value
	}
	for i, output := range s.Outputs {
		var value onnxruntime.Value
		var err error
		if into != nil {
			value, err = s.types[output.Type].view(into[i])
		} else {
			value, err = s.allocate(output, inputs)
		}
		if err != nil {
			return nil, fmt.Errorf("output %s: %w", output.Name, err)
		}
		out[i] = value
	}
	if err := s.session.Run(in, out); err != nil {
		return nil, innermost(err)
	}
	if into != nil {
		return into, nil
	}
	return s.adopt(out)
}

// allocate makes the outputs that the binding cannot make itself, and returns nil for the others.
func (s *Session) allocate(output Info, inputs []*tensor.Tensor) (onnxruntime.Value, error) {
	switch {
	case s.sealed && isHalf(output.Type):
		shape := slices.Clone(output.Shape)
		if shape[0] == -1 && len(inputs[0].Shape) > 0 {
			shape[0] = inputs[0].Shape[0]
		}
		count, err := tensor.Count(shape)
		if err != nil {
			return nil, err
		}
		return onnxruntime.NewCustomDataTensor(shape, asBytes(make([]uint16, count)), s.types[output.Type].code)
	case len(output.Shape) == 0:
		return s.outputType(output).scalar(nil)
	}
	return nil, nil
}

// outputType is the type in which an output leaves ONNX Runtime.
func (s *Session) outputType(output Info) elementType {
	if isHalf(output.Type) {
		return s.types[tensor.FP32]
	}
	return s.types[output.Type]
}

// adopt wraps the Go memory that the binding has copied the outputs to.
func (s *Session) adopt(values []onnxruntime.Value) ([]*tensor.Tensor, error) {
	outputs := make([]*tensor.Tensor, len(values))
	for i, info := range s.Outputs {
		var data []byte
		if allocated, ok := values[i].(*onnxruntime.CustomDataTensor); ok {
			data = allocated.GetData()
		} else if data = s.outputType(info).bytes(values[i]); isHalf(info.Type) {
			data = narrow(data, info.Type)
		}
		buffer := tensor.Wrap(data)
		output, err := tensor.View(buffer, info.Type, values[i].GetShape()...)
		buffer.Release()
		if err != nil {
			return nil, fmt.Errorf("output %s: %w", info.Name, err)
		}
		outputs[i] = output
	}
	return outputs, nil
}

// Close frees the model. No Run may be in progress.
func (s *Session) Close() error { return s.session.Destroy() }

// innermost is ONNX Runtime's own message, without the binding's prefaces.
func innermost(err error) error {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err
}
