package infer

import (
	"bytes"
	"fmt"
	"slices"

	"gantry/pipeline/tensor"
)

// stateTensor is a State that fits the model.
type stateTensor struct {
	input   string
	output  TensorInfo // of one row
	initial *tensor.Tensor
}

// state is what a sequence carries, by stateTensor. It is on the Go heap, so it pins no pooled buffer of a whole batch,
// and needs no release.
type state []*tensor.Tensor

func (s state) size() (total int64) {
	for _, t := range s {
		total += int64(t.Size())
	}
	return total
}

func newStateTensors(config *SequenceConfig, own Description) ([]stateTensor, error) {
	var states []stateTensor
	room := config.MaxStateBytes
	for _, s := range config.States {
		shape := config.oneRow(s.Shape)
		if err := s.fits("input_name", s.Input, shape, own.Inputs); err != nil {
			return nil, err
		}
		if err := s.fits("output_name", s.Output, shape, own.Outputs); err != nil {
			return nil, err
		}
		initial, err := s.initial(config, room)
		if err != nil {
			return nil, fmt.Errorf("initial_state of '%s': %w", s.Input, err)
		}
		room -= int64(initial.Size())
		states = append(states, stateTensor{s.Input, TensorInfo{Name: s.Output, Type: s.Type, Shape: shape}, initial})
	}
	return states, nil
}

func (s *State) fits(field, name string, shape []int64, own []TensorInfo) error {
	info, found := findTensor(own, name)
	if !found {
		return fmt.Errorf("state %s '%s' is not one of the model's, which are %s", field, name, formatNames(own))
	}
	if info.Type != s.Type || !shapesAgree(info.Shape, shape) {
		return fmt.Errorf("state %s '%s' is %s %s, but the model has %s %s",
			field, name, s.Type, formatShape(shape), info.Type, formatShape(info.Shape))
	}
	return nil
}

func (s *State) initial(config *SequenceConfig, room int64) (*tensor.Tensor, error) {
	shape := s.InitialShape
	if shape == nil {
		shape = slices.Clone(s.Shape)
		for i, size := range shape {
			if size == -1 {
				shape[i] = 1
			}
		}
	}
	if !shapesAgree(s.Shape, shape) {
		return nil, fmt.Errorf("dims %s do not fit the state's %s", formatShape(shape), formatShape(s.Shape))
	}
	size, err := zerosSize(s.Type, shape)
	if err != nil {
		return nil, err
	}
	if int64(max(size, len(s.InitialData))) > room {
		return nil, fmt.Errorf("%s %s passes the limit of %d bytes for a model's state", s.Type, formatShape(shape), config.MaxStateBytes)
	}
	if s.InitialData == nil {
		return zeros(s.Type, config.oneRow(shape))
	}
	return heapTensor(bytes.Clone(s.InitialData), s.Type, config.oneRow(shape))
}

// heapTensor takes the data over.
func heapTensor(data []byte, t tensor.DataType, shape []int64) (*tensor.Tensor, error) {
	buffer := tensor.Wrap(data)
	defer buffer.Release()
	return tensor.View(buffer, t, shape...)
}

// heapCopy returns a copy that holds nothing but its own bytes.
func heapCopy(t *tensor.Tensor) (*tensor.Tensor, error) {
	if err := t.Fetch(); err != nil {
		return nil, err
	}
	return heapTensor(bytes.Clone(t.Bytes()), t.Type, slices.Clone(t.Shape))
}

// zeros of type Bytes are empty strings.
func zeros(t tensor.DataType, shape []int64) (*tensor.Tensor, error) {
	size, err := zerosSize(t, shape)
	if err != nil {
		return nil, err
	}
	return heapTensor(make([]byte, size), t, shape)
}

func zerosSize(t tensor.DataType, shape []int64) (int, error) {
	const emptyString = 4 // its length prefix
	count, err := tensor.Count(shape)
	if t == tensor.Bytes {
		return count * emptyString, err
	}
	return count * t.Size(), err
}
