package kserve

import (
	"context"
	"errors"
	"net/http"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"gantry/appliance/internal/shm"
	"gantry/pipeline/infer"
)

// maxMessageBytes keeps a message that quotes the client within what gRPC clients accept in a trailer.
const maxMessageBytes = 2000

var (
	errWrongMethod = errors.New("method not allowed")
	errRestricted  = errors.New("restricted")
	errDraining    = infer.Errorf(infer.ErrUnavailable, "Server exiting: it takes no new work; try again once it has restarted")
)

// class is how each protocol reports a kind of error.
type class struct {
	http int
	grpc codes.Code
}

var classInvalid = class{http.StatusBadRequest, codes.InvalidArgument}

func classify(err error) class {
	// A model that is not ready wraps its reason, which may be of a later kind.
	switch {
	case errors.Is(err, infer.ErrUnavailable):
		return class{http.StatusServiceUnavailable, codes.Unavailable}
	case errors.Is(err, infer.ErrNotFound):
		return class{http.StatusNotFound, codes.NotFound}
	case errors.Is(err, infer.ErrInvalid):
		return classInvalid
	case errors.Is(err, errors.ErrUnsupported):
		return class{http.StatusNotImplemented, codes.Unimplemented}
	case errors.Is(err, errRestricted):
		return class{http.StatusForbidden, codes.Unavailable} // as in Triton
	case errors.Is(err, shm.ErrExists):
		return class{http.StatusBadRequest, codes.AlreadyExists}
	case errors.Is(err, errWrongMethod):
		return class{http.StatusMethodNotAllowed, codes.Unimplemented}
	case errors.Is(err, context.Canceled):
		return class{http.StatusBadRequest, codes.Canceled}
	case errors.Is(err, context.DeadlineExceeded):
		return class{http.StatusServiceUnavailable, codes.DeadlineExceeded}
	}
	return class{http.StatusInternalServerError, codes.Internal}
}

func invalid(format string, args ...any) error {
	return infer.Errorf(infer.ErrInvalid, format, args...)
}

func unsupported(format string, args ...any) error {
	return infer.Errorf(errors.ErrUnsupported, format, args...)
}

// message shortens from the middle, as the place is at the start and the way out at the end.
func message(err error) string {
	text := err.Error()
	if len(text) > maxMessageBytes {
		text = text[:maxMessageBytes/2] + " ... " + text[len(text)-maxMessageBytes/2:]
	}
	return strings.ToValidUTF8(text, "?")
}

func grpcError(err error) error {
	if _, isStatus := status.FromError(err); isStatus {
		return err
	}
	return status.Error(classify(err).grpc, message(err))
}
