package load

import (
	"cmp"
	"errors"
	"math"
	"sync"
	"time"
)

// tally collects outcomes from any goroutine, and cuts them into windows.
type tally struct {
	mu     sync.Mutex
	result Result
	// start and end bound the measurement, and are zero until they have come.
	start, end time.Time
	all, lag   histogram
	arrivals   Arrivals
	// patience is the age from which a request that is given up counts in the latency. Younger ones say nothing.
	patience time.Duration

	window          histogram
	windowStart     time.Time
	windowSucceeded uint64
	// The first outcome from cutAt on ends the window and closes cut. Cutting by the clock would make the windows of
	// a slow model differ by a whole batch.
	cutAt time.Time
	cut   chan struct{}
	// owed is how many more outcomes the cut needs.
	owed int
}

func (t *tally) measuring() bool { return !t.start.IsZero() }

// add notes the outcome of a request that was due then, and left late by lag.
func (t *tally) add(due time.Time, lag time.Duration, err error) {
	now := time.Now()
	t.mu.Lock()
	defer t.mu.Unlock()
	if err != nil {
		t.fail(err)
	}
	inWindow := t.measuring() && t.end.IsZero()
	if t.measuring() && (err == nil || errors.Is(err, errTimeout)) {
		t.all.add(now.Sub(due), 1)
		t.window.add(now.Sub(due), 1)
		t.lag.add(lag, 1)
	}
	if inWindow && err == nil {
		t.windowSucceeded++
	}
	if t.owed--; t.cut != nil && t.owed <= 0 && !now.Before(t.cutAt) {
		if inWindow {
			t.closeWindow(now)
		}
		close(t.cut)
		t.cut = nil
	}
}

func (t *tally) fail(err error) {
	r := &t.result
	if r.ErrorsByKind == nil {
		r.ErrorsByKind = map[string]uint64{}
	}
	r.Errors++
	r.ErrorsByKind[kindOf(err)]++
	r.FirstError = cmp.Or(r.FirstError, err.Error())
}

// giveUp notes a request that was cancelled in flight.
func (t *tally) giveUp(due time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.result.Unfinished++
	if age := time.Since(due); t.measuring() && age > t.patience {
		t.all.add(age, 1)
	}
}

// send notes that a request of a rate has left.
func (t *tally) send(due time.Time, held bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.measuring() {
		return
	}
	if !due.Before(t.start) && (t.end.IsZero() || !due.After(t.end)) {
		t.arrivals.Due++
	}
	if held {
		t.arrivals.Held++
	}
}

// leaveUnsent notes the requests from next on that were due by the end. There may be millions, so they are taken as
// evenly spaced, and added in groups.
func (t *tally) leaveUnsent(next time.Time, rate float64) {
	const mostGroups = 1000
	t.mu.Lock()
	defer t.mu.Unlock()
	backlog := t.end.Sub(next)
	if !t.measuring() || backlog < 0 {
		return
	}
	count := uint64(backlog.Seconds()*rate) + 1
	t.arrivals.Unsent = count
	t.arrivals.Due += min(count, uint64(t.end.Sub(t.start).Seconds()*rate)+1)
	groups := min(count, mostGroups)
	for i := range groups {
		if age := backlog - backlog/time.Duration(groups)*time.Duration(i); age > t.patience {
			t.all.add(age, count*(i+1)/groups-count*i/groups)
		}
	}
}

// cutAfter returns a channel that the first outcome after that long closes, once there have been so many.
func (t *tally) cutAfter(length time.Duration, outcomes int) <-chan struct{} {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.cutAt, t.owed, t.cut = time.Now().Add(length), outcomes, make(chan struct{})
	return t.cut
}

func (t *tally) begin() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.start = time.Now()
	t.windowStart = t.start
}

func (t *tally) closeWindow(now time.Time) {
	r, seconds := &t.result, now.Sub(t.windowStart).Seconds()
	r.Windows = append(r.Windows, Window{Seconds: seconds, PerSecond: float64(t.windowSucceeded) / seconds, Latency: t.window.latency()})
	r.Requests, r.Seconds = r.Requests+t.windowSucceeded, r.Seconds+seconds
	r.PerSecond = float64(r.Requests) / r.Seconds
	t.window, t.windowStart, t.windowSucceeded = histogram{}, now, 0
}

// judge says whether the last windows agree with the whole, and whether nothing succeeded in them.
func (t *tally) judge(tolerance float64) (stable, dead bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	r := &t.result
	if len(r.Windows) < StableWindows {
		return false, false
	}
	near := func(part, whole float64) bool { return math.Abs(part-whole) <= tolerance*whole }
	median := milliseconds(t.all.percentile(50))
	stable, dead = true, true
	for _, w := range r.Windows[len(r.Windows)-StableWindows:] {
		// At a rate, a window's throughput follows the luck of its arrivals, and a backlog shows in the latency.
		stable = stable && w.PerSecond > 0 && near(w.Latency.P50, median) && (r.Rate > 0 || near(w.PerSecond, r.PerSecond))
		dead = dead && w.PerSecond == 0
	}
	return stable, dead
}

// finish ends the measurement, with the unfinished window if it was interrupted. It returns the median latency.
func (t *tally) finish(interrupted bool) time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.end, t.cut = time.Now(), nil
	if interrupted && t.measuring() && t.end.After(t.windowStart) {
		t.closeWindow(t.end)
	}
	t.patience = t.all.percentile(50)
	return t.patience
}

// summarise is for when no request is left. If the load began cold, the first answers were a latency in coming.
func (t *tally) summarise(cold bool) Result {
	const keptUp = 0.97
	r := t.result
	r.Latency = t.all.latency()
	if r.Rate > 0 {
		a := t.arrivals
		a.Lag = t.lag.latency()
		// Even a server that keeps up has some requests in hand, whose number varies as a Poisson count.
		inHand := r.Rate * t.all.least.Seconds()
		slack := 2 + 3*math.Sqrt(inHand)
		if cold {
			slack += inHand
		}
		a.Sustained = r.Requests > 0 && float64(r.Requests)+slack >= keptUp*float64(a.Due)
		r.Arrivals, r.Stable = &a, r.Stable && a.Sustained
	}
	return r
}
