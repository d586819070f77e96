package python

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"gantry/pipeline/infer"
)

// run reads the child until it ends, and ends one that hangs.
func (s *session) run() {
	defer close(s.ended)
	deaf := make(chan struct{})
	var fault error
	go func() {
		defer close(deaf)
		fault = s.listen()
	}()
	silence := s.watch(deaf)
	<-deaf
	var bad malformed
	switch {
	case silence > 0:
		s.failure = withDetail(fmt.Errorf("model '%s' hung: it was silent for its time limit of %s, and was ended", s.name, silence), s.stacks)
	case errors.As(fault, &bad):
		s.failure = fmt.Errorf("model '%s' was ended, as it sent what cannot be taken: %w", s.name, bad.error)
	default:
		s.failure = withDetail(fmt.Errorf("the process of model '%s' died (%s)", s.name, s.state), s.stacks)
	}
	_ = s.socket.Close()
	s.failAll()
	s.workers.Wait()
}

// watch returns when the child is gone, with the time limit if it was ended for passing that.
func (s *session) watch(deaf <-chan struct{}) time.Duration {
	ticker := time.NewTicker(min(s.model.timeout/10, time.Second/2))
	defer ticker.Stop()
	for {
		select {
		case <-s.exited:
			return 0
		case <-deaf:
			s.end(2 * time.Second)
			return 0
		case <-ticker.C:
		}
		s.mu.Lock()
		limit, hung := s.limit, (s.ordered || len(s.requests) > 0) && time.Since(s.heard) > s.limit
		hung = hung || s.ordered && time.Now().After(s.overdue)
		s.mu.Unlock()
		if hung {
			s.endWithStacks()
			return limit
		}
	}
}

func (s *session) listen() error {
	for from := bufio.NewReader(s.socket); ; {
		m, err := readMessage(from, s.model.pool)
		if err != nil {
			return err
		}
		switch m.Kind {
		case "response":
			s.respond(m)
		case "call":
			s.startCall(m)
		default:
			m.values.Release()
			s.note(m)
		}
	}
}

// note takes the messages that have no tensors.
func (s *session) note(m message) {
	if m.Kind == "log" {
		var level slog.Level
		_ = level.UnmarshalText([]byte(m.Level)) // any other is info
		s.model.log.Log(context.Background(), level, "python logged", "text", m.Text)
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch c := s.calls[m.ID]; {
	case m.Kind == "done" && s.ordered:
		s.ordered = false
		s.done <- m
	case m.Kind == "cancel" && c != nil:
		c.cancel()
	case m.Kind == "taken" && c != nil:
		select {
		case <-c.unread:
		default:
		}
	}
}

func (s *session) failAll() {
	s.mu.Lock()
	s.over = true
	requests := s.requests
	s.requests = nil
	for _, c := range s.calls {
		c.cancel()
	}
	s.mu.Unlock()
	for _, x := range requests {
		x.finish(infer.Result{Err: s.failure})
	}
}
