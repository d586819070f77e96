package load

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"syscall"
	"time"
)

const (
	// firstTries lets a server that fails now and then be measured.
	firstTries = 3
	// longestDrain bounds the wait for the last answers, unless a window is longer.
	longestDrain = 5 * time.Second
)

// run is one level under way.
type run struct {
	Options
	call    Call
	tally   tally
	clients sync.WaitGroup
}

// Run measures one level. It fails at once if the first requests all do; later failures are counted in the result.
// If ctx ends, it returns that error with what was measured so far. Nothing it starts outlives it.
func Run(ctx context.Context, level Level, options Options, call Call) (Result, error) {
	if (level.Concurrency > 0) == (level.Rate > 0) {
		return Result{Level: level}, errors.New("a level of load needs either a concurrency or a rate")
	}
	r := &run{Options: options.withDefaults(), call: call, tally: tally{result: Result{Level: level}}}
	if err := r.first(ctx); err != nil {
		return r.tally.result, err
	}
	// These outlast ctx, so that the measurement has ended before any request is given up.
	calls, giveUp := context.WithCancel(context.WithoutCancel(ctx))
	defer giveUp()
	sending, stopSending := context.WithCancel(calls)
	defer stopSending()
	if r.WarmUp == 0 {
		r.begin()
	}
	if level.Rate > 0 {
		r.clients.Go(func() { r.arrive(sending, calls, level) })
	}
	for range level.Concurrency {
		r.clients.Go(func() {
			for sending.Err() == nil {
				r.request(calls, time.Now(), 0)
			}
		})
	}
	// The clients start together, so their first answers show a queue that is still filling.
	if r.WarmUp > 0 && r.await(ctx, r.WarmUp, level.Concurrency) {
		r.begin()
	}
	began, used := time.Now(), processorTime()
	stable, err := r.measure(ctx)
	clientLoad := (processorTime() - used).Seconds() / max(time.Since(began).Seconds(), 1e-9) / float64(runtime.GOMAXPROCS(0))

	median := r.tally.finish(err != nil)
	stopSending()
	drain, stopDrain := context.WithTimeout(ctx, max(r.Window, min(2*median, longestDrain)))
	defer stopDrain()
	defer context.AfterFunc(drain, giveUp)()
	r.clients.Wait()
	r.tally.result.Stable, r.tally.result.ClientLoad = stable, clientLoad
	return r.tally.summarise(r.WarmUp == 0), err
}

// first sends requests alone until one succeeds. That waits out a model's first run and an earlier level's queue.
func (r *run) first(ctx context.Context) (err error) {
	for range firstTries {
		if err = r.timed(ctx); err == nil || ctx.Err() != nil {
			return ctx.Err()
		}
		if r.tally.fail(err); errors.Is(err, errTimeout) {
			break
		}
	}
	return err
}

func (r *run) begin() {
	if r.OnMeasure != nil {
		r.OnMeasure()
	}
	r.tally.begin()
}

func (r *run) measure(ctx context.Context) (stable bool, err error) {
	for windows := 1; ; windows++ {
		if !r.await(ctx, r.Window, 1) {
			return false, ctx.Err()
		}
		stable, dead := r.tally.judge(r.Tolerance)
		if dead || windows >= r.MaxWindows || stable && windows >= r.MinWindows {
			return stable, nil
		}
	}
}

// await waits that long and for so many outcomes, and reports false if ctx ended first.
func (r *run) await(ctx context.Context, length time.Duration, outcomes int) bool {
	select {
	case <-r.tally.cutAfter(length, outcomes):
		return true
	case <-ctx.Done():
		return false
	}
}

func (r *run) request(ctx context.Context, due time.Time, lag time.Duration) {
	if err := r.timed(ctx); err != nil && ctx.Err() != nil {
		r.tally.giveUp(due)
	} else {
		r.tally.add(due, lag, err)
	}
}

func (r *run) timed(ctx context.Context) error {
	deadline := time.Now().Add(r.Timeout)
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	err := r.call(ctx)
	// By the clock, as a gRPC server may act on the deadline before ctx does.
	if err != nil && !time.Now().Before(deadline) {
		return fmt.Errorf("%w within %v", errTimeout, r.Timeout)
	}
	return err
}

func processorTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // fails only for a bad argument
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
