// Package redial opens further connections to a camera beside one that has given no picture yet.
//
// From outside, a camera that is slow to start looks like one that has hung and will serve only a new connection.
// So the first connection is kept for the one, and new ones are tried for the other, until any gives a picture.
package redial

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// maxSpares is how many connections may be open beside the first.
	maxSpares = 2
	// A first connection that ends within this part of a period after a spare began may have been pushed out by it.
	pushedOutWithin = 4
)

var errSilent = errors.New("no picture on this connection")

// Plan is what the supervisor of a source knows from one connection to the next.
// It travels in the context, so that it passes through whatever wraps the source.
type Plan struct {
	// Every is the time from one connection to the next.
	Every time.Duration
	// Refused marks the error after which no further connection may offer the login.
	Refused error

	followed atomic.Bool
	alone    atomic.Bool // the next Run opens no spares
}

type planKey struct{}

// With returns a context in which Run follows the plan.
func With(ctx context.Context, plan *Plan) context.Context {
	return context.WithValue(ctx, planKey{}, plan)
}

// Followed reports whether the source connects anew by itself, so that waiting for it delays nothing.
func (p *Plan) Followed() bool { return p.followed.Load() }

// Run calls connect, and under a plan calls it again until one call has something to deliver.
// Only that call's items are delivered. Nothing that Run starts outlives it.
func Run[T any](ctx context.Context, deliver func(T), connect func(context.Context, func(T)) error) error {
	plan, _ := ctx.Value(planKey{}).(*Plan)
	if plan == nil {
		return connect(ctx, deliver)
	}
	plan.followed.Store(true)
	ctx, cancel := context.WithCancel(ctx)
	r := &race[T]{plan: plan, connect: connect, deliver: deliver, won: make(chan struct{}), ended: make(chan *attempt), over: make(chan struct{})}
	err := r.run(ctx)
	cancel()
	close(r.over)
	r.workers.Wait()
	if errors.Is(err, plan.Refused) {
		plan.alone.Store(true) // a camera may be slow to refuse, and would count each spare as a failure
	}
	return err
}

type attempt struct {
	began  time.Time
	cancel context.CancelCauseFunc
	err    error
}

type race[T any] struct {
	plan    *Plan
	connect func(context.Context, func(T)) error
	deliver func(T)

	attempts  []*attempt // the first, and then the spares from the oldest
	winner    atomic.Pointer[attempt]
	won, over chan struct{}
	ended     chan *attempt
	workers   sync.WaitGroup
}

func (r *race[T]) run(ctx context.Context) error {
	due := time.NewTicker(r.plan.Every)
	defer due.Stop()
	if r.plan.alone.Swap(false) {
		due.Stop()
	}
	r.start(ctx)
	var refusal error
	for won := r.won; ; {
		select {
		case <-due.C:
			if r.winner.Load() == nil && ctx.Err() == nil {
				r.start(ctx)
			}
		case <-won:
			won = nil
			due.Stop()
			for _, a := range r.attempts {
				if a != r.winner.Load() {
					a.cancel(nil)
				}
			}
		case a := <-r.ended:
			switch winner := r.winner.Load(); {
			case a == winner:
				return a.err
			case winner != nil:
			case a == r.attempts[0] && refusal != nil:
				return refusal
			case a == r.attempts[0]:
				r.notePushedOut(ctx)
				return a.err
			case errors.Is(a.err, r.plan.Refused): // some cameras say so to a second viewer, so the first goes on
				refusal = a.err
				due.Stop()
			}
		}
	}
}

// notePushedOut gives the next connection to a camera that serves only its newest viewer the time to start.
func (r *race[T]) notePushedOut(ctx context.Context) {
	newest := r.attempts[len(r.attempts)-1]
	r.plan.alone.Store(ctx.Err() == nil && len(r.attempts) == 2 && time.Since(newest.began) < r.plan.Every/pushedOutWithin)
}

func (r *race[T]) start(ctx context.Context) {
	if len(r.attempts) > maxSpares {
		r.attempts[1].cancel(errSilent)
		r.attempts = append(r.attempts[:1], r.attempts[2:]...)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	a := &attempt{began: time.Now(), cancel: cancel}
	r.attempts = append(r.attempts, a)
	r.workers.Go(func() {
		defer cancel(nil)
		a.err = r.connect(ctx, func(item T) {
			if r.winner.Load() == nil && ctx.Err() == nil && r.winner.CompareAndSwap(nil, a) {
				close(r.won)
			}
			if r.winner.Load() == a {
				r.deliver(item)
			}
		})
		select {
		case r.ended <- a:
		case <-r.over:
		}
	})
}
