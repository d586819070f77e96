package steps

import (
	"encoding/binary"

	"gantry/pipeline/infer"
	"gantry/pipeline/tensor"
)

// encodeFields packs a struct's fields into an INT32 tensor. It is too small to be worth pooling.
func encodeFields(fields []*int) (*tensor.Tensor, error) {
	data := make([]byte, 0, 4*len(fields))
	for _, field := range fields {
		data = binary.LittleEndian.AppendUint32(data, uint32(*field))
	}
	buffer := tensor.Wrap(data)
	defer buffer.Release()
	return tensor.View(buffer, tensor.Int32, int64(len(fields)))
}

func decodeFields(inputs infer.Tensors, name string, fields []*int) error {
	t := inputs[name]
	if t == nil || t.Type != tensor.Int32 {
		return infer.Errorf(infer.ErrInvalid, "input %s must be an INT32 tensor", name)
	}
	data := t.Bytes()
	if len(data) != 4*len(fields) {
		return infer.Errorf(infer.ErrInvalid, "input %s has %d values, needs %d", name, len(data)/4, len(fields))
	}
	for i, field := range fields {
		*field = int(int32(binary.LittleEndian.Uint32(data[4*i:])))
	}
	return nil
}
