package v2client

import (
	"errors"
	"fmt"
	"strings"

	"gantry/pipeline/infer"
)

const maxMessageBytes = 4000 // room for a Python model's traceback

var (
	// ErrUnreachable is the infer.ErrUnavailable of a call that got no answer, or only part of one. The request may have run.
	ErrUnreachable = fmt.Errorf("unreachable: %w", infer.ErrUnavailable)
	// ErrDenied says that the server wants another token.
	ErrDenied = errors.New("denied")
	// ErrMalformed is an answer that is not KServe v2's.
	ErrMalformed = errors.New("malformed answer")
	// errFailed is a server's own fault, such as a model that raised.
	errFailed = errors.New("failed")
)

// failure quotes what a server said, without the token should it repeat that.
func (c *Client) failure(kind error, text string) error {
	if token := *c.token.Load(); token != "" {
		text = strings.ReplaceAll(text, token, "***")
	}
	if len(text) > maxMessageBytes {
		text = text[:maxMessageBytes/2] + " ... " + text[len(text)-maxMessageBytes/2:]
	}
	return infer.Errorf(kind, "%s", strings.ToValidUTF8(text, "?"))
}

func (c *Client) malformed(err error) error {
	return c.failure(ErrMalformed, "the answer is not KServe v2's: "+err.Error())
}

var errServerNotReady = infer.Errorf(infer.ErrUnavailable, "the server is not ready")

func modelNotReady(model Model) error {
	if model.Version != "" {
		return infer.Errorf(infer.ErrUnavailable, "version %s of model '%s' is not ready", model.Version, model.Name)
	}
	return infer.Errorf(infer.ErrUnavailable, "model '%s' is not ready", model.Name)
}
