package bench

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"gantry/pipeline/infer"
)

// sample is one finished piece of work.
type sample struct {
	end time.Time
	// took is all of its time, of which decode and copy came before the ensemble.
	took, decode, copy time.Duration
	boxes              int
}

// tally collects the outcomes of a load from any goroutine. Failures count from the start of the warm-up.
type tally struct {
	mu       sync.Mutex
	samples  []sample
	failures Failures
	last     time.Time
}

// add notes an outcome. It passes back an error after which nothing can succeed.
func (t *tally) add(s sample, err error) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	s.end = time.Now()
	t.last = s.end
	if err == nil {
		t.samples = append(t.samples, s)
		return nil
	}
	t.failures.add(1, err.Error())
	if errors.Is(err, infer.ErrDeviceLost) {
		return err
	}
	return nil
}

// lose counts pictures that gave neither a result nor an error of their own.
func (t *tally) lose(count uint64, why string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.failures.add(count, why)
}

func (t *tally) flowing(since time.Time) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.last.After(since)
}

// repeat is the load of so many clients, each of which calls again as soon as it has its answer.
// A call in flight at the stop is left to finish, so that its failure would be counted.
func (t *tally) repeat(clients int, call func() (sample, error)) load {
	return load{flowing: t.flowing, run: func(ctx context.Context) error {
		group, ctx := errgroup.WithContext(ctx)
		for range clients {
			group.Go(func() (err error) {
				for err == nil && ctx.Err() == nil {
					err = t.add(call())
				}
				return err
			})
		}
		return group.Wait()
	}}
}

// summary describes the samples of a window.
type summary struct {
	count        int
	perSecond    float64
	boxes        float64
	latency      Latency
	decode, copy float64 // mean milliseconds
}

// summarise is for after the load has stopped.
func (t *tally) summarise(w *window) summary {
	var times []time.Duration
	var sum sample
	for _, s := range t.samples {
		if w.holds(s.end) {
			times = append(times, s.took)
			sum.decode, sum.copy, sum.boxes = sum.decode+s.decode, sum.copy+s.copy, sum.boxes+s.boxes
		}
	}
	divisor := float64(cmp.Or(len(times), 1))
	return summary{
		count: len(times), perSecond: float64(len(times)) / w.length().Seconds(), boxes: float64(sum.boxes) / divisor,
		latency: latencyOf(times), decode: milliseconds(sum.decode) / divisor, copy: milliseconds(sum.copy) / divisor,
	}
}
