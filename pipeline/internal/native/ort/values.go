package ort

import (
	"fmt"
	"slices"
	"unsafe"

	onnxruntime "github.com/yalue/onnxruntime_go"

	"gantry/pipeline/tensor"
)

// elementType ties one of our data types to the binding's generic types.
type elementType struct {
	code onnxruntime.TensorElementDataType
	// scalar makes a value with no axes from its bytes. It and bytes are nil for the 16-bit floats, which Go lacks.
	scalar func(data []byte) (onnxruntime.Value, error)
	// bytes is the Go memory that holds an output.
	bytes func(onnxruntime.Value) []byte
}

func elementTypes() map[tensor.DataType]elementType {
	return map[tensor.DataType]elementType{
		tensor.Bool:   typeOf[bool](),
		tensor.Uint8:  typeOf[uint8](),
		tensor.Uint16: typeOf[uint16](),
		tensor.Uint32: typeOf[uint32](),
		tensor.Uint64: typeOf[uint64](),
		tensor.Int8:   typeOf[int8](),
		tensor.Int16:  typeOf[int16](),
		tensor.Int32:  typeOf[int32](),
		tensor.Int64:  typeOf[int64](),
		tensor.FP32:   typeOf[float32](),
		tensor.FP64:   typeOf[float64](),
		tensor.FP16:   {code: onnxruntime.TensorElementDataTypeFloat16},
		tensor.BF16:   {code: onnxruntime.TensorElementDataTypeBFloat16},
	}
}

func typeOf[T onnxruntime.TensorData]() elementType {
	return elementType{
		code: onnxruntime.TensorElementDataType(onnxruntime.GetTensorElementDataType[T]()),
		scalar: func(data []byte) (onnxruntime.Value, error) {
			value := make([]T, 1)
			copy(asBytes(value), data)
			return onnxruntime.NewScalar(value[0])
		},
		bytes: func(value onnxruntime.Value) []byte {
			switch v := value.(type) {
			case *onnxruntime.Scalar[T]:
				return asBytes([]T{v.GetData()})
			case *onnxruntime.Tensor[T]:
				return asBytes(v.GetData())
			}
			return nil
		},
	}
}

func asBytes[T any](values []T) []byte {
	var zero T
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*int(unsafe.Sizeof(zero)))
}

// view lends a tensor's memory to ONNX Runtime.
func (e elementType) view(t *tensor.Tensor) (onnxruntime.Value, error) {
	shape, data := t.Shape, t.Bytes()
	if len(shape) == 0 {
		return e.scalar(data)
	}
	size := t.Type.Size()
	switch {
	case len(data) == 0:
		data = make([]byte, size) // the binding needs an address
	case uintptr(unsafe.Pointer(&data[0]))%uintptr(size) != 0: // as in the middle of a request's body
		aligned := asBytes(make([]uint64, (len(data)+7)/8))
		data = aligned[:copy(aligned, data)]
	}
	return onnxruntime.NewCustomDataTensor(shape, data, e.code)
}

// describe converts the binding's account of a model's inputs or outputs.
func describe(role string, infos []onnxruntime.InputOutputInfo) ([]Info, error) {
	if len(infos) == 0 {
		return nil, fmt.Errorf("the graph has no %s", role)
	}
	described := make([]Info, len(infos))
	for i, info := range infos {
		if info.OrtValueType != onnxruntime.ONNXTypeTensor {
			return nil, fmt.Errorf("%s %s is %s; export the model with tensors only", role, info.Name, info.OrtValueType)
		}
		described[i] = Info{Name: info.Name, Shape: slices.Clone(info.Dimensions)}
		for dataType, element := range elementTypes() {
			if element.code == info.DataType {
				described[i].Type = dataType
			}
		}
		if described[i].Type == 0 {
			return nil, fmt.Errorf("%s %s holds %s; export the model with integers, floats or booleans only", role, info.Name, info.DataType)
		}
	}
	return described, nil
}
