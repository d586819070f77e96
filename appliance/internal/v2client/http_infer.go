package v2client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"

	"gantry/pipeline/infer"
	"gantry/pipeline/tensor"
)

const (
	headerLength    = "Inference-Header-Content-Length"
	binaryExtension = "binary_tensor_data"
)

// jsonMessage is a request or a response.
type jsonMessage struct {
	ID         string         `json:"id,omitempty"`
	Parameters map[string]any `json:"parameters,omitempty"`
	Inputs     []jsonTensor   `json:"inputs,omitzero"`
	Outputs    []jsonTensor   `json:"outputs,omitempty"`
}

type jsonTensor struct {
	Name       string  `json:"name"`
	Datatype   string  `json:"datatype,omitempty"`
	Shape      []int64 `json:"shape,omitzero"`
	Parameters struct {
		Binary bool   `json:"binary_data,omitempty"`
		Size   *int64 `json:"binary_data_size,omitempty"`
	} `json:"parameters,omitzero"`
	Data json.RawMessage `json:"data,omitempty"`
}

// sendsBinary asks the server until it has had an answer. One that will not describe itself gets JSON, which all take.
func (p *httpProtocol) sendsBinary(ctx context.Context) (bool, error) {
	encoding := Encoding(p.encoding.Load())
	if encoding == Automatic {
		server, err := p.serverMetadata(ctx)
		if err != nil && (ctx.Err() != nil || errors.Is(err, infer.ErrUnavailable) || errors.Is(err, ErrDenied)) {
			return false, err
		}
		if encoding = JSON; slices.Contains(server.GetExtensions(), binaryExtension) {
			encoding = Binary
		}
		p.encoding.Store(uint32(encoding))
	}
	return encoding == Binary, nil
}

func (p *httpProtocol) encode(ctx context.Context, model Model, request *infer.Request) (*Encoded, error) {
	binary, err := p.sendsBinary(ctx)
	if err != nil {
		return nil, err
	}
	message := jsonMessage{ID: request.ID, Parameters: parametersOf(request), Inputs: []jsonTensor{}}
	parts := [][]byte{nil}
	for _, name := range slices.Sorted(maps.Keys(request.Inputs)) {
		t := request.Inputs[name]
		in := jsonTensor{Name: name, Datatype: t.Type.String(), Shape: append([]int64{}, t.Shape...)}
		if binary {
			in.Parameters.Size, parts = new(int64(t.Size())), append(parts, t.Bytes())
		} else if in.Data, err = formatData(t); err != nil {
			return nil, infer.Errorf(infer.ErrInvalid, "input '%s' %w, which JSON cannot carry; use gRPC or the binary extension", name, err)
		}
		message.Inputs = append(message.Inputs, in)
	}
	for _, name := range request.Outputs {
		out := jsonTensor{Name: name}
		out.Parameters.Binary = binary
		message.Outputs = append(message.Outputs, out)
	}
	if binary && len(request.Outputs) == 0 {
		message.Parameters["binary_data_output"] = true
	}
	if parts[0], err = json.Marshal(message); err != nil {
		return nil, infer.Errorf(infer.ErrInvalid, "encode the request: %w", err)
	}
	encoded := &Encoded{path: pathOf(model) + "/infer", body: slices.Concat(parts...), repeatable: request.Sequence == infer.Sequence{}}
	if binary {
		encoded.jsonLength = len(parts[0])
	}
	return encoded, nil
}

func (p *httpProtocol) send(ctx context.Context, request *Encoded) (infer.Tensors, error) {
	header := http.Header{"Content-Type": {"application/json"}}
	if request.jsonLength > 0 {
		header = http.Header{"Content-Type": {"application/octet-stream"}, headerLength: {strconv.Itoa(request.jsonLength)}}
	}
	if request.repeatable {
		header["Idempotency-Key"] = nil // not sent: it lets net/http try again if a kept connection turns out to be closed
	}
	answer, err := p.call(ctx, request.path, request.body, header)
	if err != nil {
		return nil, err
	}
	defer answer.Body.Close()
	body, outputs := &answerBody{source: answer.Body, left: maxResponseBytes}, infer.Tensors{}
	if answer.ContentLength >= 0 {
		body.left = min(body.left, answer.ContentLength)
	}
	if err := body.readOutputs(answer.Header.Get(headerLength), outputs); err != nil {
		if outputs.Release(); body.broken != nil {
			return nil, p.lost(ctx, body.broken)
		}
		return nil, p.malformed(err)
	}
	return outputs, nil
}

// answerBody tells a connection that broke from an answer that makes no sense.
type answerBody struct {
	source io.Reader
	left   int64
	broken error
}

// next gives each part memory of its own, which is thus aligned.
func (b *answerBody) next(size int64) ([]byte, error) {
	if size < 0 || size > b.left {
		return nil, fmt.Errorf("it has a part of %d bytes, where at most %d can follow", size, b.left)
	}
	data := make([]byte, size)
	b.left -= size
	_, b.broken = io.ReadFull(b.source, data)
	return data, b.broken
}

func (b *answerBody) readJSON(length string) (text []byte, _ error) {
	if length == "" {
		text, b.broken = io.ReadAll(io.LimitReader(b.source, b.left))
		b.left = 0
		return text, b.broken
	}
	size, err := strconv.ParseInt(length, 10, 64)
	if err != nil {
		return nil, fmt.Errorf("%s is %.20q", headerLength, length)
	}
	return b.next(size)
}

func (b *answerBody) readOutputs(jsonLength string, outputs infer.Tensors) error {
	text, err := b.readJSON(jsonLength)
	if err != nil {
		return err
	}
	var message jsonMessage
	if json.Unmarshal(text, &message) != nil {
		message = jsonMessage{}
		if err := json.Unmarshal(quoteNonFinite(text), &message); err != nil {
			return err
		}
	}
	if message.Outputs == nil {
		return errors.New("it lists no outputs")
	}
	for _, out := range message.Outputs {
		kind, err := tensor.ParseDataType(out.Datatype)
		var data []byte
		if err == nil && out.Parameters.Size != nil {
			data, err = b.next(*out.Parameters.Size)
		} else if err == nil {
			data, err = parseData(out.Data, kind)
		}
		if err != nil {
			return fmt.Errorf("output '%s': %w", out.Name, err)
		}
		if err := addOutput(outputs, out.Name, kind, out.Shape, data); err != nil {
			return err
		}
	}
	_, _ = io.CopyN(io.Discard, b.source, 1) // only a body read to its end leaves the connection for the next call
	return nil
}
