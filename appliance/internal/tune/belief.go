package tune

import (
	"math"
	"slices"
)

// belief is a Gaussian process over the points: what the trials so far say of one quantity, as a logarithm, at all of them.
// The points are few and fixed, so it keeps their whole covariance, and a trial is one Kalman update.
type belief struct {
	mean       []float64
	covariance [][]float64
	noise      float64 // the variance of a trial
}

// habit is how a quantity is expected to vary, in standard deviations of its logarithm.
type habit struct {
	// smooth is shared by nearby points, engine by those of one batch size and instance count, and own by none.
	smooth, engine, own, noise float64
}

var (
	throughputHabit = habit{smooth: 0.5, engine: 0.04, own: 0.02, noise: 0.03}
	tailHabit       = habit{smooth: 0.25, engine: 0.04, own: 0.06, noise: 0.07}
	memoryHabit     = habit{smooth: 0.6, engine: 0.05, own: 0.01, noise: 0.01}
)

// nearness gives each pair of points a correlation, by Matérn's 3/2 kernel.
func nearness(points []Point) [][]float64 {
	var delays []int64
	for _, p := range points {
		delays = append(delays, p.DelayMicros)
	}
	slices.Sort(delays)
	delays = slices.Compact(delays)
	// A unit is about as far as a trial tells anything.
	places := make([][4]float64, len(points))
	for i, p := range points {
		doublings := func(n int) float64 { return math.Log2(float64(max(n, 1))) }
		places[i] = [4]float64{
			doublings(p.Batch) / 4, doublings(p.Instances) / 3, doublings(p.Concurrency) / 4, float64(slices.Index(delays, p.DelayMicros)) / 4,
		}
	}
	near := make([][]float64, len(points))
	for i, a := range places {
		near[i] = make([]float64, len(points))
		for j, b := range places[:i+1] {
			sum := 0.0
			for axis := range a {
				sum += (a[axis] - b[axis]) * (a[axis] - b[axis])
			}
			distance := math.Sqrt(3 * sum)
			near[i][j] = (1 + distance) * math.Exp(-distance)
			near[j][i] = near[i][j]
		}
	}
	return near
}

func newBelief(points []Point, near [][]float64, h habit) *belief {
	const unknownLevel = 1e4 // so wide that the first trial sets the level of all
	b := &belief{mean: make([]float64, len(points)), noise: h.noise * h.noise}
	for i, p := range points {
		row := make([]float64, len(points))
		for j, q := range points {
			row[j] = unknownLevel + h.smooth*h.smooth*near[i][j]
			if p.Batch == q.Batch && p.Instances == q.Instances {
				row[j] += h.engine * h.engine
			}
		}
		row[i] += h.own * h.own
		b.covariance = append(b.covariance, row)
	}
	return b
}

func (b *belief) observe(at int, value float64) {
	with := slices.Clone(b.covariance[at])
	variance, surprise := with[at]+b.noise, value-b.mean[at]
	for i, row := range b.covariance {
		gain := with[i] / variance
		b.mean[i] += gain * surprise
		for j, c := range with {
			row[j] -= gain * c
		}
	}
}

func (b *belief) spread(at int) float64 { return math.Sqrt(max(b.covariance[at][at], 1e-12)) }

// logBelow is the logarithm of the chance that a standard normal value is under z. It keeps falling where the chance underflows.
func logBelow(z float64) float64 {
	if z < -30 {
		return -z*z/2 - math.Log(-z)
	}
	return math.Log(math.Erfc(-z/math.Sqrt2) / 2)
}

// logGain is the logarithm of the expected amount by which the quantity at a point passes a mark.
func (b *belief) logGain(at int, mark float64) float64 {
	spread := b.spread(at)
	z := (b.mean[at] - mark) / spread
	if z < -6 {
		return math.Log(spread/(z*z*math.Sqrt(2*math.Pi))) - z*z/2
	}
	return math.Log(spread * (z*math.Erfc(-z/math.Sqrt2)/2 + math.Exp(-z*z/2)/math.Sqrt(2*math.Pi)))
}
