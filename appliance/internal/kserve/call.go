package kserve

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"gantry/appliance/internal/shm"
	"gantry/pipeline/infer"
	"gantry/pipeline/infer/repository"
	"gantry/pipeline/tensor"
)

const (
	maxRank      = 32
	lengthPrefix = 4 // bytes before each element of a BYTES tensor
)

// call is an inference request, built up by either protocol.
type call struct {
	service *service
	// acquired is held until end. model is the version that answers, which may be its canary.
	acquired, model *repository.Model
	named           bool // the client asked for a version
	ticket          *ticket
	request         infer.Request
	forms           map[string]form // by output, for those that are not simply returned
	spans           []*shm.Span
	// emptyFinal asks for a response that only marks the end, where a decoupled model ends without one.
	emptyFinal bool
}

// input is a tensor whose data is still to be read.
type input struct {
	infer.TensorInfo
	count  int
	base64 bool
	shared *shm.Span // unless nil, the request carries no data for it: call fillShared
}

// form is how a client wants an output.
type form struct {
	classes uint64
	shared  *shm.Span
}

// output is a result, in the order in which the response lists it.
type output struct {
	name string
	*tensor.Tensor
	shared bool // already written to shared memory: the response has only its name, type and shape
}

// begin starts a call, which keeps its model loaded until end. The ticket stays the caller's.
func (s *service) begin(name, versionText string, t *ticket) (*call, error) {
	version, err := parseVersion(versionText)
	if err != nil {
		return nil, err
	}
	model, err := s.repo.Acquire(name, version)
	if err != nil {
		return nil, err
	}
	return &call{service: s, acquired: model, model: model, named: version != 0, ticket: t, request: infer.Request{Inputs: infer.Tensors{}}}, nil
}

func (c *call) end() {
	for _, t := range c.request.Inputs {
		if t != nil { // or it was declared and never filled
			t.Release()
		}
	}
	for _, span := range c.spans {
		span.Release()
	}
	c.acquired.Release()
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
	if in.shared, err = c.span(values); err != nil {
		return input{}, fmt.Errorf("input '%s': %w", name, err)
	}
	c.request.Inputs[name] = nil
	return in, nil
}

// fill gives a declared input its data, in the binary layout.
func (c *call) fill(in input, data []byte) error { return c.fillBuffer(in, tensor.Wrap(data)) }

// fillBuffer is fill for memory that may be pooled. It borrows the buffer.
func (c *call) fillBuffer(in input, buffer *tensor.Buffer) error {
	t, err := tensor.View(buffer, in.Type, in.Shape...)
	if err != nil {
		return invalid("input '%s': %w", in.Name, err)
	}
	if !in.base64 {
		c.request.Inputs[in.Name] = t
		return nil
	}
	defer t.Release()
	if err := c.ticket.reserve(int64(t.Size() + in.count*costOfSlice)); err != nil {
		return err
	}
	decoded := make([]byte, 0, t.Size())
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
	infos := c.model.Description().Outputs
	index := slices.IndexFunc(infos, func(info infer.TensorInfo) bool { return info.Name == name })
	if index < 0 {
		return invalid("unexpected inference output '%s' for model '%s', which gives %s", name, c.model.Name(), names(infos))
	}
	if slices.Contains(c.request.Outputs, name) {
		return invalid("output '%s' already exists in request", name)
	}
	f, err := c.formOf(infos[index], values)
	if err != nil {
		return fmt.Errorf("output '%s': %w", name, err)
	}
	if f != (form{}) {
		if c.forms == nil {
			c.forms = map[string]form{}
		}
		c.forms[name] = f
	}
	c.request.Outputs = append(c.request.Outputs, name)
	return nil
}

func (c *call) formOf(info infer.TensorInfo, values parameters) (f form, err error) {
	if f.classes, err = unsignedParameter(values, "classification"); err != nil {
		return form{}, err
	}
	switch {
	case f.classes > 0 && values[regionParameter] != nil:
		return form{}, invalid("classification cannot be combined with shared memory")
	case f.classes > 0 && rankers[info.Type] == nil:
		return form{}, noRanker(info.Type)
	}
	f.shared, err = c.span(values)
	return f, err
}

// run lends the model's outputs to respond.
func (c *call) run(ctx context.Context, respond func([]output) error) error {
	if err := c.accept(); err != nil {
		return err
	}
	results, err := c.infer(ctx)
	if err != nil {
		return err
	}
	return c.present(results, respond)
}

// accept refuses new work once the server is draining. The rest of an open sequence is not new.
func (c *call) accept() error {
	if c.service.draining() && (!inSequence(&c.request) || c.request.Sequence.Start || c.service.repo.OpenSequences() == 0) {
		return errDraining
	}
	return nil
}

// present takes a response over, and lends it to respond in the forms that were asked for.
func (c *call) present(results infer.Tensors, respond func([]output) error) error {
	defer results.Release()
	outputs := make([]output, 0, len(results))
	for _, name := range c.request.Outputs {
		outputs = append(outputs, output{name: name, Tensor: results[name]})
	}
	if len(outputs) == 0 {
		for _, info := range c.model.Description().Outputs {
			outputs = append(outputs, output{name: info.Name, Tensor: results[info.Name]})
		}
	}
	// A model may leave outputs out, and an ensemble has none from a step that optional inputs left out.
	outputs = slices.DeleteFunc(outputs, func(out output) bool { return out.Tensor == nil })
	size := 0
	for _, out := range outputs {
		size += out.Size()
	}
	if err := c.ticket.reserveResponse(int64(size)); err != nil {
		return err
	}
	for i := range outputs {
		if err := c.finish(&outputs[i]); err != nil {
			return fmt.Errorf("output '%s': %w", outputs[i].name, err)
		}
	}
	return respond(outputs)
}

// finish puts an output in the form that was asked for.
func (c *call) finish(out *output) error {
	err := out.Fetch()
	switch f := c.forms[out.name]; {
	case err != nil:
	case f.classes > 0:
		out.Tensor, err = c.topClasses(*out, f.classes)
	case f.shared != nil:
		out.shared, err = true, f.shared.Write(out.Bytes())
	}
	return err
}

func names(infos []infer.TensorInfo) string {
	quoted := make([]string, len(infos))
	for i, info := range infos {
		quoted[i] = fmt.Sprintf("'%s'", info.Name)
	}
	return strings.Join(quoted, ", ")
}
