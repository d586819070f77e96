package load

import (
	"context"
	"errors"
	"math/rand/v2"
	"syscall"
	"time"
)

// arrival is a request of a rate. It could have left at free: when it was due, or when MaxInFlight let it.
type arrival struct{ due, free time.Time }

// arrive sends requests on a schedule that no answer moves, until sending ends. The backlog is only the distance from
// the schedule to the clock, so it takes no memory however long it grows.
func (r *run) arrive(sending, calls context.Context, level Level) {
	idle := make(chan arrival)
	defer close(idle)
	random := rand.New(rand.NewPCG(1, 1)) // the same arrivals in every run, so that runs compare
	start, clients := time.Now(), 0
	var released time.Time
	for gaps := 0.0; ; {
		next := arrival{due: start.Add(time.Duration(gaps / level.Rate * float64(time.Second)))}
		if !sleepUntil(sending, next.due) {
			r.tally.leaveUnsent(next.due, level.Rate)
			return
		}
		next.free = next.due
		if released.After(next.due) {
			next.free = released
		}
		held := false
		select {
		case idle <- next:
		default:
			if held = clients == r.MaxInFlight; !held {
				clients++
				r.clients.Go(func() { r.serve(calls, next, idle) })
				break
			}
			select {
			case idle <- arrival{due: next.due}:
				released = time.Now()
			case <-sending.Done():
				r.tally.leaveUnsent(next.due, level.Rate)
				return
			}
		}
		r.tally.send(next.due, held)
		if level.Poisson {
			gaps += random.ExpFloat64()
		} else {
			gaps++
		}
	}
}

// serve is one client of a rate. An arrival with no free time was waiting for this client.
func (r *run) serve(ctx context.Context, next arrival, idle <-chan arrival) {
	for open := true; open; next, open = <-idle {
		var lag time.Duration
		if !next.free.IsZero() {
			lag = time.Since(next.free)
		}
		r.request(ctx, next.due, lag)
	}
}

// sleepUntil reports false if ctx ended. Go's timers wake up to a millisecond late in an idle process, which would count
// as the server's latency, so the kernel times the last stretch.
func sleepUntil(ctx context.Context, due time.Time) bool {
	const lastStretch = 2 * time.Millisecond
	if wait := time.Until(due) - lastStretch; wait > 0 {
		select {
		case <-time.After(wait):
		case <-ctx.Done():
		}
	}
	if wait := time.Until(due); wait > 0 && ctx.Err() == nil {
		sleepExactly(wait)
	}
	return ctx.Err() == nil
}

// sleepExactly is a variable for tests with a false clock, which the kernel does not follow.
var sleepExactly = func(wait time.Duration) {
	left := syscall.NsecToTimespec(int64(wait))
	for err := error(syscall.EINTR); errors.Is(err, syscall.EINTR); {
		err = syscall.Nanosleep(&left, &left)
	}
}
