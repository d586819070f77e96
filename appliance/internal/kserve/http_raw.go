package kserve

import (
	"encoding/binary"
	"slices"

	"gantry/pipeline/infer"
	"gantry/pipeline/tensor"
)

// readRaw takes the whole body as the model's one input.
func (c *httpCall) readRaw() error {
	infos := c.model.Description().Inputs
	if len(infos) != 1 {
		return invalid("a raw request (%s: 0) needs a model with one input, but '%s' takes %s", headerLength, c.model.Name(), names(infos))
	}
	info, lead := infos[0], 0
	if info.Type == tensor.Bytes {
		lead = lengthPrefix
	}
	buffer, err := c.body.rest(lead)
	if err != nil {
		return err
	}
	data := buffer.Bytes()
	if info.Type == tensor.Bytes {
		binary.LittleEndian.PutUint32(data, uint32(len(data)-lead))
	}
	shape, err := rawShape(info, c.model.MaxBatchSize() > 0, len(data))
	if err != nil {
		return err
	}
	in, err := c.declare(info.Name, info.Type.String(), shape, nil)
	if err != nil {
		return err
	}
	c.allBinary = true
	return c.fillBuffer(in, buffer)
}

// rawShape makes the batch 1, and works a free size out from the length of the body.
func rawShape(info infer.TensorInfo, batched bool, length int) ([]int64, error) {
	shape := slices.Clone(info.Shape)
	if batched {
		shape[0] = 1
	}
	if info.Type == tensor.Bytes && slices.ContainsFunc(shape, func(size int64) bool { return size != 1 }) {
		return nil, invalid("a raw request holds one BYTES element, but input '%s' has shape %v", info.Name, info.Shape)
	}
	free := slices.Index(shape, -1)
	if free < 0 {
		return shape, nil
	}
	shape[free] = 1
	count, err := tensor.Count(shape)
	if err != nil || count == 0 {
		return nil, invalid("a raw request can fill in one free size, but input '%s' has shape %v", info.Name, info.Shape)
	}
	step := count * info.Type.Size()
	if length%step != 0 {
		return nil, invalid("input '%s' is %s %v, so a raw body must be a multiple of %d bytes, but it has %d",
			info.Name, info.Type, info.Shape, step, length)
	}
	shape[free] = int64(length / step)
	return shape, nil
}
