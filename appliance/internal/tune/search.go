package tune

import (
	"cmp"
	"context"
	"math"
	"slices"
)

const (
	// leastBudget lets a small space be searched and its winner confirmed.
	leastBudget = 12
	// A pick needs confirmations trials, and gets up to thorough while the budget lasts.
	confirmations, thorough = 3, 5
	// sweepFinals is the trials that a full sweep has for confirming.
	sweepFinals = 24
	// reloadCost is by how much, as a logarithm, a point must promise more to be worth loading the model again.
	reloadCost = 0.5
)

// measureFunc runs a trial. An error ends the search; a point's own failure is in the Outcome.
type measureFunc func(context.Context, Point) (Outcome, error)

// search spends its trials first where they promise most, and then on telling the leaders apart and confirming them.
type search struct {
	limits    Limits
	full      bool
	budget    int
	standings []Standing
	trials    []Trial
	margin    float64
	// By Little's law the mean latency is concurrency over throughput. So the p99 is believed in as tail, its ratio to that,
	// which varies far less.
	throughput, tail *belief
	memory           *belief // nil without a limit
}

func newSearch(points []Point, limits Limits, full bool) *search {
	near := nearness(points)
	s := &search{
		limits: limits, full: full, budget: max(len(points)/3, leastBudget), margin: marginFor(nil),
		throughput: newBelief(points, near, throughputHabit), tail: newBelief(points, near, tailHabit),
	}
	if full {
		s.budget = len(points) + sweepFinals
	}
	if limits.MemoryBytes > 0 {
		s.memory = newBelief(points, near, memoryHabit)
	}
	for _, p := range points {
		s.standings = append(s.standings, Standing{Point: p})
	}
	return s
}

func (s *search) run(ctx context.Context, measure measureFunc) error {
	for len(s.trials) < s.budget {
		at := s.next()
		if at < 0 {
			break
		}
		outcome, err := measure(ctx, s.standings[at].Point)
		if err != nil {
			return err
		}
		s.record(at, outcome)
	}
	return nil
}

func (s *search) record(at int, o Outcome) {
	trial := Trial{s.standings[at].Point, o}
	s.trials = append(s.trials, trial)
	if o.Failure != "" {
		for i := range s.standings {
			other := &s.standings[i]
			other.ruledOut = other.ruledOut || i == at || other.Trials == 0 && trial.rulesOut(other.Point)
		}
		return
	}
	s.standings[at].add(o)
	if s.budget-len(s.trials) >= confirmations { // later, no trials would be left to replace a pick that it unseats
		s.margin = marginFor(s.standings)
	}
	s.throughput.observe(at, math.Log(o.PerSecond))
	s.tail.observe(at, math.Log(o.P99Ms*o.PerSecond/float64(trial.Concurrency)))
	if s.memory != nil {
		s.memory.observe(at, math.Log(float64(max(o.MemoryBytes, 1))))
	}
}

// next returns the point to measure, or -1 when no trial would change the pick.
func (s *search) next() int {
	fresh := func(st *Standing) bool { return st.Trials == 0 }
	switch first := s.best(fresh, func(at int) float64 { return float64(-at) }); {
	case first < 0:
		return s.finalist()
	case s.full || len(s.trials) == 0: // the lightest point shows the least latency and memory that there can be
		return first
	case s.budget-len(s.trials) <= max(s.budget/3, confirmations+2):
		if at := s.finalist(); at >= 0 {
			return at
		}
		if s.budget-len(s.trials) < confirmations { // a new point could not be confirmed
			return -1
		}
	}
	leader, last := s.leader(false), s.trials[len(s.trials)-1]
	return s.best(fresh, func(at int) float64 {
		score := s.logChance(at)
		if leader >= 0 {
			score += s.throughput.logGain(at, s.throughput.mean[leader])
		}
		if p := s.standings[at]; p.Batch != last.Batch || p.Instances != last.Instances {
			score -= reloadCost
		}
		return score
	})
}

