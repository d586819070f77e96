package kserve

import (
	"math"

	"gantry/appliance/internal/rawtensor"
	"gantry/internal/tritonpb"
	"gantry/pipeline/tensor"
)

// typedData turns the field of contents that belongs to the input's type into the binary layout.
func typedData(contents *tritonpb.InferTensorContents, in input, t *ticket) ([]byte, error) {
	spare := 64 - 8*in.Type.Size()
	signed := func(v int64) (uint64, bool) { return uint64(v), v<<spare>>spare == v }
	unsigned := func(v uint64) (uint64, bool) { return v, v<<spare>>spare == v }
	switch in.Type {
	case tensor.Bool:
		return pack(in, t, "bool_contents", contents.GetBoolContents(), boolBits)
	case tensor.Int8, tensor.Int16, tensor.Int32:
		return pack(in, t, "int_contents", contents.GetIntContents(), func(v int32) (uint64, bool) { return signed(int64(v)) })
	case tensor.Int64:
		return pack(in, t, "int64_contents", contents.GetInt64Contents(), signed)
	case tensor.Uint8, tensor.Uint16, tensor.Uint32:
		return pack(in, t, "uint_contents", contents.GetUintContents(), func(v uint32) (uint64, bool) { return unsigned(uint64(v)) })
	case tensor.Uint64:
		return pack(in, t, "uint64_contents", contents.GetUint64Contents(), unsigned)
	case tensor.FP32:
		return pack(in, t, "fp32_contents", contents.GetFp32Contents(), func(v float32) (uint64, bool) { return uint64(math.Float32bits(v)), true })
	case tensor.FP64:
		return pack(in, t, "fp64_contents", contents.GetFp64Contents(), func(v float64) (uint64, bool) { return math.Float64bits(v), true })
	case tensor.Bytes:
		return packElements(in, t, contents.GetBytesContents())
	default:
		return nil, invalid("input '%s' is %s, which has no typed contents; send it in raw_input_contents", in.Name, in.Type)
	}
}

func boolBits(v bool) (uint64, bool) {
	if v {
		return 1, true
	}
	return 0, true
}

func pack[T any](in input, t *ticket, field string, values []T, bitsOf func(T) (bits uint64, fits bool)) ([]byte, error) {
	data, err := makeRoom(in, t, field, len(values), len(values)*in.Type.Size())
	if err != nil {
		return nil, err
	}
	for i, value := range values {
		bits, fits := bitsOf(value)
		if !fits {
			return nil, invalid("element %d of input '%s' is %v, which %s cannot hold", i, in.Name, value, in.Type)
		}
		data = rawtensor.AppendBits(data, bits, in.Type.Size())
	}
	return data, nil
}

func packElements(in input, t *ticket, elements [][]byte) ([]byte, error) {
	size := 0
	for _, element := range elements {
		size += lengthPrefix + len(element)
	}
	data, err := makeRoom(in, t, "bytes_contents", len(elements), size)
	if err != nil {
		return nil, err
	}
	for _, element := range elements {
		data = rawtensor.AppendElement(data, element)
	}
	return data, nil
}

func makeRoom(in input, t *ticket, field string, count, size int) ([]byte, error) {
	if count != in.count {
		return nil, invalid("input '%s' is %s %v, so %s needs %d elements, but it has %d", in.Name, in.Type, in.Shape, field, in.count, count)
	}
	if err := t.reserve(int64(size)); err != nil {
		return nil, err
	}
	return make([]byte, 0, size), nil
}
