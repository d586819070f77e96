package bench

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

const reportSchema = 1

// Report is the outcome of one measurement. Its JSON is described in docs/bench.md.
type Report struct {
	Schema    int    `json:"schema"`
	Benchmark string `json:"benchmark"`
	Card      string `json:"card,omitempty"`
	Processor string `json:"processor"`
	Cores     int    `json:"cores"`
	Engine    string `json:"engine"`
	Precision string `json:"precision"`

	Width  int `json:"width"`
	Height int `json:"height"`
	// Concurrency is the clients of a JPEG measurement, and Streams the decoders of a video one.
	Concurrency int `json:"concurrency,omitempty"`
	Streams     int `json:"streams,omitempty"`

	WarmUpSeconds float64 `json:"warm_up_s"`
	// Warm is false if the warm-up ran out of time, or kernels were chosen during the measurement.
	Warm    bool    `json:"warm"`
	Seconds float64 `json:"measured_s"`

	Pictures  int      `json:"pictures"`
	PerSecond float64  `json:"per_second"`
	Latency   Latency  `json:"latency_ms"`
	MeanBatch float64  `json:"mean_batch"`
	MeanBoxes *float64 `json:"mean_boxes,omitempty"`
	Stages    []Stage  `json:"stages,omitempty"`
	// Fused means that the stage "network" includes letterbox and NMS.
	Fused bool `json:"fused,omitempty"`
	// OutsideNetwork is the share of a picture's time, and is given only if the pictures went one at a time.
	OutsideNetwork *float64          `json:"outside_network,omitempty"`
	Decoders       map[string]uint64 `json:"decoders,omitempty"`
	DeviceBytes    *int              `json:"device_bytes,omitempty"`

	Beside  *Peer    `json:"beside,omitempty"`
	Cameras *Cameras `json:"cameras,omitempty"`
	Search  *Search  `json:"search,omitempty"`

	Failures
	Notes []string `json:"notes,omitempty"`
}

// Stage is the mean time that a picture spends in one place. A batch's time counts in full for each picture in it.
type Stage struct {
	Name         string  `json:"name"`
	Milliseconds float64 `json:"ms"`
}

// Peer is what a measurement is compared with, timed in the same run.
type Peer struct {
	Name      string   `json:"name"`
	PerSecond float64  `json:"per_second"`
	Latency   *Latency `json:"latency_ms,omitempty"`
	// Ratio is how many times as fast as the peer Gantry was.
	Ratio float64 `json:"ratio"`
}

// Failures counts what went wrong.
type Failures struct {
	Errors     uint64 `json:"errors"`
	FirstError string `json:"first_error,omitempty"`
}

func (f *Failures) add(count uint64, cause string) {
	if count > 0 {
		f.Errors, f.FirstError = f.Errors+count, cmp.Or(f.FirstError, cause)
	}
}

// Err is not nil if any error was counted.
func (f Failures) Err() error {
	if f.Errors == 0 {
		return nil
	}
	return fmt.Errorf("the figures do not count, as the run had errors (%d); the first: %s", f.Errors, f.FirstError)
}

// Latency is in milliseconds.
type Latency struct {
	Mean float64 `json:"mean"`
	P50  float64 `json:"p50"`
	P95  float64 `json:"p95"`
	P99  float64 `json:"p99"`
	Max  float64 `json:"max"`
}

// latencyOf sorts the times. A percentile is the least of them that so many in a hundred do not exceed.
func latencyOf(times []time.Duration) Latency {
	if len(times) == 0 {
		return Latency{}
	}
	slices.Sort(times)
	var sum time.Duration
	for _, t := range times {
		sum += t
	}
	at := func(percent int) float64 { return milliseconds(times[(len(times)*percent+99)/100-1]) }
	return Latency{Mean: milliseconds(sum) / float64(len(times)), P50: at(50), P95: at(95), P99: at(99), Max: at(100)}
}

func milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

// ratio is 0 where there is nothing to divide by, as JSON has no infinity.
func ratio(a, b float64) float64 {
	if b == 0 {
		return 0
	}
	return a / b
}

// newReport has what every measurement says: the machine, and how the window went.
func (b *Bench) newReport(benchmark string, w *window, failures Failures) *Report {
	r := &Report{
		Schema: reportSchema, Benchmark: benchmark, Engine: b.Detector.Engine(), Precision: b.Detector.Precision(),
		WarmUpSeconds: w.warmedFor.Seconds(), Warm: w.warm && !w.tuned, Seconds: w.length().Seconds(),
		DeviceBytes: w.memory, Failures: failures,
	}
	r.describeMachine()
	switch {
	case !w.warm:
		r.Notes = append(r.Notes, fmt.Sprintf("not warm after %v, so the figures may be low; raise --warm-up", b.WarmUp))
	case w.tuned:
		r.Notes = append(r.Notes, "GPU kernels were tuned during the measurement, so the figures may be low; they are kept, so run it again")
	}
	return r
}

func (r *Report) setResults(s summary) {
	r.Pictures, r.PerSecond, r.Latency, r.MeanBoxes = s.count, s.perSecond, s.latency, &s.boxes
}
