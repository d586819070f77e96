package tune

import (
	"context"
	"flag"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

var surfaces = flag.Int("surfaces", 8, "how many made-up machines to search at each level of noise")

// machine is a made-up server. Times are in milliseconds.
type machine struct {
	overhead, perItem float64 // of a batch
	overlap           float64 // the share of a batch's time in which another instance can work
	thrash            float64 // what each further instance costs
	outside, ceiling  float64 // the time of the other steps, and the most that they pass in a millisecond
	tail              float64
	padded            bool // batches take the time of the next power of two
	seed              uint64
}

func newMachine(seed uint64) machine {
	r := rand.New(rand.NewPCG(seed, 1))
	between := func(low, high float64) float64 { return low * math.Pow(high/low, r.Float64()) }
	m := machine{
		overhead: between(0.3, 5), overlap: r.Float64(), thrash: between(0.005, 0.2), outside: between(0.05, 3),
		tail: between(1.1, 1.8), padded: r.IntN(2) == 0, seed: seed,
	}
	m.perItem = m.overhead * between(0.02, 3)
	m.ceiling = between(0.5, 5) / m.perItem
	return m
}

func (m machine) truth(p Point) Outcome {
	clients, instances := float64(p.Concurrency), float64(p.Instances)
	size := min(float64(p.Batch), max(1, clients/(instances+1)))
	wait := 0.0
	if delay := float64(p.DelayMicros) / 1000; size < float64(p.Batch) {
		size += (min(float64(p.Batch), clients) - size) * delay / (delay + m.overhead + m.outside)
		wait = delay * (1 - size/float64(p.Batch+1))
	}
	run := size
	if m.padded {
		run = (size + math.Exp2(math.Ceil(math.Log2(size)))) / 2
	}
	took := m.overhead + m.perItem*run
	capacity := size / took / (1 - m.overlap + m.overlap/instances) / (1 + m.thrash*(instances-1))
	rate := math.Pow(math.Pow(capacity, -6)+math.Pow(clients/(took+wait+m.outside), -6)+math.Pow(m.ceiling, -6), -1.0/6)
	rate *= math.Exp(0.03 * rand.New(rand.NewPCG(m.seed, uint64(p.Batch*100+p.Instances))).NormFloat64())
	return Outcome{
		PerSecond: 1000 * rate, P99Ms: clients / rate * m.tail * (1 + 0.05*instances + 0.3*min(1, size/clients)),
		MemoryBytes: int64(100 + 10*p.capacity()),
	}
}

// noisy also stalls one trial in twenty.
func (m machine) noisy(noise float64) measureFunc {
	r := rand.New(rand.NewPCG(m.seed, 2))
	return func(_ context.Context, p Point) (Outcome, error) {
		o, luck := m.truth(p), noise*r.NormFloat64()
		o.PerSecond *= math.Exp(luck)
		o.P99Ms *= math.Exp(-luck + 1.5*noise*r.NormFloat64())
		if noise > 0 && r.IntN(20) == 0 {
			o.PerSecond, o.P99Ms = o.PerSecond*0.9, o.P99Ms*1.5
		}
		return o, nil
	}
}

var testPoints = Space{Batches: []int{2, 4, 8, 16}, Delays: []time.Duration{0, time.Millisecond}, Instances: []int{1, 2, 3}}.points()

func searched(t *testing.T, limits Limits, full bool, measure measureFunc) *search {
	t.Helper()
	s := newSearch(testPoints, limits, full)
	if err := s.run(t.Context(), measure); err != nil {
		t.Fatal(err)
	}
	return s
}

func TestAThirdOfTheTrialsFindsTheBest(t *testing.T) {
	for _, noise := range []float64{0, 0.015, 0.03} {
		missed, broke := 0, 0
		for seed := range uint64(*surfaces) {
			m, r := newMachine(seed), rand.New(rand.NewPCG(seed, 3))
			var p99s []float64
			for _, p := range testPoints {
				p99s = append(p99s, m.truth(p).P99Ms)
			}
			slices.Sort(p99s)
			limits := Limits{P99Ms: 1.2 * p99s[10+r.IntN(len(p99s)-10)]}
			if seed%3 == 0 {
				limits.MemoryBytes = 180 + r.Int64N(200)
			}
			measure := m.noisy(noise)
			s := searched(t, limits, false, measure)
			if s.pick() == nil || len(s.trials) > len(testPoints)/3 {
				t.Fatalf("noise %g, machine %d: picked %v in %d trials of %d points", noise, seed, s.pick(), len(s.trials), len(testPoints))
			}
			best, picked := 0.0, m.truth(s.pick().Point)
			for _, p := range testPoints {
				if o := m.truth(p); o.P99Ms <= limits.P99Ms*(1-s.margin) && limits.fits(o.MemoryBytes) {
					best = max(best, o.PerSecond)
				}
			}
			if picked.P99Ms > limits.P99Ms || !limits.fits(picked.MemoryBytes) {
				t.Errorf("noise %g, machine %d: picked %+v against %+v", noise, seed, picked, limits)
			}
			if picked.PerSecond < 0.95*best {
				missed++
			}
			if again := []float64{p99Of(measure, s), p99Of(measure, s), p99Of(measure, s)}; median(again) > limits.P99Ms {
				broke++
			}
		}
		t.Logf("noise %g: of %d picks, %d were over 5%% short of the best, and %d broke the limit when measured again", noise, *surfaces, missed, broke)
		if allowed := int(math.Ceil(2 * noise * float64(*surfaces))); missed > allowed+*surfaces/100 || broke > allowed/2 {
			t.Errorf("noise %g: too many", noise)
		}
	}
}

func p99Of(measure measureFunc, s *search) float64 {
	o, _ := measure(context.Background(), s.pick().Point)
	return o.P99Ms
}

func TestAFullSweepMeasuresEveryPoint(t *testing.T) {
	s := searched(t, Limits{P99Ms: 1e6}, true, newMachine(1).noisy(0.02))
	if slices.ContainsFunc(s.standings, func(st Standing) bool { return st.Trials == 0 }) || s.pick().Trials < confirmations {
		t.Errorf("a point was left out, or the pick %+v was not confirmed", s.pick())
	}
}

func TestALuckyTrialIsNotPicked(t *testing.T) {
	m, seen := newMachine(2), map[Point]bool{}
	limits := Limits{P99Ms: m.truth(Point{Setting{8, 0, 2}, 16}).P99Ms}
	s := searched(t, limits, false, func(_ context.Context, p Point) (Outcome, error) {
		o := m.truth(p)
		if !seen[p] && p.Concurrency == 32 {
			o.PerSecond, o.P99Ms = o.PerSecond*2, limits.P99Ms/2
		}
		seen[p] = true
		return o, nil
	})
	if s.pick() == nil || m.truth(s.pick().Point).P99Ms > limits.P99Ms {
		t.Errorf("picked %+v under %+v", s.pick(), limits)
	}
}

func TestAnImpossibleLimitFindsTheNearest(t *testing.T) {
	m, least := newMachine(3), math.Inf(1)
	for _, p := range testPoints {
		least = min(least, m.truth(p).P99Ms)
	}
	if s := searched(t, Limits{P99Ms: least / 100}, false, m.noisy(0)); s.pick() != nil || s.nearest().P99Ms > 1.05*least {
		t.Errorf("picked %+v; the nearest is %+v, and the least p99 %g", s.pick(), s.nearest(), least)
	}
	if s := searched(t, Limits{P99Ms: 1e6, MemoryBytes: 1}, false, m.noisy(0)); s.pick() != nil || s.nearest().MemoryBytes != 120 {
		t.Errorf("picked %+v; the nearest is %+v", s.pick(), s.nearest())
	}
}

func TestTheSearchGoesRoundWhatRunsOutOfMemory(t *testing.T) {
	m, best := newMachine(4), 0.0
	measure := func(_ context.Context, p Point) (Outcome, error) {
		if p.capacity() > 12 {
			return Outcome{Failure: outOfMemory}, nil
		}
		return m.truth(p), nil
	}
	for _, p := range testPoints {
		o, _ := measure(t.Context(), p)
		best = max(best, o.PerSecond)
	}
	if s := searched(t, Limits{P99Ms: 1e6}, false, measure); s.pick() == nil || s.pick().PerSecond < 0.95*best {
		t.Errorf("picked %+v, and the best gives %g", s.pick(), best)
	}
}
