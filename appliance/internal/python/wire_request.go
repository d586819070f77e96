package python

import (
	"context"
	"encoding/json"
	"errors"
	"math"
	"strconv"
	"strings"
	"time"

	"gantry/appliance/internal/shm"
	"gantry/pipeline/infer"
)

const (
	flagStart = 1 << iota
	flagEnd
)

// wireRequest is a request without its inputs.
type wireRequest struct {
	Name string `json:"name"`
	// Number or Text is the correlation id.
	Number uint64 `json:"number"`
	Text   string `json:"text"`
	Flags  uint64 `json:"flags"`
	// Timeout is in microseconds.
	Timeout uint64 `json:"timeout"`
	// Parameters is a JSON object.
	Parameters string   `json:"parameters"`
	Outputs    []string `json:"outputs"`
}

func encodeRequest(request *infer.Request, everyOutput []string) *wireRequest {
	sequence := request.Sequence
	w := &wireRequest{
		Name: request.ID, Number: sequence.Number, Text: sequence.Text, Timeout: uint64(max(request.Timeout.Microseconds(), 0)),
		Parameters: encodeParameters(request.Parameters), Outputs: request.Outputs,
	}
	if len(w.Outputs) == 0 {
		w.Outputs = everyOutput
	}
	if sequence.Start {
		w.Flags |= flagStart
	}
	if sequence.End {
		w.Flags |= flagEnd
	}
	return w
}

// encodeParameters keeps 1.0 a float for Python. What JSON cannot hold, such as NaN, becomes a string.
func encodeParameters(parameters map[string]any) string {
	spelt := make(map[string]any, len(parameters))
	for key, value := range parameters {
		spelt[key] = value
		if number, ok := value.(float64); ok && (math.IsNaN(number) || math.IsInf(number, 0)) {
			spelt[key] = strconv.FormatFloat(number, 'g', -1, 64)
		} else if ok && number == math.Trunc(number) {
			spelt[key] = json.Number(strconv.FormatFloat(number, 'f', 1, 64))
		}
	}
	text, _ := json.Marshal(spelt) // every value is now one that JSON has
	return string(text)
}

func (w *wireRequest) decode(inputs infer.Tensors) (*infer.Request, error) {
	request := &infer.Request{
		Inputs: inputs, Outputs: w.Outputs, ID: w.Name, Timeout: time.Duration(min(w.Timeout, math.MaxInt64/1000)) * time.Microsecond,
		Sequence: infer.Sequence{Number: w.Number, Text: w.Text, Start: w.Flags&flagStart != 0, End: w.Flags&flagEnd != 0},
	}
	decoder := json.NewDecoder(strings.NewReader(w.Parameters))
	decoder.UseNumber()
	if err := decoder.Decode(&request.Parameters); err != nil {
		return nil, err
	}
	for key, value := range request.Parameters {
		if number, ok := value.(json.Number); ok {
			request.Parameters[key] = narrowest(number)
		}
	}
	return request, nil
}

func narrowest(number json.Number) any {
	if signed, err := number.Int64(); err == nil {
		return signed
	}
	if unsigned, err := strconv.ParseUint(number.String(), 10, 64); err == nil {
		return unsigned
	}
	float, _ := number.Float64() // out of range, it is an infinity
	return float
}

// wireError is a TritonError.
type wireError struct {
	Message string `json:"message"`
	Code    int    `json:"code"`
}

const codeInternal = 1

// errorKinds are by TritonError's codes, in the order in which the API tries them.
var errorKinds = []struct {
	code int
	kind error
}{{4, infer.ErrUnavailable}, {2, infer.ErrNotFound}, {3, infer.ErrInvalid}, {5, errors.ErrUnsupported}, {6, shm.ErrExists}, {7, context.Canceled}}

func encodeError(err error) *wireError {
	if err == nil {
		return nil
	}
	for _, known := range errorKinds {
		if errors.Is(err, known.kind) {
			return &wireError{err.Error(), known.code}
		}
	}
	return &wireError{err.Error(), codeInternal}
}

func (w *wireError) decode() error {
	if w == nil {
		return nil
	}
	for _, known := range errorKinds {
		if w.Code == known.code {
			return infer.Errorf(known.kind, "%s", w.Message)
		}
	}
	return errors.New(w.Message)
}
