package ort

/*
#include <stdlib.h>
#include "api.h"
*/
import "C"

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"unsafe"

	"gantry/pipeline/tensor"
)

// An output up to this size is copied, which is quicker than keeping ONNX Runtime's memory for it.
const largestCopied = 16 << 10

// elementTypes has ONNX's number for each of our types.
var elementTypes = [...]C.int32_t{
	tensor.FP32: 1, tensor.Uint8: 2, tensor.Int8: 3, tensor.Uint16: 4, tensor.Int16: 5, tensor.Int32: 6, tensor.Int64: 7,
	tensor.Bytes: 8, tensor.Bool: 9, tensor.FP16: 10, tensor.FP64: 11, tensor.Uint32: 12, tensor.Uint64: 13, tensor.BF16: 16,
}

// dataType is 0 for a type that we lack.
func dataType(code C.int32_t) tensor.DataType {
	return tensor.DataType(max(slices.Index(elementTypes[:], code), 0))
}

func goShape(sizes []C.int64_t) []int64 {
	shape := make([]int64, len(sizes))
	for axis, size := range sizes {
		shape[axis] = int64(size)
	}
	return shape
}

// call is the scratch memory of one Run.
type call struct {
	tensors []C.ort_tensor
	pinner  runtime.Pinner
	aligned []*tensor.Buffer
}

// Run reads the inputs where they lie; a nil one takes its default. Both lists are in the order of the Session's,
// and the caller owns the outputs. The whole run is one call into C.
func (s *Session) Run(inputs []*tensor.Tensor) ([]*tensor.Tensor, error) {
	if s.session == nil {
		return nil, errors.New("the model is closed")
	}
	c, _ := s.calls.Get().(*call)
	if c == nil {
		c = new(call)
	}
	defer s.finish(c)
	for i, input := range inputs {
		if input == nil {
			continue
		}
		if err := s.lend(c, s.names[i], input); err != nil {
			return nil, fmt.Errorf("input %s: %w", s.Inputs[i].Name, err)
		}
	}
	given := len(c.tensors)
	for _, name := range s.names[len(s.Inputs):] {
		c.tensors = append(c.tensors, C.ort_tensor{name: name})
	}
	if err := failure(C.ort_run(s.session, s.runOptions, unsafe.SliceData(c.tensors), C.size_t(given), C.size_t(len(s.Outputs)))); err != nil {
		return nil, err
	}
	return s.adoptAll(c.tensors[:given], c.tensors[given:])
}

func (s *Session) finish(c *call) {
	clear(c.tensors)
	c.pinner.Unpin()
	for _, buffer := range c.aligned {
		buffer.Release()
	}
	clear(c.aligned)
	c.tensors, c.aligned = c.tensors[:0], c.aligned[:0]
	s.calls.Put(c)
}

func (s *Session) lend(c *call, name *C.char, input *tensor.Tensor) error {
	if len(input.Shape) > C.ORT_MAX_RANK {
		return fmt.Errorf("it has %d axes, and the limit is %d", len(input.Shape), C.ORT_MAX_RANK)
	}
	data := input.Bytes()
	t := C.ort_tensor{name: name, size: C.size_t(len(data)), _type: elementTypes[input.Type], rank: C.int32_t(len(input.Shape))}
	for axis, size := range input.Shape {
		t.shape[axis] = C.int64_t(size)
	}
	if len(data) > 0 {
		if uintptr(unsafe.Pointer(&data[0]))%uintptr(max(input.Type.Size(), 1)) != 0 { // as in the middle of a request's body
			buffer, err := s.copyOf(data)
			if err != nil {
				return err
			}
			c.aligned, data = append(c.aligned, buffer), buffer.Bytes()
		}
		t.data = unsafe.Pointer(&data[0])
		c.pinner.Pin(t.data)
	}
	c.tensors = append(c.tensors, t)
	return nil
}

// copyOf returns memory that is aligned for every type.
func (s *Session) copyOf(data []byte) (*tensor.Buffer, error) {
	if s.Pool == nil {
		words := make([]uint64, (len(data)+7)/8)
		aligned := unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(words))), len(data))
		copy(aligned, data)
		return tensor.Wrap(aligned), nil
	}
	buffer, err := s.Pool.Get(len(data))
	if err == nil {
		copy(buffer.Bytes(), data)
	}
	return buffer, err
}

// adoptAll goes on after a failure, since each output has memory to give back.
func (s *Session) adoptAll(inputs, results []C.ort_tensor) (outputs []*tensor.Tensor, failed error) {
	outputs = make([]*tensor.Tensor, 0, len(results))
	for i := range results {
		output, err := s.adopt(&results[i], inputs)
		if err != nil {
			failed = fmt.Errorf("output %s: %w", s.Outputs[i].Name, err)
			continue
		}
		outputs = append(outputs, output)
	}
	if failed == nil {
		return outputs, nil
	}
	for _, output := range outputs {
		output.Release()
	}
	return nil, failed
}

func (s *Session) adopt(result *C.ort_tensor, inputs []C.ort_tensor) (*tensor.Tensor, error) {
	t, shape := dataType(result._type), goShape(result.shape[:result.rank])
	count, err := tensor.Count(shape)
	size := count*t.Size() + int(result.size)
	var buffer *tensor.Buffer
	switch data := unsafe.Slice((*byte)(result.data), size); {
	case err != nil:
		release(result.value, result.data)
	case size > largestCopied && s.Pool != nil && !isInput(result.data, inputs):
		value, memory := result.value, result.data
		buffer = s.Pool.Adopt(data, func() { release(value, memory) })
	default:
		buffer, err = s.copyOf(data)
		release(result.value, result.data)
	}
	if err != nil {
		return nil, err
	}
	defer buffer.Release()
	return tensor.View(buffer, t, shape...)
}

func release(value, data unsafe.Pointer) {
	if value != nil {
		C.ort_release_value(value)
	} else {
		C.free(data)
	}
}

// isInput finds an output that is an input's own memory, which is only borrowed. A graph may list a tensor as both.
func isInput(data unsafe.Pointer, inputs []C.ort_tensor) bool {
	for i := range inputs {
		if uintptr(data)-uintptr(inputs[i].data) < uintptr(inputs[i].size) {
			return true
		}
	}
	return false
}
