package publish

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"gantry/appliance/internal/feed"
)

const (
	maxCommandBytes = 4096
	maxIDBytes      = 128
)

// These errors quote nothing of the message, any part of which could be the token.
var (
	errOversized = fmt.Errorf("it is over %d bytes", maxCommandBytes)
	errNotJSON   = errors.New("it is not one JSON object with the text fields command, token and line, an id, and no others")
	errSchema    = fmt.Errorf("its schema is not %d", schema)
	errName      = errors.New("its command is not " + feed.ResetTotals + " or " + feed.AcceptView)
	errID        = fmt.Errorf("its id is not a text or number of at most %d bytes", maxIDBytes)
	errLine      = errors.New("its line is empty, or its command takes none; leave line out for all lines")
)

// commandBody is a command as it arrives. An unknown field is an error, as a misspelt line would reset every line.
type commandBody struct {
	Schema  int     `json:"schema"`
	Command string  `json:"command"`
	Token   string  `json:"token"`
	Line    *string `json:"line"`
	// ID is a string, a json.Number or nil.
	ID any `json:"id"`
}

func parseCommand(payload []byte) (commandBody, error) {
	body := commandBody{Schema: schema}
	if len(payload) > maxCommandBytes {
		return body, errOversized
	}
	// Windows tools put a byte order mark first, and PLCs pad a string's buffer with zeros.
	decoder := json.NewDecoder(bytes.NewReader(bytes.TrimRight(bytes.TrimPrefix(payload, []byte("\uFEFF")), "\x00")))
	decoder.DisallowUnknownFields()
	decoder.UseNumber()
	if decoder.Decode(&body) != nil {
		return body, errNotJSON
	}
	switch _, err := decoder.Token(); {
	case !errors.Is(err, io.EOF):
		return body, errNotJSON
	case body.Schema != schema:
		return body, errSchema
	case body.Command != feed.ResetTotals && body.Command != feed.AcceptView:
		return body, errName
	case !isID(body.ID):
		return body, errID
	case body.Line != nil && (*body.Line == "" || body.Command != feed.ResetTotals):
		return body, errLine
	}
	if body.ID == "" {
		body.ID = nil
	}
	return body, nil
}

func isID(value any) bool {
	switch id := value.(type) {
	case string:
		return len(id) <= maxIDBytes
	case json.Number:
		return len(id) <= maxIDBytes
	}
	return value == nil
}

func (c commandBody) line() string {
	if c.Line == nil {
		return ""
	}
	return *c.Line
}

// key is the same for a repeat. One id may serve different commands, such as a reset sent to each camera.
func (c commandBody) key(camera string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q", camera, c.Command, c.line(), c.ID))
	return hex.EncodeToString(sum[:12])
}

type answerBody struct {
	Schema  int    `json:"schema"`
	Camera  string `json:"camera"`
	Time    string `json:"time"`
	ID      any    `json:"id,omitempty"`
	Command string `json:"command"`
	OK      bool   `json:"ok"`
	Repeat  bool   `json:"repeat,omitempty"`
	Error   string `json:"error,omitempty"`
}
