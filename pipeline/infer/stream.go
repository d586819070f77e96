package infer

import (
	"context"
	"errors"
	"sync"
	"time"
)

// responseOverhead is roughly what Go spends on a response and on each of its tensors, so that tiny ones are bounded too.
const responseOverhead = 256

var errStreamOver = errors.New("the request is over, and takes no more responses")

// stream holds the responses of one decoupled request between the executor and the caller, so that neither waits for the other.
type stream struct {
	owner  *streams
	wanted []string
	ctx    context.Context // its cause is why the request was cut short
	cancel context.CancelCauseFunc
	filled chan struct{} // signals a new response

	mu      sync.Mutex
	waiting []Tensors
	bytes   int64
	drained chan struct{} // made by a sender that finds no room, and closed when a response is taken
	heldUp  time.Duration // for which other requests have waited behind a blocked send
	later   <-chan Result // from the executor
	over    bool
}

func responseSize(response Tensors) int64 {
	size := responseOverhead
	for _, t := range response {
		size += responseOverhead + t.Size()
	}
	return int64(size)
}

// send is the executor's Emit.
func (s *stream) send(response Tensors) error {
	if err := s.check(Result{Outputs: response}).Err; err != nil {
		s.cancel(err)
		return err
	}
	for {
		drained, err := s.put(response)
		if drained != nil {
			if err = s.awaitRoom(drained); err == nil {
				continue
			}
		}
		if err != nil {
			response.Release()
		}
		return err
	}
}

// check leaves the outputs that were asked for, or an error alone.
func (s *stream) check(result Result) Result {
	result = checkResult(result, &s.owner.signature)
	s.owner.signature.dropUnwanted(result.Outputs, s.wanted)
	return result
}

// put adds the response, or returns what to wait for. There is always room for one.
func (s *stream) put(response Tensors) (drained <-chan struct{}, err error) {
	size, owner := responseSize(response), s.owner
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.over:
		return nil, errStreamOver
	case s.ctx.Err() != nil:
		return nil, context.Cause(s.ctx)
	case len(s.waiting) > 0 && (s.bytes+size > owner.limits.streamBytes || owner.bytes.Load()+size > owner.limits.modelBytes):
		if s.drained == nil {
			s.drained = make(chan struct{})
		}
		return s.drained, nil
	}
	s.waiting, s.bytes = append(s.waiting, response), s.bytes+size
	owner.bytes.Add(size)
	owner.sent.Store(new(time.Now()))
	select {
	case s.filled <- struct{}{}:
	default:
	}
	return nil, nil
}

// awaitRoom gives up on a caller that reads nothing, or whose pace keeps other requests from the model.
func (s *stream) awaitRoom(drained <-chan struct{}) error {
	limits := s.owner.limits
	check := time.NewTicker(limits.holdUp / 10)
	defer check.Stop()
	began := time.Now()
	for last, room := began, false; !room; {
		select {
		case <-drained:
			room = true
		case <-s.ctx.Done():
			return context.Cause(s.ctx)
		case <-check.C:
		}
		now, others := time.Now(), s.owner.contended()
		s.mu.Lock()
		if others && s.later == nil { // once Execute has returned, the request has no instance to hold
			s.heldUp += now.Sub(last)
		}
		behind, heldUp := s.bytes, s.heldUp
		s.mu.Unlock()
		if last = now; heldUp > limits.holdUp || now.Sub(began) > limits.stall {
			s.cancel(Errorf(ErrUnavailable, "the responses of model '%s' are read too slowly: %d bytes of them were waiting; read faster, or ask for less",
				s.owner.signature.name, behind))
			return context.Cause(s.ctx)
		}
	}
	return nil
}

// take returns the oldest response, if one waits.
func (s *stream) take() (response Tensors, found bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.waiting) == 0 {
		return nil, false
	}
	response, s.waiting[0] = s.waiting[0], nil
	size := responseSize(response)
	s.waiting, s.bytes = s.waiting[1:], s.bytes-size
	s.owner.bytes.Add(-size)
	if s.drained != nil {
		close(s.drained)
		s.drained = nil
	}
	return response, true
}

// deliver hands each response to the caller, until the request has ended and none is left.
func (s *stream) deliver(ctx context.Context, emit func(Tensors) error, ended <-chan struct{}) error {
	for last := false; !last; {
		select {
		case <-s.filled:
		case <-ended:
			last = true
		}
		for ctx.Err() == nil {
			response, found := s.take()
			if !found {
				break
			}
			if err := emit(response); err != nil {
				return err
			}
		}
	}
	return ctx.Err()
}

// awaitEnd waits for the part of the request that goes on after Execute.
func (s *stream) awaitEnd(result Result) Result {
	s.mu.Lock()
	later := s.later
	s.mu.Unlock()
	if later == nil || result.Err != nil {
		return result
	}
	result.Outputs.Release()
	select {
	case result = <-later:
		return s.check(result)
	case <-s.ctx.Done():
		return Result{Err: s.ctx.Err()}
	}
}

// seal refuses further responses.
func (s *stream) seal() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.over = true
}
