package kserve

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"gantry/pipeline/infer"
	"gantry/pipeline/infer/repository"
	"gantry/pipeline/tensor"
)

const (
	maxRank      = 32
	lengthPrefix = 4 // bytes before each element of a BYTES tensor
)

// parameters hold a string, bool, int64, uint64 or float64 each.
type parameters = map[string]any

// call is an inference request, built up by either protocol. Its inputs are Go memory, which needs no releasing.
type call struct {
	model   *repository.Model
	ticket  *ticket
	turns   *turns
	request infer.Request
}

// input is a tensor whose data is still to be read.
type input struct {
	infer.TensorInfo
	count  int
	base64 bool
}

// output is a result, in the order in which the response lists it.
type output struct {
	name string
	*tensor.Tensor
}

func (s *service) newCall(model *repository.Model, t *ticket) *call {
	return &call{model: model, ticket: t, turns: &s.turns, request: infer.Request{Inputs: infer.Tensors{}}}
}

func (c *call) setParameters(values parameters) error {
	for name := range values {
		if strings.HasPrefix(name, "triton_") {
			return invalid("parameter '%s' starts with triton_, which is reserved", name)
		}
	}
	c.request.Parameters = values
	return nil
}

// declare checks what a request says of an input. An ensemble would also take its inner tensors, which are no part of
// the protocol: only the config's inputs get through.
func (c *call) declare(name, datatype string, shape []int64, values parameters) (input, error) {
	infos := c.model.Description().Inputs
	if !slices.ContainsFunc(infos, func(info infer.TensorInfo) bool { return info.Name == name }) {
		return input{}, invalid("unexpected inference input '%s' for model '%s', which takes %s", name, c.model.Name(), names(infos))
	}
	if _, repeated := c.request.Inputs[name]; repeated {
		return input{}, invalid("input '%s' already exists in request", name)
	}
	if values["shared_memory_region"] != nil {
		return input{}, unsupported("input '%s': shared memory is not supported; send the tensor in the request", name)
	}
	in := input{TensorInfo: infer.TensorInfo{Name: name, Shape: shape}, base64: values["content_type"] == "base64"}
	var err error
	if in.Type, err = tensor.ParseDataType(datatype); err != nil {
		return input{}, invalid("input '%s': %w; use BOOL, UINT8 to UINT64, INT8 to INT64, FP16, BF16, FP32, FP64 or BYTES", name, err)
	}
	if in.base64 && in.Type != tensor.Bytes {
		return input{}, invalid("input '%s' is %s, but content_type base64 is only for BYTES", name, in.Type)
	}
	if len(shape) > maxRank {
		return input{}, invalid("input '%s' has %d axes, and the limit is %d", name, len(shape), maxRank)
	}
	if in.count, err = tensor.Count(shape); err != nil {
		return input{}, invalid("input '%s': %w", name, err)
	}
	c.request.Inputs[name] = nil
	return in, nil
}

// fill gives a declared input its data, in the binary layout.
func (c *call) fill(in input, data []byte) error {
	t, err := tensor.View(tensor.Wrap(data), in.Type, in.Shape...)
	if err != nil {
		return invalid("input '%s': %w", in.Name, err)
	}
	if !in.base64 {
		c.request.Inputs[in.Name] = t
		return nil
	}
	const sliceHeader = 24
	if err := c.ticket.reserve(int64(len(data) + in.count*sliceHeader)); err != nil {
		return err
	}
	decoded := make([]byte, 0, len(data))
	for i, element := range t.Elements() {
		start := len(decoded)
		unpadded := bytes.TrimRight(element, "= \t\r\n")
		if decoded, err = base64.RawStdEncoding.AppendDecode(decoded[:start+lengthPrefix], unpadded); err != nil {
			return invalid("input '%s' has content_type base64, but element %d is not bare, standard base64: %w", in.Name, i, err)
		}
		binary.LittleEndian.PutUint32(decoded[start:], uint32(len(decoded)-start-lengthPrefix))
	}
	in.base64 = false
	return c.fill(in, decoded)
}

// want adds an output to those that the response lists.
func (c *call) want(name string, values parameters) error {
	switch classes := values["classification"]; {
	case slices.Contains(c.request.Outputs, name):
		return invalid("output '%s' already exists in request", name)
	case len(c.request.Outputs) >= len(c.model.Description().Outputs):
		return invalid("the request names more outputs than model '%s' has: %s", c.model.Name(), names(c.model.Description().Outputs))
	case classes != nil && classes != int64(0):
		return unsupported("output '%s': classification is not supported; ask for the scores themselves", name)
	case values["shared_memory_region"] != nil:
		return unsupported("output '%s': shared memory is not supported; read the tensor from the response", name)
	}
	c.request.Outputs = append(c.request.Outputs, name)
	return nil
}

// run lends the model's outputs to respond.
func (c *call) run(ctx context.Context, respond func([]output) error) error {
	results, err := c.infer(ctx)
	if err != nil {
		return err
	}
	defer results.Release()
	size := 0
	for _, result := range results {
		size += result.Size()
	}
	if err := c.ticket.reserveResponse(int64(size)); err != nil {
		return err
	}
	for _, result := range results {
		if err := result.Fetch(); err != nil {
			return err
		}
	}
	outputs := make([]output, 0, len(results))
	for _, name := range c.request.Outputs {
		outputs = append(outputs, output{name, results[name]})
	}
	if len(outputs) == 0 {
		for _, info := range c.model.Description().Outputs {
			outputs = append(outputs, output{info.Name, results[info.Name]})
		}
	}
	return respond(outputs)
}

func (c *call) infer(ctx context.Context) (infer.Tensors, error) {
	done, err := c.turns.take(ctx, c.model)
	if err != nil {
		return nil, err
	}
	defer done()
	return c.model.Infer(ctx, &c.request)
}

func names(infos []infer.TensorInfo) string {
	quoted := make([]string, len(infos))
	for i, info := range infos {
		quoted[i] = fmt.Sprintf("'%s'", info.Name)
	}
	return strings.Join(quoted, ", ")
}

func appendElement(data, element []byte) []byte {
	return append(binary.LittleEndian.AppendUint32(data, uint32(len(element))), element...)
}

// appendBits appends the low size bytes of bits.
func appendBits(data []byte, bits uint64, size int) []byte {
	for i := range size {
		data = append(data, byte(bits>>(8*i)))
	}
	return data
}
