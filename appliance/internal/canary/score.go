package canary

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"time"
)

const (
	// leastWindow is how many of the latest samples are judged, unless the plan wants more.
	leastWindow = 200
	// leastSlowdown keeps the jitter of a model that takes microseconds from reading as a ratio.
	leastSlowdown = 2 * time.Millisecond
)

// window keeps the latest values.
type window[T any] struct {
	values []T
	next   int
}

// add returns the value that has made way, or the zero value.
func (w *window[T]) add(value T, size int) (old T) {
	if len(w.values) < size {
		w.values = append(w.values, value)
		return old
	}
	old, w.values[w.next] = w.values[w.next], value
	w.next = (w.next + 1) % size
	return old
}

// lane is the latencies of one kind of work, which compare only with each other.
type lane struct {
	canary, stable window[time.Duration]
	fresh          bool // it has samples that have not been judged
}

// score is how a canary has done. Its trial's lock guards it.
type score struct {
	plan Plan
	size int

	answered, failed uint64
	lastError        string
	failures         window[bool]
	recentFailures   int
	lanes            map[string]*lane
}

func newScore(plan Plan) score {
	return score{plan: plan, size: max(plan.MinSamples, leastWindow), lanes: map[string]*lane{}}
}

func (s *score) time(name string, canary bool, took time.Duration) {
	l := s.lanes[name]
	if l == nil {
		l = &lane{}
		s.lanes[name] = l
	}
	if l.fresh = true; canary {
		l.canary.add(took, s.size)
	} else {
		l.stable.add(took, s.size)
	}
}

// count takes nil for an answer. It returns why the canary must go, or "".
func (s *score) count(err error) string {
	if s.failures.add(err != nil, s.size) {
		s.recentFailures--
	}
	if err == nil {
		s.answered++
	} else {
		s.failed++
		s.recentFailures++
		s.lastError = fmt.Sprintf("%.*s", longestReason, err.Error())
	}
	samples := len(s.failures.values)
	if samples < s.plan.MinSamples || 100*float64(s.recentFailures) <= s.plan.MaxErrorsPercent*float64(samples) {
		return ""
	}
	return fmt.Sprintf("it failed %d of its last %d requests, and the limit is %g%%: %s", s.recentFailures, samples, s.plan.MaxErrorsPercent, s.lastError)
}

// tooSlow returns why the canary must go, or "".
func (s *score) tooSlow() string {
	for _, name := range slices.Sorted(maps.Keys(s.lanes)) {
		l := s.lanes[name]
		if !l.fresh || len(l.canary.values) < s.plan.MinSamples {
			continue
		}
		l.fresh = false
		canary, stable := latencyOf(l.canary.values), latencyOf(l.stable.values)
		if limit := s.plan.MaxLatencyMS; limit > 0 && canary.P95MS > limit {
			return fmt.Sprintf("its p95 in %s is %.1f ms, and the limit is %g ms", name, canary.P95MS, limit)
		}
		if limit := s.plan.MaxSlowdown; limit > 0 && stable.Samples >= s.plan.MinSamples &&
			canary.P50MS > max(limit*stable.P50MS, stable.P50MS+milliseconds(leastSlowdown)) {
			return fmt.Sprintf("its median in %s is %.1f ms against %.1f ms, and the limit is %g times", name, canary.P50MS, stable.P50MS, limit)
		}
	}
	return ""
}

func latencyOf(samples []time.Duration) Latency {
	if len(samples) == 0 {
		return Latency{}
	}
	sorted := slices.Sorted(slices.Values(samples))
	rank := func(fraction float64) float64 {
		return milliseconds(sorted[int(math.Ceil(fraction*float64(len(sorted))))-1])
	}
	return Latency{Samples: len(sorted), P50MS: rank(0.5), P95MS: rank(0.95)}
}
