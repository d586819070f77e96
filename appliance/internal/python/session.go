package python

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"time"

	"gantry/pipeline/infer"
)

// session is the conversation with one child, from its start to its end.
type session struct {
	*child
	model *executor
	// These are the spec's Name, Call and Describe. They are copied, as completing the config replaces the spec.
	name     string
	reach    func(context.Context, string, int64, *infer.Request) (infer.Tensors, error)
	describe func(string, int64) (infer.Description, error)

	writing sync.Mutex
	done    chan message // answers the order of the moment
	workers sync.WaitGroup
	// ended is closed when the child is gone and each of its requests has failed, with the reason in failure.
	ended   chan struct{}
	failure error

	mu      sync.Mutex
	over    bool
	ordered bool          // an order has no answer yet
	limit   time.Duration // on the silence of a child that has work
	heard   time.Time     // when that silence began
	// overdue is when the service's watchdog, which sees fewer signs of life, would soon take a batch for hung.
	overdue  time.Time
	serial   uint64
	requests map[uint64]*exchange
	calls    map[uint64]*call
	caller   context.Context // of the latest request, whose values the model's calls take
}

// startSession returns once the host runs, which shows that the interpreter has NumPy.
func startSession(ctx context.Context, model *executor) (*session, error) {
	sources, err := hostSources()
	if err != nil {
		return nil, err
	}
	c, err := startChild(model.environment, model.log)
	if err != nil {
		return nil, err
	}
	s := &session{
		child: c, model: model, name: model.spec.Name, reach: model.spec.Call, describe: model.spec.Describe,
		done: make(chan message, 1), ended: make(chan struct{}),
		requests: map[uint64]*exchange{}, calls: map[uint64]*call{}, caller: context.WithoutCancel(ctx),
	}
	go s.run()
	if _, err := s.await(ctx, "start "+model.environment.interpreter, net.Buffers{sources}); err != nil {
		s.abort()
		return nil, err
	}
	return s, nil
}

// prepare gives an order that comes before the first request, and returns the text of its answer.
func (s *session) prepare(ctx context.Context, doing string, order message) (string, error) {
	pieces, err := order.encode()
	if err != nil {
		return "", err
	}
	return s.await(ctx, doing, pieces)
}

func (s *session) await(ctx context.Context, doing string, order net.Buffers) (string, error) {
	defer context.AfterFunc(ctx, s.abort)()
	limit := max(startFactor*s.model.timeout, leastForStart)
	s.begin(limit, time.Now().Add(limit))
	s.write(order)
	answer, err := s.answer()
	switch {
	case ctx.Err() != nil:
		return "", ctx.Err()
	case err != nil:
		return "", fmt.Errorf("%s: %w", doing, withDetail(err, strings.Join(s.output.last, "\n")))
	case answer.Error != nil:
		return "", fmt.Errorf("%s: %w", doing, answer.Error.decode())
	}
	return answer.Text, nil
}

func withDetail(err error, detail string) error {
	if detail == "" {
		return err
	}
	return fmt.Errorf("%w:\n%s", err, detail)
}

// begin starts the clock for an order, unless it runs already for requests that are open.
func (s *session) begin(limit time.Duration, overdue time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ordered, s.limit, s.overdue = true, limit, overdue; len(s.requests) == 0 {
		s.heard = time.Now()
	}
}

// answer waits for the end of the order, or of the child.
func (s *session) answer() (message, error) {
	select {
	case answer := <-s.done:
		return answer, nil
	case <-s.ended:
		return message{}, s.failure
	}
}

// send fails only for a message that cannot be encoded. A child that cannot be written to is soon seen to have ended.
func (s *session) send(m message) error {
	pieces, err := m.encode()
	if err == nil {
		s.write(pieces)
	}
	return err
}

func (s *session) write(pieces net.Buffers) {
	s.writing.Lock()
	defer s.writing.Unlock()
	_, _ = pieces.WriteTo(s.socket)
}

// abort returns when the session has ended.
func (s *session) abort() {
	s.end(0)
	<-s.ended
}

// finalize lets the model clean up, and returns when the session has ended. No other order may be under way.
func (s *session) finalize() {
	const longest, toExit = 10 * time.Second, 2 * time.Second
	s.begin(longest, time.Now().Add(longest))
	_ = s.send(message{Kind: "finalize"}) // it has no tensors
	answer, err := s.answer()
	if err = errors.Join(err, answer.Error.decode()); err != nil && (!s.gone() || !s.state.Success()) {
		s.model.log.Warn("finalize failed", "err", err)
	}
	s.end(toExit)
	<-s.ended
}

func (s *session) gone() bool {
	select {
	case <-s.exited:
		return true
	default:
		return false
	}
}
