package load

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"gantry/pipeline/infer"
)

const ms = time.Millisecond

var kernelSleep = sleepExactly

func TestMain(m *testing.M) {
	sleepExactly = time.Sleep
	goleak.VerifyTestMain(m)
}

// server works on one request at a time, for as long as service says at that age of the server.
type server struct {
	turn         chan struct{}
	born         time.Time
	service      func(age time.Duration) time.Duration
	inside, most atomic.Int64
}

func newServer(service func(time.Duration) time.Duration) *server {
	return &server{turn: make(chan struct{}, 1), born: time.Now(), service: service}
}

func always(d time.Duration) func(time.Duration) time.Duration {
	return func(time.Duration) time.Duration { return d }
}

// stalling takes a millisecond, but does nothing between the two ages.
func stalling(from, to time.Duration) func(time.Duration) time.Duration {
	return func(age time.Duration) time.Duration {
		if age >= from && age < to {
			return to - age
		}
		return ms
	}
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *server) call(ctx context.Context) error {
	s.most.Store(max(s.most.Load(), s.inside.Add(1)))
	defer s.inside.Add(-1)
	select {
	case s.turn <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	defer func() { <-s.turn }()
	return pause(ctx, s.service(time.Since(s.born)))
}

func measure(t *testing.T, level Level, options Options, call Call) Result {
	t.Helper()
	result, err := Run(t.Context(), level, options, call)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func near(t *testing.T, what string, got, want, share float64) {
	t.Helper()
	if !(math.Abs(got-want) <= share*want) {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

func TestConcurrencyObeysLittlesLaw(t *testing.T) {
	for _, service := range []time.Duration{10 * ms, 700 * ms} { // the second does not divide a window
		synctest.Test(t, func(t *testing.T) {
			s := newServer(always(service))
			r := measure(t, Level{Concurrency: 4}, Options{WarmUp: ms}, s.call)
			near(t, "throughput", r.PerSecond, 1/service.Seconds(), 0.01)
			near(t, "mean", r.Latency.Mean, 4*milliseconds(service), 0.01)
			if !r.Stable || len(r.Windows) != 3 || s.most.Load() != 4 || r.Errors != 0 || r.Arrivals != nil {
				t.Errorf("%+v with %d at once", r, s.most.Load())
			}
		})
	}
}

func TestWarmUpIsLeftOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newServer(func(age time.Duration) time.Duration {
			if age == 0 {
				return 20 * time.Second
			} else if age < 21*time.Second {
				return 200 * ms
			}
			return 10 * ms
		})
		var began time.Duration
		r := measure(t, Level{Concurrency: 1}, Options{WarmUp: 2 * time.Second, OnMeasure: func() { began = time.Since(s.born) }}, s.call)
		near(t, "max", r.Latency.Max, 10, 0.01)
		near(t, "the start", began.Seconds(), 22, 0.01)
	})
}

// A client that waited for the stall to end before timing its next request would see one slow request in 300.
func TestAStallCountsForEveryRequestThatWasDue(t *testing.T) {
	for _, inFlight := range []int{1, 1024} {
		synctest.Test(t, func(t *testing.T) {
			s := newServer(stalling(time.Second, 2*time.Second))
			r := measure(t, Level{Rate: 100}, Options{MaxInFlight: inFlight, MinWindows: 5, MaxWindows: 5}, s.call)
			due := float64(r.Arrivals.Due)
			near(t, "p99", r.Latency.P99, 1000-9*0.01*due, 0.03) // each request in the stall waits 9 ms less than the last
			near(t, "p95", r.Latency.P95, 1000-9*0.05*due, 0.03)
			if a := r.Arrivals; !a.Sustained || a.Lag.Max != 0 || (a.Held > 0) != (inFlight == 1) {
				t.Errorf("%+v", a)
			}
		})
	}
}

func TestAStallAtTheEndCountsToo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, stop := context.WithTimeout(t.Context(), 4*time.Second)
		defer stop()
		s := newServer(stalling(2*time.Second, time.Hour))
		r, err := Run(ctx, Level{Rate: 100}, Options{MaxInFlight: 10}, s.call)
		if !errors.Is(err, context.DeadlineExceeded) || r.Stable || r.Arrivals.Sustained || r.Unfinished != 10 || r.Errors != 0 {
			t.Errorf("%+v, %v", r, err)
		}
		near(t, "the wait after the interruption", time.Since(s.born).Seconds(), 4, 0)
		near(t, "throughput", r.PerSecond, 50, 0.02)
		near(t, "p95", r.Latency.P95, 1800, 0.02)
		near(t, "due", float64(r.Arrivals.Due), 400, 0.01)
	})
}

