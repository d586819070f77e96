// Package tune searches a model's batch size, queue delay and instance count for the most throughput within limits
// on latency and memory, and writes the config that it finds.
package tune

import (
	"fmt"
	"math"
	"time"
)

const (
	// MaxConcurrency is the most clients in a trial.
	MaxConcurrency = 1024
	// maxPoints bounds the search's beliefs, which grow with its square.
	maxPoints = 2000
)

// Setting is what a config can say.
type Setting struct {
	// Batch is 0 for a model with no batch axis.
	Batch       int   `json:"max_batch_size"`
	DelayMicros int64 `json:"max_queue_delay_microseconds"`
	Instances   int   `json:"instances"`
}

func (s Setting) delay() time.Duration { return time.Duration(s.DelayMicros) * time.Microsecond }

// capacity is how many items the instances can work on at once.
func (s Setting) capacity() int { return max(s.Batch, 1) * s.Instances }

// Point is a setting under a load.
type Point struct {
	Setting
	Concurrency int `json:"concurrency"`
}

func (p Point) String() string {
	return fmt.Sprintf("batch %d, delay %v, instances %d, concurrency %d", p.Batch, p.delay(), p.Instances, p.Concurrency)
}

// Space is the values to combine.
type Space struct {
	Batches   []int
	Delays    []time.Duration
	Instances []int
	// Concurrencies, if empty, go from half to four times each setting's capacity.
	Concurrencies []int

	items int // in a request
}

// points keeps those of one batch size and instance count together, as they can share a loaded model.
func (s Space) points() (points []Point) {
	for _, batch := range s.Batches {
		delays := s.Delays
		if batch <= 1 { // nothing is joined, so nothing waits
			delays = []time.Duration{0}
		}
		for _, instances := range s.Instances {
			for _, delay := range delays {
				setting := Setting{batch, delay.Microseconds(), instances}
				for _, clients := range s.concurrencies(setting) {
					points = append(points, Point{setting, clients})
				}
			}
		}
	}
	return points
}

func (s Space) concurrencies(setting Setting) (ladder []int) {
	if len(s.Concurrencies) > 0 {
		return s.Concurrencies
	}
	for _, share := range []float64{0.5, 0.75, 1, 1.5, 2, 3, 4} {
		clients := min(int(math.Ceil(share*float64(setting.capacity())/float64(max(s.items, 1)))), MaxConcurrency)
		if len(ladder) == 0 || clients > ladder[len(ladder)-1] {
			ladder = append(ladder, clients)
		}
	}
	return ladder
}

// Limits are what a pick must keep.
type Limits struct {
	P99Ms float64 `json:"p99_ms"`
	// MemoryBytes is 0 for no limit.
	MemoryBytes int64 `json:"memory_bytes,omitempty"`
}

func (l Limits) fits(memory int64) bool { return l.MemoryBytes == 0 || memory <= l.MemoryBytes }

// The values of Outcome.Failure.
const (
	outOfMemory = "out_of_memory"
	notLoaded   = "not_loaded"
	failed      = "failed"
)

// Outcome is what a trial measured, or why it could not.
type Outcome struct {
	PerSecond   float64 `json:"per_second"`
	P50Ms       float64 `json:"p50_ms"`
	P99Ms       float64 `json:"p99_ms"`
	MeanBatch   float64 `json:"mean_batch"`
	MemoryBytes int64   `json:"memory_bytes"`
	Requests    int     `json:"requests"`
	Failure     string  `json:"failure,omitempty"`
	Error       string  `json:"error,omitempty"`
}

// Trial is one measurement of a point.
type Trial struct {
	Point
	Outcome
}

// rulesOut reports whether a failed trial shows that another point would fail too.
func (t Trial) rulesOut(p Point) bool {
	switch t.Failure {
	case outOfMemory:
		return p.Batch >= t.Batch && p.Instances >= t.Instances && p.Concurrency >= t.Concurrency
	case notLoaded:
		return p.Batch == t.Batch && p.Instances == t.Instances
	}
	return t.Failure != "" && p.Setting == t.Setting && p.Concurrency >= t.Concurrency
}
