package remote

import (
	"container/list"
	"context"
	"errors"
	"sync"

	"gantry/appliance/internal/v2client"
	"gantry/pipeline/infer"
)

// maxSequences bounds those that were begun and never ended. Past it, the one longest unused is forgotten.
const maxSequences = 1 << 16

// sequences remembers where each open sequence has its state.
type sequences struct {
	mu        sync.Mutex
	byID      map[infer.Sequence]*list.Element
	byUse     list.List // of home, the longest unused first
	forgotten uint64
}

// home's server is nil for the fallback.
type home struct {
	id     infer.Sequence
	server *server
}

func (s *sequences) find(id infer.Sequence) (_ *server, open bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	entry := s.byID[id]
	if entry == nil {
		return nil, false
	}
	s.byUse.MoveToBack(entry)
	return entry.Value.(home).server, true
}

func (s *sequences) open(id infer.Sequence, at *server) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byID == nil {
		s.byID = map[infer.Sequence]*list.Element{}
	}
	if s.remove(id); len(s.byID) == maxSequences {
		s.remove(s.byUse.Front().Value.(home).id)
		s.forgotten++
	}
	s.byID[id] = s.byUse.PushBack(home{id, at})
}

func (s *sequences) end(id infer.Sequence) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.remove(id)
}

func (s *sequences) remove(id infer.Sequence) {
	if entry := s.byID[id]; entry != nil {
		s.byUse.Remove(entry)
		delete(s.byID, id)
	}
}

func (s *sequences) counts() (open int, forgotten uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.byID), s.forgotten
}

// inferInSequence lets only a sequence's first request choose its server. Anywhere else the rest would lack their state.
func (e *executor) inferInSequence(ctx context.Context, c *call) (outputs infer.Tensors, err error) {
	id := infer.Sequence{Number: c.Sequence.Number, Text: c.Sequence.Text}
	s, open := e.sequences.find(id)
	switch {
	case c.Sequence.Start:
		e.sequences.end(id)
		if outputs, s, err = e.forward(ctx, c); err == nil && !c.Sequence.End {
			e.sequences.open(id, s)
		}
		return outputs, err
	case !open:
		return nil, infer.Errorf(infer.ErrInvalid, "the sequence is not open on model '%s', and must specify the START flag on its first request", e.name)
	case s == nil:
		outputs, err = e.fallBack(ctx, c, "the sequence began there")
	default:
		e.pool.insist(s)
		outputs, err = e.attempt(ctx, s, c)
	}
	if err != nil && s != nil && (errors.Is(err, v2client.ErrUnreachable) || isUnfit(err)) {
		e.sequences.end(id) // whether the request ran is not known
		return nil, infer.Errorf(infer.ErrUnavailable, "the sequence is lost with its state; start it again: %v", err.Error())
	}
	if err == nil && c.Sequence.End {
		e.sequences.end(id)
	}
	return outputs, err
}
