package cuda

import (
	"context"
	"math/bits"
	"sync"

	"gantry/pipeline/internal/layers"
)

const maxPrograms = 48 // for each model; a site's cameras need a dozen

// shelf keeps a model's programs, for batches of 1, 2, 4 and so on in each picture size. Planning one takes seconds
// the first time, so only the first picture of a size waits: a larger batch runs in parts until its program is ready.
type shelf struct {
	build func(context.Context, layers.Shape) (*program, error)
	// discard closes a program that has been taken off the shelf, once no batch is running it.
	discard func(*program)

	ctx      context.Context
	cancel   context.CancelFunc
	builders sync.WaitGroup
	turn     chan struct{} // held while planning a new picture size

	mu       sync.Mutex
	ready    map[layers.Shape]*program
	pending  map[layers.Shape]*pendingProgram
	largest  int // batch; falls when a larger one fails
	widening bool
	clock    int64
}

type pendingProgram struct {
	done chan struct{}
	err  error
}

func newShelf(largest int, build func(context.Context, layers.Shape) (*program, error), discard func(*program)) *shelf {
	s := &shelf{
		build: build, discard: discard, largest: largest, turn: make(chan struct{}, 1),
		ready: map[layers.Shape]*program{}, pending: map[layers.Shape]*pendingProgram{},
	}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	return s
}

// await returns once the program for that shape is ready. Planning goes on if the caller gives up.
func (s *shelf) await(ctx context.Context, shape layers.Shape) error {
	s.mu.Lock()
	if p := s.ready[shape]; p != nil {
		s.touch(p)
		s.mu.Unlock()
		return nil
	}
	pending := s.start(shape)
	s.mu.Unlock()
	select {
	case <-pending.done:
		return pending.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// choose returns the best ready program for a batch, which may take fewer pictures or more, or nil if there is none.
func (s *shelf) choose(want layers.Shape) *program {
	s.mu.Lock()
	defer s.mu.Unlock()
	want.Batch = min(1<<bits.Len(uint(want.Batch-1)), s.largest)
	if s.ready[want] == nil && !s.widening {
		s.start(want)
	}
	for shape := want; shape.Batch >= 1; shape.Batch /= 2 {
		if p := s.ready[shape]; p != nil {
			s.touch(p)
			return p
		}
	}
	return nil
}

// narrow stops the use of batches of that size or more.
func (s *shelf) narrow(batch int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.largest = max(1, min(s.largest, batch/2))
}

func (s *shelf) touch(p *program) {
	s.clock++
	p.lastUsed = s.clock
}

// start begins to plan a shape, unless that is under way. The caller holds mu.
func (s *shelf) start(shape layers.Shape) *pendingProgram {
	if pending := s.pending[shape]; pending != nil {
		return pending
	}
	pending := &pendingProgram{done: make(chan struct{})}
	if pending.err = s.ctx.Err(); pending.err != nil {
		close(pending.done)
		return pending
	}
	s.pending[shape] = pending
	s.widening = s.widening || shape.Batch > 1
	s.builders.Go(func() {
		defer close(pending.done)
		if shape.Batch == 1 {
			s.turn <- struct{}{}
			defer func() { <-s.turn }()
		}
		var p *program
		if p, pending.err = s.build(s.ctx, shape); pending.err != nil && shape.Batch > 1 {
			s.narrow(shape.Batch)
		}
		if oldest := s.finish(shape, p); oldest != nil {
			s.discard(oldest)
		}
	})
	return pending
}

// finish shelves p unless it is nil, and returns any program that it displaces.
func (s *shelf) finish(shape layers.Shape, p *program) (oldest *program) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.pending, shape)
	s.widening = s.widening && shape.Batch == 1
	if p == nil {
		return nil
	}
	s.ready[shape] = p
	s.touch(p)
	if len(s.ready) <= maxPrograms {
		return nil
	}
	for _, other := range s.ready {
		if oldest == nil || other.lastUsed < oldest.lastUsed {
			oldest = other
		}
	}
	delete(s.ready, oldest.Shape)
	return oldest
}

func (s *shelf) close() {
	s.mu.Lock()
	s.cancel()
	s.mu.Unlock()
	s.builders.Wait()
	for _, p := range s.ready {
		s.discard(p)
	}
}
