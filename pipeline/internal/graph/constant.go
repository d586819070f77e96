package graph

import (
	"encoding/binary"
	"math"

	"github.com/x448/float16"

	"gantry/pipeline/tensor"
)

// Floats returns an FP32 constant. An empty shape makes a scalar.
func Floats(shape []int64, values []float32) *Constant {
	data := make([]byte, 4*len(values))
	for i, value := range values {
		binary.LittleEndian.PutUint32(data[4*i:], math.Float32bits(value))
	}
	return &Constant{Type: tensor.FP32, Shape: shape, Data: data}
}

// Ints returns an INT64 constant. An empty shape makes a scalar.
func Ints(shape []int64, values []int64) *Constant {
	data := make([]byte, 8*len(values))
	for i, value := range values {
		binary.LittleEndian.PutUint64(data[8*i:], uint64(value))
	}
	return &Constant{Type: tensor.Int64, Shape: shape, Data: data}
}

// Float32s returns a copy of the elements, converted from any numeric type. It is nil for a nil or Bytes constant.
func (c *Constant) Float32s() []float32 { return elements[float32](c) }

// Int64s returns a copy of the elements, converted from any numeric type. It is nil for a nil or Bytes constant.
func (c *Constant) Int64s() []int64 { return elements[int64](c) }

func elements[T float32 | int64](c *Constant) []T {
	if c == nil || c.Type.Size() == 0 {
		return nil
	}
	size, read := c.Type.Size(), elementReader[T](c.Type)
	values := make([]T, len(c.Data)/size)
	for i := range values {
		values[i] = read(c.Data[i*size:])
	}
	return values
}

func elementReader[T float32 | int64](t tensor.DataType) func([]byte) T {
	le := binary.LittleEndian
	switch t {
	case tensor.Int8:
		return func(b []byte) T { return T(int8(b[0])) }
	case tensor.Uint16:
		return func(b []byte) T { return T(le.Uint16(b)) }
	case tensor.Int16:
		return func(b []byte) T { return T(int16(le.Uint16(b))) }
	case tensor.Uint32:
		return func(b []byte) T { return T(le.Uint32(b)) }
	case tensor.Int32:
		return func(b []byte) T { return T(int32(le.Uint32(b))) }
	case tensor.Uint64:
		return func(b []byte) T { return T(le.Uint64(b)) }
	case tensor.Int64:
		return func(b []byte) T { return T(int64(le.Uint64(b))) }
	case tensor.FP16:
		return func(b []byte) T { return T(float16.Frombits(le.Uint16(b)).Float32()) }
	case tensor.BF16:
		return func(b []byte) T { return T(math.Float32frombits(uint32(le.Uint16(b)) << 16)) }
	case tensor.FP32:
		return func(b []byte) T { return T(math.Float32frombits(le.Uint32(b))) }
	case tensor.FP64:
		return func(b []byte) T { return T(math.Float64frombits(le.Uint64(b))) }
	default:
		return func(b []byte) T { return T(b[0]) }
	}
}

func isFloat(t tensor.DataType) bool {
	return t == tensor.FP16 || t == tensor.BF16 || t == tensor.FP32 || t == tensor.FP64
}

// elementCount is the product of shape, or -1 if a size is negative or the product could not fit in a model.
func elementCount(shape []int64) int64 {
	const limit = 1 << 40
	count := int64(1)
	for _, size := range shape {
		if size < 0 || size > limit/max(count, 1) {
			return -1
		}
		count *= size
	}
	return count
}

// onnxTypes is indexed by TensorProto.DataType.
var onnxTypes = [...]tensor.DataType{
	1: tensor.FP32, 2: tensor.Uint8, 3: tensor.Int8, 4: tensor.Uint16, 5: tensor.Int16, 6: tensor.Int32, 7: tensor.Int64,
	8: tensor.Bytes, 9: tensor.Bool, 10: tensor.FP16, 11: tensor.FP64, 12: tensor.Uint32, 13: tensor.Uint64, 16: tensor.BF16,
}

// TypeCode is ONNX's number for a type, which Cast takes as its attribute "to".
func TypeCode(t tensor.DataType) int64 {
	for code, candidate := range onnxTypes {
		if candidate == t {
			return int64(code)
		}
	}
	return 0
}

// typeOfCode returns 0 for a type that tensors cannot have.
func typeOfCode(code int64) tensor.DataType {
	if code < 0 || code >= int64(len(onnxTypes)) {
		return 0
	}
	return onnxTypes[code]
}