func TestOverloadIsBoundedAndSaid(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newServer(always(10 * ms))
		r := measure(t, Level{Rate: 1e6, Poisson: true}, Options{MaxInFlight: 8, WarmUp: time.Second, MaxWindows: 4}, s.call)
		if r.Stable || r.Arrivals.Sustained || s.most.Load() != 8 {
			t.Errorf("%+v with %d at once", r, s.most.Load())
		}
		near(t, "throughput", r.PerSecond, 100, 0.01)
		near(t, "due", float64(r.Arrivals.Due), 4e6, 0.02)
		near(t, "p99", r.Latency.P99, 5000, 0.03)
	})
}

func TestArrivalsAreSpacedAsAsked(t *testing.T) {
	for poisson, wantSpread := range map[bool]float64{false: 0, true: 1} {
		synctest.Test(t, func(t *testing.T) {
			arrived := make(chan time.Time, 10000)
			r := measure(t, Level{Rate: 500, Poisson: poisson}, Options{}, func(ctx context.Context) error {
				arrived <- time.Now()
				return pause(ctx, 300*ms)
			})
			<-arrived // the lone first request
			last, count, sum, squares := <-arrived, float64(len(arrived)), 0.0, 0.0
			for range len(arrived) {
				next := <-arrived
				gap := milliseconds(next.Sub(last))
				last, sum, squares = next, sum+gap, squares+gap*gap
			}
			mean := sum / count
			near(t, "the mean gap", mean, 2, 0.06)
			if spread := math.Sqrt(max(squares/count-mean*mean, 0)) / mean; math.Abs(spread-wantSpread) > 0.1 || !r.Stable {
				t.Errorf("the gaps' deviation is %v of their mean; %+v %+v", spread, r, r.Arrivals)
			}
		})
	}
}

func TestADriftIsNotStable(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newServer(func(age time.Duration) time.Duration { return 5*ms + age/200 })
		if r := measure(t, Level{Concurrency: 1}, Options{MaxWindows: 6}, s.call); r.Stable || len(r.Windows) != 6 {
			t.Errorf("%+v", r)
		}
	})
}

func TestErrorsAreCountedByKind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		faults := map[int]error{1: infer.ErrUnavailable, 5: infer.ErrUnavailable, 6: infer.ErrInvalid, 7: infer.ErrNotFound, 8: errors.New("raised")}
		calls := 0
		r := measure(t, Level{Concurrency: 1}, Options{Timeout: 400 * ms}, func(ctx context.Context) error {
			if calls++; calls == 9 {
				return pause(ctx, time.Hour)
			}
			return errors.Join(pause(ctx, 10*ms), faults[calls])
		})
		for kind, want := range map[string]uint64{"unavailable": 2, "invalid": 1, "not_found": 1, "other": 1, "timeout": 1} {
			if r.ErrorsByKind[kind] != want || r.Errors != 6 || r.FirstError != "unavailable" {
				t.Errorf("%s: %+v", kind, r)
			}
		}
		near(t, "max, which is the timeout", r.Latency.Max, 400, 0.01)
	})
}

func TestAServerThatOnlyFailsEndsTheLevel(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		calls := 0
		_, err := Run(t.Context(), Level{Rate: 5}, Options{}, func(context.Context) error { calls++; return infer.ErrInvalid })
		if !errors.Is(err, infer.ErrInvalid) || calls != firstTries {
			t.Errorf("%v after %d calls", err, calls)
		}
		r := measure(t, Level{Concurrency: 1}, Options{MaxWindows: 100}, func(ctx context.Context) error {
			if calls++; calls < 10 {
				return pause(ctx, 10*ms)
			}
			return errors.Join(pause(ctx, 10*ms), infer.ErrUnavailable)
		})
		if r.Stable || len(r.Windows) != 4 {
			t.Errorf("%+v", r)
		}
	})
}

func TestHistogramAgreesWithSorting(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 200 {
		var h histogram
		times := make([]time.Duration, 1+random.IntN(300))
		for i := range times {
			times[i] = time.Duration(math.Exp(30 * random.Float64()))
			h.add(times[i], 1)
		}
		slices.Sort(times)
		for _, percent := range []int{50, 95, 99} {
			rank := int(math.Ceil(float64(len(times)*percent) / 100))
			near(t, "a percentile", float64(h.percentile(uint64(percent))), float64(times[rank-1]), 0.002)
		}
	}
}

func TestTheKernelsSleepIsNeverShort(t *testing.T) {
	began := time.Now()
	if kernelSleep(2 * ms); time.Since(began) < 2*ms {
		t.Error("woke early")
	}
}
