package python

import (
	"context"
	"errors"

	"gantry/pipeline/infer"
)

const (
	// maxCalls is how many calls one instance may have open.
	maxCalls = 4096
	// maxUnread is how many responses to one call may wait in the child. The called model then waits too.
	maxUnread = 256
)

// call is a request that the child makes of another model.
type call struct {
	cancel context.CancelFunc
	unread chan struct{} // has an element for each response that the child has yet to take
}

// startCall owns the message's tensors.
func (s *session) startCall(m message) {
	s.mu.Lock()
	defer s.mu.Unlock()
	ctx, cancel := context.WithCancel(s.caller)
	c := &call{cancel, make(chan struct{}, maxUnread)}
	s.calls[m.ID] = c
	admitted := len(s.calls) <= maxCalls
	s.workers.Go(func() {
		defer cancel()
		last := message{Kind: "response", ID: m.ID, Final: true}
		err := infer.Errorf(infer.ErrUnavailable, "the model has %d calls open, which is the limit", maxCalls)
		if admitted {
			last.values, err = s.runCall(ctx, c, m)
		}
		m.values.Release()
		defer last.values.Release()
		last.Error, last.Empty = encodeError(err), m.Decoupled && err == nil && last.values == nil
		s.mu.Lock()
		delete(s.calls, m.ID)
		s.mu.Unlock()
		if err := s.send(last); err != nil {
			_ = s.send(message{Kind: "response", ID: m.ID, Final: true, Error: encodeError(err)}) // it has no tensors
		}
	})
}

func (s *session) runCall(ctx context.Context, c *call, m message) (infer.Tensors, error) {
	if s.reach == nil {
		return nil, infer.Errorf(errors.ErrUnsupported, "no other model can be called here")
	}
	if m.Request == nil {
		_, err := s.describe(m.Model, m.Version)
		return nil, err
	}
	request, err := m.Request.decode(m.values)
	if err != nil {
		return nil, err
	}
	if m.Decoupled {
		request.Emit = func(response infer.Tensors) error {
			defer response.Release()
			select {
			case c.unread <- struct{}{}:
				return s.send(message{Kind: "response", ID: m.ID, values: response})
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	}
	return s.reach(ctx, m.Model, m.Version, request)
}
