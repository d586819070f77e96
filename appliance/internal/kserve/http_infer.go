package kserve

import (
	"errors"
	"fmt"
	"strconv"

	"gantry/pipeline/infer"
	"gantry/pipeline/tensor"
)

const (
	headerLength = "Inference-Header-Content-Length"
	// howToSendFiles is for the many users who first try to put a JPEG in JSON.
	howToSendFiles = `post a picture to /v1/detect, or send a file as the whole body with the header "` + headerLength + `: 0", ` +
		`or in JSON as a base64 string with "parameters":{"content_type":"base64"} on the input`
)

// httpCall is a call, with what HTTP adds to it.
type httpCall struct {
	*call
	body          bodyReader
	allBinary     bool     // for a request that lists no outputs
	binaryOutputs []string // for one that does
	textInput     string   // a BYTES input that came as plain JSON strings
}

// withCall lends run a call of the model that the path names, with the body still to be read.
func (h *httpServer) withCall(x *httpExchange, run func(*httpCall) error) error {
	ticket, err := h.admit(x)
	if err != nil {
		return err
	}
	defer ticket.release()
	begun, err := h.begin(x.r.PathValue("name"), x.r.PathValue("version"), ticket)
	if err != nil {
		return err
	}
	c := &httpCall{call: begun, body: h.newReader(x, ticket)}
	defer c.body.release() // a model that still works on a cancelled call has shares of its own
	defer c.end()
	if err := c.body.inflate(x); err != nil {
		return err
	}
	return run(c)
}

func (h *httpServer) infer(x *httpExchange) error {
	return h.withCall(x, func(c *httpCall) error { return c.answer(x) })
}

func (c *httpCall) answer(x *httpExchange) error {
	if err := c.refuseDecoupled("HTTP end point"); err != nil {
		return err
	}
	if err := c.read(x.r.Header.Get(headerLength)); err != nil {
		return err
	}
	c.forward(x.r.Header)
	answered := false
	err := c.run(x.r.Context(), func(outputs []output) error {
		answered = true
		return c.respond(x, outputs)
	})
	if !answered && c.textInput != "" && errors.Is(err, infer.ErrInvalid) && !c.mayWantText() {
		return fmt.Errorf("%w. Input '%s' came as JSON strings, which are taken as plain text; %s", err, c.textInput, howToSendFiles)
	}
	return err
}

// mayWantText is true of Python models, whose errors have no need of advice about pictures.
func (c *httpCall) mayWantText() bool {
	return c.model.Description().Loose && builtinStep(c.model, "decode") < 0
}

func (c *httpCall) read(jsonLength string) error {
	text, err := c.readJSONPart(jsonLength)
	if err != nil {
		return err
	}
	if text == nil {
		return c.readRaw()
	}
	if err := c.ticket.reserve(jsonCopies * int64(len(text.Bytes()))); err != nil {
		return err
	}
	request, err := parseRequest(text.Bytes())
	if err != nil {
		return err
	}
	if err := c.readOptions(&request); err != nil {
		return err
	}
	for i := range request.inputs {
		if err := c.readInput(&request.inputs[i]); err != nil {
			return err
		}
	}
	return c.body.end()
}

// readJSONPart returns nil for a raw request.
func (c *httpCall) readJSONPart(jsonLength string) (*tensor.Buffer, error) {
	if jsonLength == "" {
		return c.body.rest(0)
	}
	length, err := strconv.ParseUint(jsonLength, 10, 63)
	if err != nil {
		return nil, invalid("%s is %q, and must be the number of bytes of JSON at the start of the body", headerLength, jsonLength)
	}
	if length == 0 {
		return nil, nil
	}
	return c.body.next("the JSON part ("+headerLength+")", int64(length), 0)
}

// readOptions takes all of the request but its inputs.
func (c *httpCall) readOptions(request *jsonRequest) error {
	var err error
	if c.allBinary, err = takeFlag(request.parameters, "binary_data_output"); err != nil {
		return err
	}
	c.request.ID = request.id
	for _, out := range request.outputs {
		if err := c.want(out.name, out.parameters); err != nil {
			return err
		}
		switch isBinary, err := takeFlag(out.parameters, "binary_data"); {
		case err != nil:
			return err
		case isBinary && out.parameters[regionParameter] != nil:
			return invalid("output '%s' cannot have both binary_data and %s", out.name, regionParameter)
		case isBinary:
			c.binaryOutputs = append(c.binaryOutputs, out.name)
		}
	}
	return c.setParameters(request.parameters)
}

func takeFlag(values parameters, name string) (bool, error) {
	value, given := values[name]
	if !given {
		return false, nil
	}
	delete(values, name)
	return boolParameter(name, value)
}

func (c *httpCall) readInput(given *jsonTensor) error {
	if given.shape == nil {
		return invalid("input '%s' has no shape", given.name)
	}
	in, err := c.declare(given.name, given.datatype, given.shape, given.parameters)
	if err != nil {
		return err
	}
	declared, isBinary := given.parameters["binary_data_size"]
	switch size, isInteger := declared.(int64); {
	case in.shared != nil && !isBinary && given.data == nil:
		return c.fillShared(in)
	case in.shared != nil || isBinary == (given.data != nil):
		return invalid("input '%s' needs exactly one of data and the parameters binary_data_size and %s", in.Name, regionParameter)
	case !isBinary:
		if in.Type == tensor.Bytes && !in.base64 {
			c.textInput = in.Name
		}
		data, err := parseData(given.data, in, c.ticket)
		if err != nil {
			return err
		}
		return c.fill(in, data)
	case !isInteger || size < 0:
		return invalid("input '%s' has binary_data_size %v, which is not a number of bytes", in.Name, declared)
	case in.Type != tensor.Bytes && size != int64(in.count*in.Type.Size()):
		return invalid("input byte size mismatch for input '%s': %s %v takes %d bytes, got %d", in.Name, in.Type, in.Shape, in.count*in.Type.Size(), size)
	default:
		buffer, err := c.body.next("input '"+in.Name+"'", size, 0)
		if err != nil {
			return err
		}
		return c.fillBuffer(in, buffer)
	}
}