// finalist returns a measured point to measure again, or -1.
func (s *search) finalist() int {
	left, champion := s.budget-len(s.trials), s.leader(true)
	score := func(at int) float64 { return s.hope(at) + 0.01*s.logChance(at) }
	switch {
	case champion < 0 && left < confirmations: // the last chance of any pick goes to a point well under the limit
		score = func(at int) float64 {
			return s.hope(at) - 10*max(0, math.Log(1.5*s.standings[at].WorstP99Ms/s.limits.P99Ms))
		}
	case champion < 0:
		score = func(at int) float64 { return s.hope(at) + s.logChance(at) }
	}
	challenger := s.best(func(st *Standing) bool {
		lacks := st.lacks(s.limits)
		if st.Trials == 0 || st.Trials >= thorough || max(lacks, 1) > left {
			return false
		}
		if st.Trials+lacks > confirmations { // it has been over the limit
			return champion >= 0 && st.Trials+lacks == thorough && s.mayHaveStalled(st)
		}
		return st.holds(s.limits, s.margin/2) && (lacks > 0 || !st.holds(s.limits, s.margin))
	}, score)
	switch {
	case champion < 0, challenger >= 0 && s.hope(challenger) > s.merit(champion)+0.01:
		return challenger
	case s.standings[champion].Trials < thorough && left > thorough-s.standings[champion].Trials+1: // enough is left to replace it
		return champion
	}
	return -1
}

// mayHaveStalled reports whether a point that was once over the limit has also been well under it.
func (s *search) mayHaveStalled(st *Standing) bool {
	least := slices.MinFunc(st.outcomes, func(a, b Outcome) int { return cmp.Compare(a.P99Ms, b.P99Ms) })
	return s.limits.fits(st.MemoryBytes) && least.P99Ms <= s.limits.P99Ms*(1-s.margin)
}

// merit is the logarithm of a measured point's throughput. Its neighbours have a say, which tempers a lucky trial.
func (s *search) merit(at int) float64 {
	return (s.throughput.mean[at] + math.Log(s.standings[at].PerSecond)) / 2
}

func (s *search) hope(at int) float64 { return s.merit(at) + s.throughput.spread(at)/2 }

// logChance is the logarithm of the chance that a point keeps the limits.
func (s *search) logChance(at int) float64 {
	p99 := s.tail.mean[at] + math.Log(float64(s.standings[at].Concurrency)) - s.throughput.mean[at]
	chance := logBelow((math.Log(s.limits.P99Ms*(1-s.margin)) - p99) / math.Hypot(s.tail.spread(at), s.throughput.spread(at)))
	if s.memory != nil {
		chance += logBelow((math.Log(float64(s.limits.MemoryBytes)) - s.memory.mean[at]) / s.memory.spread(at))
	}
	return chance
}

// leader is the fastest point that keeps the limits, or -1. Of two about as fast, it is the one
// with the lower latency: half the p99 is worth 1% of throughput.
func (s *search) leader(confirmed bool) int {
	return s.best(func(st *Standing) bool {
		return (!confirmed || st.lacks(s.limits) == 0) && st.holds(s.limits, s.margin)
	},
		func(at int) float64 { return s.merit(at) - 0.01*math.Log2(s.standings[at].P99Ms) })
}

// pick is nil if no point was confirmed.
func (s *search) pick() *Standing { return s.standing(s.leader(true)) }

// nearest is nil if every trial failed.
func (s *search) nearest() *Standing {
	return s.standing(s.best(func(st *Standing) bool { return st.Trials > 0 }, func(at int) float64 { return -s.standings[at].excess(s.limits) }))
}

func (s *search) standing(at int) *Standing {
	if at < 0 {
		return nil
	}
	return &s.standings[at]
}

// best returns the point with the highest score of those that are admitted and not ruled out, or -1.
func (s *search) best(admit func(*Standing) bool, score func(at int) float64) int {
	found, highest := -1, 0.0
	for at := range s.standings {
		if st := &s.standings[at]; !st.ruledOut && admit(st) {
			if value := score(at); found < 0 || value > highest {
				found, highest = at, value
			}
		}
	}
	return found
}
