package python

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"gantry/pipeline/infer"
)

// holdUpLimit is how long in all one slow client may keep the responses of others from being read.
const holdUpLimit = 2 * time.Second

// exchange is a request that the child has been given.
type exchange struct {
	id   uint64
	ctx  context.Context
	emit func(infer.Tensors) error // nil unless the model is decoupled

	responses chan infer.Tensors // from the session's reader to deliver
	heldUp    time.Duration      // only the reader uses it
	once      sync.Once
	finished  chan struct{} // closed once result is set
	result    infer.Result
	outcome   chan infer.Result // gets the result after the last emit
}

// finish takes the outputs over. Only its first call counts.
func (x *exchange) finish(result infer.Result) {
	x.once.Do(func() {
		x.result, result = result, infer.Result{}
		close(x.finished)
	})
	result.Outputs.Release()
}

// execute runs a batch. It returns when the model's execute has, and for one that is not decoupled, when each request has its answer.
// raised says that execute ended with an exception that the model did not mean to raise.
func (s *session) execute(batch []*infer.Request, overdue time.Time) (results []infer.Result, raised bool) {
	s.begin(s.model.timeout, overdue)
	order, open := message{Kind: "execute"}, make([]*exchange, len(batch))
	for i, request := range batch {
		open[i] = s.open(request)
		order.Batch = append(order.Batch, message{ID: open[i].id, Request: encodeRequest(request, s.model.outputNames()), values: request.Inputs})
	}
	var following sync.WaitGroup
	var answer message
	err := s.send(order)
	if err != nil {
		s.mu.Lock()
		s.ordered = false
		s.mu.Unlock()
	}
	for _, x := range open { // only now, so that a cancellation cannot overtake its request
		if x.emit == nil {
			following.Go(func() { s.follow(x) })
		} else {
			s.model.streams.Go(func() { s.follow(x) })
		}
	}
	if err == nil {
		answer, err = s.answer()
	}
	if answer.Error != nil {
		err = fmt.Errorf("model '%s' raised %w", s.name, answer.Error.decode())
		s.model.log.Warn("execute raised", "err", answer.Error.Message)
	}
	for i := 0; i < len(open) && err != nil; i++ {
		s.close(open[i], infer.Result{Err: err})
	}
	following.Wait()
	for _, x := range open {
		if x.emit == nil {
			results = append(results, x.result)
		} else {
			results = append(results, infer.Result{Later: x.outcome})
		}
	}
	return results, answer.Raised
}

func (s *session) open(request *infer.Request) *exchange {
	x := &exchange{ctx: request.Context(), finished: make(chan struct{})}
	if s.model.spec.Decoupled {
		x.emit, x.responses, x.outcome = request.Emit, make(chan infer.Tensors), make(chan infer.Result, 1)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.serial++
	if x.id = s.serial; !s.over { // otherwise the order fails
		s.requests[x.id], s.caller = x, context.WithoutCancel(x.ctx)
	}
	return x
}

func (s *session) close(x *exchange, result infer.Result) {
	s.mu.Lock()
	delete(s.requests, x.id)
	s.mu.Unlock()
	x.finish(result)
}

// follow delivers a request's responses, and tells the child if its client leaves.
func (s *session) follow(x *exchange) {
	cancel := sync.OnceFunc(func() { _ = s.send(message{Kind: "cancel", ID: x.id}) })
	for left := x.ctx.Done(); ; {
		select {
		case response := <-x.responses:
			if err := x.emit(response); err != nil {
				s.close(x, infer.Result{Err: err})
			} else {
				s.mu.Lock()
				s.overdue = time.Now().Add(longestBatch)
				s.mu.Unlock()
			}
		case <-left:
			if left = nil; x.emit != nil {
				s.close(x, infer.Result{Err: x.ctx.Err()})
			} else {
				cancel() // the instance is taken until the model answers
			}
		case <-x.finished:
			if x.emit != nil {
				if x.outcome <- x.result; x.result.Err != nil {
					cancel()
				}
				context.AfterFunc(x.ctx, x.dropOutcome)
			}
			return
		}
	}
}

// respond takes a response from the child, and owns its tensors.
func (s *session) respond(m message) {
	s.mu.Lock()
	x := s.requests[m.ID]
	if s.model.spec.Decoupled { // even for a client that has left, as many models stream on
		s.heard = time.Now()
	}
	s.mu.Unlock()
	switch {
	case x == nil: // its client has left, or it has failed
		m.values.Release()
	case m.Error != nil:
		m.values.Release()
		s.close(x, infer.Result{Err: m.Error.decode()})
	case m.Empty:
		s.close(x, infer.Result{})
	case m.Final || x.emit == nil:
		s.close(x, infer.Result{Outputs: m.values})
	default:
		s.handOver(x, m.values)
	}
}

var errSlowClient = errors.New("its responses are read too slowly, and hold up those of others; read faster, or ask for less")

// handOver waits for a client that is far behind, which in turn makes the model wait. That is no hang.
func (s *session) handOver(x *exchange, response infer.Tensors) {
	step := min(s.model.timeout, holdUpLimit) / 10
	for {
		select {
		case x.responses <- response:
			return
		case <-x.finished:
			response.Release()
			return
		case <-time.After(step):
		}
		s.mu.Lock()
		if s.heard = time.Now(); len(s.requests) > 1 {
			x.heldUp += step
		}
		s.mu.Unlock()
		if x.heldUp > holdUpLimit {
			s.close(x, infer.Result{Err: infer.Errorf(infer.ErrUnavailable, "a request to model '%s' was ended: %w", s.name, errSlowClient)})
			s.workers.Go(func() { _ = s.send(message{Kind: "cancel", ID: x.id}) }) // follow is still in emit
		}
	}
}

// idle reports whether no request is open.
func (s *session) idle() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.requests) == 0
}

// dropOutcome releases a last response that its client did not stay for.
func (x *exchange) dropOutcome() {
	select {
	case result := <-x.outcome:
		result.Outputs.Release()
	default:
	}
}
