package tune

import (
	"math"
	"slices"
)

// The margin under the p99 limit follows the noise, between these.
const leastMargin, mostMargin = 0.05, 0.2

// Standing sums up the trials of one point.
type Standing struct {
	Point
	Trials int `json:"trials"`
	// PerSecond, P99Ms and MeanBatch are medians. WorstP99Ms and MemoryBytes are the highest.
	PerSecond   float64 `json:"per_second"`
	P99Ms       float64 `json:"p99_ms"`
	WorstP99Ms  float64 `json:"worst_p99_ms"`
	MeanBatch   float64 `json:"mean_batch"`
	MemoryBytes int64   `json:"memory_bytes"`

	outcomes []Outcome
	ruledOut bool
}

func (s *Standing) add(o Outcome) {
	s.outcomes = append(s.outcomes, o)
	s.Trials, s.WorstP99Ms, s.MemoryBytes = len(s.outcomes), max(s.WorstP99Ms, o.P99Ms), max(s.MemoryBytes, o.MemoryBytes)
	s.PerSecond = s.median(func(o Outcome) float64 { return o.PerSecond })
	s.P99Ms = s.median(func(o Outcome) float64 { return o.P99Ms })
	s.MeanBatch = s.median(func(o Outcome) float64 { return o.MeanBatch })
}

func (s *Standing) median(of func(Outcome) float64) float64 {
	var values []float64
	for _, o := range s.outcomes {
		values = append(values, of(o))
	}
	return median(values)
}

func median(values []float64) float64 {
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

// lacks is how many more good trials would confirm the point. A stall of the machine can strike any point,
// so one p99 over the limit is forgiven among thorough trials.
func (s *Standing) lacks(limits Limits) int {
	over := 0
	for _, o := range s.outcomes {
		if o.P99Ms > limits.P99Ms {
			over++
		}
	}
	return max(max(confirmations, over*thorough)-s.Trials, 0)
}

// holds reports whether the point's usual trial keeps the limits.
func (s *Standing) holds(limits Limits, margin float64) bool {
	return s.Trials > 0 && !s.ruledOut && limits.fits(s.MemoryBytes) && s.P99Ms <= limits.P99Ms*(1-margin)
}

// excess is how many times too high the worse of the point's p99 and memory is.
func (s *Standing) excess(limits Limits) float64 {
	if limits.MemoryBytes == 0 {
		return s.P99Ms / limits.P99Ms
	}
	return max(s.P99Ms/limits.P99Ms, float64(s.MemoryBytes)/float64(limits.MemoryBytes))
}

// marginFor is about two standard deviations of a p99, judged by how a point's trials differ from each other.
func marginFor(standings []Standing) float64 {
	// The median difference of two normal values is 0.95 of their deviation. These stand in until there are real ones.
	differences := []float64{0.03, 0.04, 0.05}
	for _, s := range standings {
		for i, a := range s.outcomes {
			for _, b := range s.outcomes[:i] {
				differences = append(differences, math.Abs(math.Log(a.P99Ms/b.P99Ms)))
			}
		}
	}
	return min(max(1-math.Exp(-2*median(differences)/0.95), leastMargin), mostMargin)
}
