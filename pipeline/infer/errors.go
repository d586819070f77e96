package infer

import (
	"errors"
	"fmt"
)

// The kinds of failure that callers tell apart, with errors.Is. Any other error is the server's own fault.
var (
	ErrInvalid     = errors.New("invalid request")
	ErrNotFound    = errors.New("not found")
	ErrUnavailable = errors.New("unavailable")
	// ErrDeviceLost cannot be mended in this process, which should report it and exit.
	ErrDeviceLost = errors.New("device lost")
)

// errTimedOut is the ErrUnavailable of a request that waited past its queue's timeout.
var errTimedOut = fmt.Errorf("timed out: %w", ErrUnavailable)

// Errorf is fmt.Errorf for an error that is also of the given kind, whose own text it leaves out.
func Errorf(kind error, format string, args ...any) error {
	return &kindError{kind: kind, error: fmt.Errorf(format, args...)}
}

type kindError struct {
	error
	kind error
}

func (e *kindError) Unwrap() []error { return []error{e.error, e.kind} }
