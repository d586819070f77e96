package kserve

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"gantry/pipeline/infer"
	"gantry/pipeline/tensor"
)

const (
	headerLength = "Inference-Header-Content-Length"
	// textPerByte is about how much longer a tensor is as JSON.
	textPerByte = 4
	// howToSendFiles is for the many users who first try to put a JPEG in JSON.
	howToSendFiles = `send a file as the whole body with the header "` + headerLength + `: 0", ` +
		`or in JSON as a base64 string with "parameters":{"content_type":"base64"} on the input`
)

// httpCall is a call, with what HTTP adds to it.
type httpCall struct {
	*call
	body      bodyReader
	id        string
	allBinary bool            // for outputs that the request does not list
	binary    map[string]bool // for those that it does
	textInput string          // a BYTES input that came as plain JSON strings
}

func (s httpServer) infer(w http.ResponseWriter, r *http.Request) error {
	model, err := s.model(r.PathValue("name"), r.PathValue("version"))
	if err != nil {
		return err
	}
	if encoding := r.Header.Get("Content-Encoding"); encoding != "" && !strings.EqualFold(encoding, "identity") {
		w.Header().Set("Accept-Encoding", "identity")
		return unsupported("Content-Encoding %q is not supported; send the body uncompressed", encoding)
	}
	if err := s.limiter.checkSize("the body", r.ContentLength); err != nil {
		return err
	}
	ticket, err := s.limiter.admit()
	if err != nil {
		return err
	}
	defer ticket.release()
	c := &httpCall{call: s.newCall(model, ticket), body: bodyReader{source: r.Body, ticket: ticket, length: r.ContentLength}}
	if err := c.read(r.Header.Get(headerLength)); err != nil {
		return err
	}
	answered := false
	err = c.run(r.Context(), func(outputs []output) error {
		answered = true
		return c.respond(w, outputs)
	})
	if !answered && c.textInput != "" && errors.Is(err, infer.ErrInvalid) {
		return fmt.Errorf("%w. Input '%s' came as JSON strings, which are taken as plain text; %s", err, c.textInput, howToSendFiles)
	}
	return err
}

func (c *httpCall) read(jsonLength string) error {
	var text []byte
	var err error
	switch length, parseErr := strconv.ParseUint(jsonLength, 10, 63); {
	case jsonLength == "":
		text, err = c.body.rest(0)
	case parseErr != nil:
		return invalid("%s is %q, and must be the number of bytes of JSON at the start of the body", headerLength, jsonLength)
	case length == 0:
		return c.readRaw()
	default:
		text, err = c.body.next("the JSON part ("+headerLength+")", int64(length), 0)
	}
	if err != nil {
		return err
	}
	request, err := parseRequest(text, c.ticket)
	if err != nil {
		return err
	}
	if err := c.readOptions(request); err != nil {
		return err
	}
	for _, in := range request.Inputs {
		if err := c.readInput(in); err != nil {
			return err
		}
	}
	return c.body.end()
}

// readOptions takes all of the request but its inputs.
func (c *httpCall) readOptions(request *jsonRequest) error {
	var err error
	if c.allBinary, err = takeFlag(request.Parameters, "binary_data_output"); err != nil {
		return err
	}
	c.id, c.binary = request.ID, map[string]bool{}
	for _, out := range request.Outputs {
		if err := c.want(out.Name, out.Parameters); err != nil {
			return err
		}
		if c.binary[out.Name], err = takeFlag(out.Parameters, "binary_data"); err != nil {
			return err
		}
	}
	return c.setParameters(request.Parameters)
}

func takeFlag(values parameters, name string) (bool, error) {
	value, given := values[name]
	flag, isBool := value.(bool)
	if given && !isBool {
		return false, invalid("parameter '%s' must be true or false", name)
	}
	delete(values, name)
	return flag, nil
}

func (c *httpCall) readInput(given jsonInput) error {
	if given.Shape == nil {
		return invalid("input '%s' has no shape", given.Name)
	}
	in, err := c.declare(given.Name, given.Datatype, given.Shape, given.Parameters)
	if err != nil {
		return err
	}
	var data []byte
	declared, isBinary := given.Parameters["binary_data_size"]
	switch size, isInteger := declared.(int64); {
	case isBinary == given.hasData():
		return invalid("input '%s' needs either data or the parameter binary_data_size, and not both", in.Name)
	case !isBinary:
		data, err = parseData(given.Data, in, c.ticket)
		if in.Type == tensor.Bytes && !in.base64 {
			c.textInput = in.Name
		}
	case !isInteger || size < 0:
		return invalid("input '%s' has binary_data_size %v, which is not a number of bytes", in.Name, declared)
	default:
		data, err = c.body.next("input '"+in.Name+"'", size, 0)
	}
	if err != nil {
		return err
	}
	return c.fill(in, data)
}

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
	data, err := c.body.rest(lead)
	if err != nil {
		return err
	}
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
	return c.fill(in, data)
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

func (c *httpCall) respond(w http.ResponseWriter, outputs []output) error {
	text := append(make([]byte, 0, 512), '{')
	if c.id != "" {
		text = append(appendString(append(text, `"id":`...), c.id), ',')
	}
	text = appendString(append(text, `"model_name":`...), c.model.Name())
	text = fmt.Appendf(text, `,"model_version":"%d","outputs":[`, c.model.Version())
	parts := make([][]byte, 1, 1+len(outputs))
	for i, out := range outputs {
		isBinary, listed := c.binary[out.name]
		isBinary = isBinary || !listed && c.allBinary
		if i > 0 {
			text = append(text, ',')
		}
		var err error
		if !isBinary {
			if err := c.ticket.reserveResponse(textPerByte * int64(out.Size())); err != nil {
				return err
			}
		}
		if text, err = appendOutput(text, out, isBinary); err != nil {
			return err
		}
		if isBinary && len(out.Bytes()) > 0 {
			parts = append(parts, out.Bytes())
		}
	}
	parts[0] = append(text, "]}"...)
	w.Header().Set("Content-Type", contentTypeJSON)
	if len(parts) > 1 {
		w.Header().Set("Content-Type", "application/octet-stream")
		w.Header().Set(headerLength, strconv.Itoa(len(parts[0])))
	}
	writeBody(w, http.StatusOK, parts...)
	return nil
}
