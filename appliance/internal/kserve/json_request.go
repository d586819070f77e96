package kserve

import (
	"bytes"
	"encoding/json"
	"errors"
	"reflect"
	"strconv"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	maxJSONDepth = 100
	// maxJSONValues is for what lies outside `data`. Each such value takes far more memory than its text.
	maxJSONValues = 10_000
	// dataDepth is the nesting at which an input's members lie.
	dataDepth = 3
)

type jsonRequest struct {
	ID         string         `json:"id"`
	Parameters jsonParameters `json:"parameters"`
	Inputs     []jsonInput    `json:"inputs"`
	Outputs    []struct {
		Name       string         `json:"name"`
		Parameters jsonParameters `json:"parameters"`
	} `json:"outputs"`
}

type jsonInput struct {
	Name       string          `json:"name"`
	Datatype   string          `json:"datatype"`
	Shape      []int64         `json:"shape"`
	Parameters jsonParameters  `json:"parameters"`
	Data       json.RawMessage `json:"data"`
}

// hasData takes null for absent, which is how many serialisers write a member that was not set.
func (in *jsonInput) hasData() bool { return in.Data != nil && string(in.Data) != "null" }

type jsonParameters parameters

func (p *jsonParameters) UnmarshalJSON(text []byte) error {
	var members map[string]json.RawMessage
	if err := json.Unmarshal(text, &members); err != nil {
		return errors.New("parameters must be an object")
	}
	*p = make(jsonParameters, len(members))
	for name, member := range members {
		value, ok := parseScalar(member)
		if !ok {
			return errors.New("parameter '" + name + "' must be a string, a number, true or false")
		}
		(*p)[name] = value
	}
	return nil
}

func parseScalar(text []byte) (value any, ok bool) {
	switch text[0] {
	case '"':
		var s string
		err := json.Unmarshal(text, &s)
		return s, err == nil
	case 't', 'f':
		return text[0] == 't', true
	case '[', '{':
		return nil, false
	}
	if number, err := strconv.ParseInt(string(text), 10, 64); err == nil {
		return number, true
	}
	if number, err := strconv.ParseUint(string(text), 10, 64); err == nil {
		return number, true
	}
	number, err := strconv.ParseFloat(string(text), 64)
	return number, err == nil
}

func parseRequest(text []byte, t *ticket) (*jsonRequest, error) {
	// Unmarshal copies each input's data, and the steps before it may copy the whole.
	if err := t.reserve(2 * int64(len(text))); err != nil {
		return nil, err
	}
	text = withoutByteOrderMark(text)
	if !bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")) {
		return nil, invalid("the body is not a JSON object; %s", howToSendFiles)
	}
	text, err := prepareJSON(text)
	if err != nil {
		return nil, err
	}
	var request jsonRequest
	err = json.Unmarshal(text, &request)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return nil, invalid("the JSON is malformed at byte %d: %w. If binary tensors follow it, the header %s must give its length",
			syntax.Offset, err, headerLength)
	}
	if mistyped, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return nil, invalid("'%s' in the JSON needs %s, but has %s", mistyped.Field, describeType(mistyped.Type), mistyped.Value)
	}
	if err != nil {
		return nil, invalid("%w", err)
	}
	return &request, nil
}

// withoutByteOrderMark also turns UTF-16, which is how Windows PowerShell saves a file, into UTF-8.
func withoutByteOrderMark(text []byte) []byte {
	if len(text) == 0 || text[0] < 0xEF {
		return text
	}
	if decoded, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), text); err == nil {
		return decoded
	}
	return text
}

func describeType(t reflect.Type) string {
	switch t.Kind() {
	case reflect.Slice:
		return "an array"
	case reflect.String:
		return "a string"
	case reflect.Int64:
		return "an integer"
	default:
		return "an object"
	}
}

// prepareJSON enforces the limits before anything is built from the text.
// It also puts quotes round NaN and Infinity, which Triton's clients send bare and encoding/json refuses.
func prepareJSON(text []byte) ([]byte, error) {
	var quoted []byte
	copied, depth, values, inData := 0, 0, 0, false
	for at := 0; at < len(text); at++ {
		switch text[at] {
		case '"':
			end := stringEnd(text, at)
			if depth == dataDepth {
				inData = string(text[at:end]) == `"data"`
			}
			at = end - 1
		case '[', '{':
			if depth++; depth > maxJSONDepth {
				return nil, invalid("the JSON is nested more than %d levels deep, which is the limit", maxJSONDepth)
			}
		case ']', '}':
			depth--
			inData = inData && depth > dataDepth
		case ',':
			if inData = inData && depth > dataDepth; !inData {
				values++
			}
		case 'N', 'I', '-':
			if word := nonFinite(text[at:]); word != "" {
				quoted = strconv.AppendQuote(append(quoted, text[copied:at]...), word)
				copied = at + len(word)
				at = copied - 1
			}
		}
	}
	if values > maxJSONValues {
		return nil, invalid("the JSON has over %d values outside the inputs' data, which is the limit", maxJSONValues)
	}
	if quoted == nil {
		return text, nil
	}
	return append(quoted, text[copied:]...), nil
}

// nonFinite returns the name of the special float that text starts with, if there is one.
func nonFinite(text []byte) string {
	for _, word := range [...]string{"NaN", "Infinity", "-Infinity"} {
		if len(text) >= len(word) && string(text[:len(word)]) == word {
			return word
		}
	}
	return ""
}

// stringEnd returns the offset after the string that opens at start.
func stringEnd(text []byte, start int) int {
	for at := start + 1; at < len(text); at++ {
		switch text[at] {
		case '\\':
			at++
		case '"':
			return at + 1
		}
	}
	return len(text)
}
