// Package load sends requests at a set concurrency or arrival rate, times them, and makes their inputs.
// It knows no wire format: a request is a function.
package load

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"gantry/pipeline/infer"
)

// StableWindows is how many windows in a row must agree.
const StableWindows = 3

// Call makes one request. It is called from many goroutines, and must return soon after ctx ends.
type Call func(ctx context.Context) error

// Level is one amount of load. Set Concurrency or Rate.
type Level struct {
	// Concurrency is a number of clients, each of which calls again as soon as it has its answer.
	Concurrency int `json:"concurrency,omitempty"`
	// Rate is the requests due each second, however the earlier ones fare.
	Rate float64 `json:"rate,omitempty"`
	// Poisson spaces those at random, where otherwise they come evenly.
	Poisson bool `json:"poisson,omitempty"`
}

func (l Level) String() string {
	if l.Rate > 0 {
		return fmt.Sprintf("rate %.10g", l.Rate)
	}
	return fmt.Sprintf("concurrency %d", l.Concurrency)
}

// Options say how a level is measured. The zero value is usable.
type Options struct {
	// WarmUp is the time under load before the first window. It starts once a lone first request has been answered.
	// Unless it is 0, it also lasts until there have been as many answers as clients.
	WarmUp time.Duration
	// Window is the least length of a window, which ends with the next answer after that. 0 means a second.
	Window time.Duration
	// The measurement ends when it is stable and has MinWindows, or else at MaxWindows. 0 means 3 and 10.
	MinWindows, MaxWindows int
	// Tolerance is the fraction by which a stable window may differ from the whole measurement. 0 means 0.1.
	Tolerance float64
	// Timeout fails a request that long after it was sent. 0 means a minute.
	Timeout time.Duration
	// MaxInFlight bounds the requests that are out at a Rate. The others wait, with their clocks running. 0 means 1024.
	MaxInFlight int
	// OnMeasure, unless nil, is called when the warm-up is over, as for reading a server's counters.
	OnMeasure func()
}

func (o Options) withDefaults() Options {
	o.Window, o.Timeout = cmp.Or(o.Window, time.Second), cmp.Or(o.Timeout, time.Minute)
	o.MinWindows = cmp.Or(o.MinWindows, StableWindows)
	o.MaxWindows = cmp.Or(o.MaxWindows, max(10, o.MinWindows))
	o.Tolerance, o.MaxInFlight = cmp.Or(o.Tolerance, 0.1), cmp.Or(o.MaxInFlight, 1024)
	return o
}

// Result is a level's outcome. Every window counts, so that a stall cannot drop out of the figures.
type Result struct {
	Level
	Seconds float64 `json:"measured_s"`
	// Requests are those that succeeded within the windows.
	Requests  uint64  `json:"requests"`
	PerSecond float64 `json:"per_second"`
	// Latency runs from when a request was due. One that timed out, or that was given up at the end after waiting
	// longer than the median, counts with the time that it had waited. Other failures do not count.
	Latency Latency  `json:"latency_ms"`
	Stable  bool     `json:"stable"`
	Windows []Window `json:"windows"`
	// Arrivals is nil unless the level is a Rate.
	Arrivals *Arrivals `json:"arrivals,omitempty"`
	// Unfinished requests had been sent, and were given up at the end.
	Unfinished uint64 `json:"unfinished,omitempty"`
	// ClientLoad is the share of its processors that this process used.
	ClientLoad float64 `json:"client_load"`
	// Errors count from the first request on, the warm-up included.
	Errors       uint64            `json:"errors"`
	ErrorsByKind map[string]uint64 `json:"errors_by_kind,omitempty"`
	FirstError   string            `json:"first_error,omitempty"`
}

// Window is one stretch of a measurement.
type Window struct {
	Seconds   float64 `json:"seconds"`
	PerSecond float64 `json:"per_second"`
	Latency   Latency `json:"latency_ms"`
}

// Arrivals says how well a rate was kept.
type Arrivals struct {
	// Due is the requests whose time came within the windows.
	Due uint64 `json:"due"`
	// Sustained means that answers kept up with those.
	Sustained bool `json:"sustained"`
	// Held requests had to wait for MaxInFlight. Unsent ones were due, and had not left by the end.
	Held   uint64 `json:"held"`
	Unsent uint64 `json:"unsent"`
	// Lag is how late requests left through the client's own fault. It is part of their latency.
	Lag Latency `json:"client_lag_ms"`
}

// Latency is in milliseconds. The percentiles are exact to 0.2%.
type Latency struct {
	Mean float64 `json:"mean"`
	P50  float64 `json:"p50"`
	P95  float64 `json:"p95"`
	P99  float64 `json:"p99"`
	Max  float64 `json:"max"`
}

// errTimeout is the failure of a request that outlasted Options.Timeout.
var errTimeout = errors.New("no answer")

func kindOf(err error) string {
	switch {
	case errors.Is(err, errTimeout):
		return "timeout"
	case errors.Is(err, infer.ErrInvalid):
		return "invalid"
	case errors.Is(err, infer.ErrNotFound):
		return "not_found"
	case errors.Is(err, infer.ErrUnavailable):
		return "unavailable"
	}
	return "other"
}

func milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }
