package canary

import (
	"bytes"
	"encoding/json"
	"errors"
	"time"

	"gantry/pipeline/infer"
)

const (
	defaultShare = 10
	mostSamples  = 10_000
	longestLimit = time.Hour
)

// Plan says what a canary gets, and when it is rolled back. Its JSON is public.
type Plan struct {
	// SharePercent is of the requests that name no version. Nil is 10, or 0 beside a Shadow.
	SharePercent *float64 `json:"share_percent"`
	// Shadow names cameras.
	Shadow           []string `json:"shadow"`
	MaxErrorsPercent float64  `json:"max_errors_percent"`
	// MaxSlowdown bounds the ratio of the median latencies, and MaxLatencyMS the canary's p95. 0 is no bound.
	MaxSlowdown  float64 `json:"max_slowdown"`
	MaxLatencyMS float64 `json:"max_latency_ms"`
	MinSamples   int     `json:"min_samples"`
	TimeoutMS    float64 `json:"timeout_ms"`
}

// Order is what an act takes beside the model's name. Only a start reads the Plan.
type Order struct {
	// Version 0 is the running canary, or else the latest that is held and has not been rolled back.
	// A rollback may also name the version that serves.
	Version int64 `json:"version"`
	Plan
}

// DefaultOrder has the value of each field that a request leaves out.
func DefaultOrder() Order {
	return Order{Plan: Plan{MaxErrorsPercent: 5, MaxSlowdown: 2, MinSamples: 20, TimeoutMS: 10_000}}
}

// ParseOrder reads a JSON object, or nothing.
func ParseOrder(text []byte) (Order, error) {
	order := DefaultOrder()
	if len(bytes.TrimSpace(text)) == 0 {
		return order, nil
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(&order)
	if err == nil && decoder.More() {
		err = errors.New("more follows the object")
	}
	if err != nil {
		return order, invalid(`the body must be a JSON object such as {"share_percent":10}: %w`, err)
	}
	return order, nil
}

// Check names the first value that is out of range.
func (p Plan) Check() error {
	within := func(value, least, most float64) bool { return value >= least && value <= most }
	switch longest := milliseconds(longestLimit); {
	case !within(p.share(), 0, 100):
		return invalid("the share is %g; give a percentage from 0 to 100", p.share())
	case p.share() == 0 && len(p.Shadow) == 0:
		return invalid("the canary would get no work; give a share above 0, or a camera to shadow")
	case !within(p.MaxErrorsPercent, 0, 100):
		return invalid("the limit on errors is %g; give a percentage from 0 to 100", p.MaxErrorsPercent)
	case p.MaxSlowdown != 0 && !within(p.MaxSlowdown, 1, 1e6):
		return invalid("the limit on slowdown is %g; give a ratio from 1 to a million, or 0 for no limit", p.MaxSlowdown)
	case !within(p.MaxLatencyMS, 0, longest):
		return invalid("the limit on latency is %g ms; give up to an hour, or 0 for no limit", p.MaxLatencyMS)
	case p.MinSamples < 1 || p.MinSamples > mostSamples:
		return invalid("the least number of samples is %d; give 1 to %d", p.MinSamples, mostSamples)
	case !within(p.TimeoutMS, 1, longest):
		return invalid("the timeout is %g ms; give 1 ms to an hour", p.TimeoutMS)
	}
	return nil
}

func (p Plan) share() float64 {
	switch {
	case p.SharePercent != nil:
		return *p.SharePercent
	case len(p.Shadow) > 0:
		return 0
	}
	return defaultShare
}

func (p Plan) timeout() time.Duration { return time.Duration(p.TimeoutMS * float64(time.Millisecond)) }

func milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

func invalid(format string, args ...any) error {
	return infer.Errorf(infer.ErrInvalid, format, args...)
}
