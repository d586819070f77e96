package remote

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"gantry/appliance/internal/v2client"
	"gantry/pipeline/infer"
)

const (
	// trailParameter lists the remote models that a request has passed through. Ensembles hand it on to their steps.
	trailParameter = "gantry_via"
	maxHops        = 4
	// CameraParameter marks a camera's picture, which the server must keep from its canary.
	CameraParameter = "gantry_camera"
	// loopPhrase is how a server that has found a loop says so to those before it.
	loopPhrase = "forwarding loop"
)

// errSilent is a server that gave no answer in time.
var errSilent = fmt.Errorf("silent: %w", v2client.ErrUnreachable)

// call is one request on its way through the servers.
type call struct {
	infer.Request // as it is sent on
	// emitted says that the caller has had a response, after which no other server can take over.
	emitted bool
	// emitErr is the caller's own failure, and no server's.
	emitErr error
}

func (e *executor) newCall(request *infer.Request) (*call, error) {
	text, _ := request.Parameters[trailParameter].(string)
	trail := strings.Fields(text)
	if slices.Contains(trail, e.mark) || len(trail) >= maxHops {
		return nil, infer.Errorf(infer.ErrUnavailable, "%s: the request has come to model '%s' through %.300s; "+
			"a remote model's servers must not lead back to it, or through more than %d remote models", loopPhrase, e.name, text, maxHops)
	}
	c := &call{Request: infer.Request{
		Inputs: request.Inputs, Parameters: map[string]any{}, ID: request.ID, Priority: request.Priority, Timeout: request.Timeout,
		Sequence: request.Sequence, Live: request.Live,
	}}
	maps.Copy(c.Parameters, request.Parameters)
	c.Parameters[trailParameter] = strings.Join(append(trail, e.mark), " ")
	if c.Live {
		c.Parameters[CameraParameter] = true
	}
	for _, info := range e.description.Outputs {
		c.Outputs = append(c.Outputs, info.Name)
	}
	if e.description.Decoupled {
		c.Emit = func(response infer.Tensors) error {
			c.emitted, c.emitErr = true, request.Emit(response)
			return c.emitErr
		}
	}
	return c, nil
}

func (e *executor) infer(ctx context.Context, request *infer.Request) (infer.Tensors, error) {
	c, err := e.newCall(request)
	if err != nil {
		return nil, err
	}
	if c.Sequence.Number != 0 || c.Sequence.Text != "" {
		return e.inferInSequence(ctx, c)
	}
	if c.Live && !e.description.Decoupled {
		return e.hedge(ctx, c)
	}
	outputs, _, err := e.forward(ctx, c)
	return outputs, err
}

// forward tries each server at most once, and then the fallback. It returns the server that answered, or nil.
func (e *executor) forward(ctx context.Context, c *call) (infer.Tensors, *server, error) {
	failures := map[*server]error{}
	for {
		// With no fallback, a server that is resting is better than none.
		s := e.pool.take(failures, e.fallback == nil)
		if s == nil {
			break
		}
		if len(failures) > 0 {
			e.retries.Add(1)
		}
		outputs, err := e.attempt(ctx, s, c)
		if err == nil || ctx.Err() != nil || !c.mayRetry(err) {
			return outputs, s, err
		}
		failures[s] = err
		e.logRetry(err)
	}
	why := e.pool.explain(failures)
	if e.fallback == nil {
		return nil, nil, e.noServer(why)
	}
	outputs, err := e.fallBack(ctx, c, why)
	return outputs, nil, err
}

func (e *executor) logRetry(err error) {
	e.retryLog.warn(e.log, "a remote request failed, and goes elsewhere if it can", "err", err)
}

func (e *executor) noServer(why string) error {
	e.unserved.Add(1)
	return infer.Errorf(infer.ErrUnavailable, "no server can run model '%s': %s", e.name, why)
}

// mayRetry is false for the caller's mistake, and for a model that ran and failed, as the next would do the same.
// A camera makes no mistakes, and is blind without an answer.
func (c *call) mayRetry(err error) bool {
	return !c.emitted && (c.Live || errors.Is(err, infer.ErrUnavailable) || isUnfit(err))
}

// isUnfit is true of an error that says the server is not set up for this model, whatever the request.
func isUnfit(err error) bool {
	return errors.Is(err, infer.ErrNotFound) || errors.Is(err, errors.ErrUnsupported) ||
		errors.Is(err, v2client.ErrDenied) || errors.Is(err, v2client.ErrMalformed) || isLoop(err)
}

func isLoop(err error) bool {
	return !errors.Is(err, infer.ErrInvalid) && strings.Contains(err.Error(), loopPhrase+": the request has come to")
}

func (e *executor) fallBack(ctx context.Context, c *call, why string) (infer.Tensors, error) {
	e.fallbacks.Add(1)
	e.spilled.Store(new(time.Now()))
	e.fallbackLog.warn(e.log, "the fallback is answering for a remote model", "fallback", e.settings.fallback, "why", why)
	outputs, err := e.fallback.infer(ctx, &c.Request)
	if errors.Is(err, infer.ErrNotFound) { // it was unloaded, which must not read as if this model had been
		return nil, infer.Errorf(infer.ErrUnavailable, "no server can run model '%s': %s; nor can its fallback: %v", e.name, why, err.Error())
	} else if err != nil {
		return nil, fmt.Errorf("fallback %s: %w", e.settings.fallback, err)
	}
	return outputs, nil
}

// attempt sends the call to a server that was taken from the pool, and gives that back.
func (e *executor) attempt(ctx context.Context, s *server, c *call) (outputs infer.Tensors, err error) {
	began, verdict := time.Now(), abandoned
	defer func() { e.report(s, e.pool.give(s, verdict, err, began)) }()
	outputs, err = e.exchange(ctx, s, c)
	switch {
	case err == nil:
		if verdict = served; c.Live {
			s.noteTook(time.Since(began))
		}
		if e.spilled.Swap(nil) != nil {
			e.fallbackLog.over(e.log, "a server is answering again in place of the fallback", "server", s.address.String())
		}
		return outputs, nil
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case c.emitErr != nil:
		return nil, c.emitErr
	case errors.Is(err, infer.ErrInvalid) && !c.Live:
		verdict = mistaken
	case errors.Is(err, v2client.ErrUnreachable) || isUnfit(err):
		verdict = broken
	default:
		verdict = failed
	}
	return nil, &serverError{s.address, err}
}

// serverError says where an error came from.
type serverError struct {
	address v2client.Address
	err     error
}

func (e *serverError) Error() string { return fmt.Sprintf("server %s: %v", e.address, e.err) }
func (e *serverError) Unwrap() error { return e.err }
