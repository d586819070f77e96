package cuda

import (
	"context"
	"maps"
	"math/bits"
	"sync"
	"time"

	"gantry/pipeline/internal/layers"
)

const (
	maxPrograms      = 48 // for each model; a site's cameras need a dozen
	usesBeforeTuning = 20
	// Whatever took the card's memory may have gone by then.
	narrowingLasts = 10 * time.Minute
)

// order asks for the program of a shape. Without tune, a draft will do.
type order struct {
	layers.Shape
	tune bool
}

// shelf keeps a model's programs, for batches of 1, 2, 4 and so on in each picture size.
//
// Tuning a program takes seconds, so no batch waits for that. The first picture of a size waits for a draft, a larger
// batch runs in parts until it has one, and a draft that is used often is tuned in the background and then replaced.
type shelf struct {
	build func(context.Context, order) (*program, error)
	// discard closes a program that has been taken off the shelf, once no batch is running it.
	discard func(*program)

	ctx      context.Context
	cancel   context.CancelFunc
	builders sync.WaitGroup

	mu       sync.Mutex
	ready    map[layers.Shape]*program
	pending  map[order]*pendingProgram
	widest   int                  // batch
	narrowed map[[2]int]narrowing // by height and width
	tuning   int
	clock    int64
}

type pendingProgram struct {
	done chan struct{}
	err  error
}

func newShelf(largest int, build func(context.Context, order) (*program, error), discard func(*program)) *shelf {
	s := &shelf{build: build, discard: discard, widest: largest, narrowed: map[[2]int]narrowing{},
		ready: map[layers.Shape]*program{}, pending: map[order]*pendingProgram{}}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	return s
}

// await returns once the program is ready. Planning goes on if the caller gives up.
func (s *shelf) await(ctx context.Context, o order) error {
	s.mu.Lock()
	if p := s.ready[o.Shape]; p != nil && (!o.tune || !p.draft) {
		s.touch(p)
		s.mu.Unlock()
		return nil
	}
	pending := s.start(o)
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
	want.Batch = min(1<<bits.Len(uint(want.Batch-1)), s.largest(want))
	if s.ready[want] == nil {
		s.start(order{Shape: want})
	}
	for ; want.Batch >= 1; want.Batch /= 2 {
		p := s.ready[want]
		if p == nil {
			continue
		}
		s.touch(p)
		if p.uses++; p.draft && p.uses >= usesBeforeTuning && s.tuning == 0 {
			s.start(order{want, true})
		}
		return p
	}
	return nil
}

type narrowing struct {
	batch int
	since time.Time
}

// narrow stops the use of batches that large or larger in that picture size, for a while.
func (s *shelf) narrow(failed layers.Shape) {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.narrowed, func(_ [2]int, n narrowing) bool { return time.Since(n.since) > narrowingLasts })
	s.narrowed[[2]int{failed.Height, failed.Width}] = narrowing{max(1, min(s.largest(failed), failed.Batch/2)), time.Now()}
}

// largest is the batch allowed in that picture size. The caller holds mu.
func (s *shelf) largest(shape layers.Shape) int {
	if n, ok := s.narrowed[[2]int{shape.Height, shape.Width}]; ok && time.Since(n.since) <= narrowingLasts {
		return n.batch
	}
	return s.widest
}

func (s *shelf) touch(p *program) {
	s.clock++
	p.lastUsed = s.clock
}

// start begins to plan, unless that is under way. The caller holds mu.
func (s *shelf) start(o order) *pendingProgram {
	if pending := s.pending[o]; pending != nil {
		return pending
	}
	pending := &pendingProgram{done: make(chan struct{})}
	if pending.err = s.ctx.Err(); pending.err != nil {
		close(pending.done)
		return pending
	}
	s.pending[o] = pending
	if o.tune {
		s.tuning++
	}
	s.builders.Go(func() {
		defer close(pending.done)
		var p *program
		if p, pending.err = s.build(s.ctx, o); pending.err != nil && !o.tune && o.Batch > 1 {
			s.narrow(o.Shape)
		}
		if displaced := s.finish(o, p); displaced != nil {
			s.discard(displaced)
		}
	})
	return pending
}

// finish shelves p, which is nil after a failure, and returns any program that there is no more use for.
func (s *shelf) finish(o order, p *program) (displaced *program) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.pending, o)
	displaced = s.ready[o.Shape]
	if o.tune {
		s.tuning--
		if displaced != nil {
			displaced.draft = false // if tuning failed, it is not tried again
		}
	}
	if p == nil || displaced != nil && !o.tune {
		return p
	}
	s.ready[o.Shape] = p
	s.touch(p)
	if len(s.ready) > maxPrograms {
		for _, other := range s.ready {
			if displaced == nil || other.lastUsed < displaced.lastUsed {
				displaced = other
			}
		}
		delete(s.ready, displaced.Shape)
	}
	return displaced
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
