package view

import "time"

const (
	// raiseAfter is longer than a passing truck or a change of exposure takes.
	raiseAfter = 8 * time.Second
	clearAfter = 3 * time.Second
)

// alarm turns the verdicts on single pictures into one steady fault.
type alarm struct {
	raised Faults
	last   Faults
	// faulty grows while pictures are faulty, in whatever way, and shrinks twice as fast while they are not.
	faulty time.Duration
	sound  time.Duration
	votes  [len(Precedence)]float32
}

// update takes one fault or none.
func (a *alarm) update(verdict Faults, elapsed time.Duration) Faults {
	// Only the time between two pictures that agree is known to have been one way or the other.
	switch {
	case verdict != 0 && a.last != 0:
		a.faulty = min(a.faulty+elapsed, raiseAfter)
	case verdict != 0:
		a.sound = 0
	case a.last == 0:
		a.faulty, a.sound = max(a.faulty-2*elapsed, 0), min(a.sound+elapsed, clearAfter)
	default:
		a.faulty = max(a.faulty-elapsed, 0)
	}
	a.last = verdict
	leader, holder := 0, float32(0)
	for i, fault := range Precedence {
		a.votes[i] *= float32(clearAfter) / float32(clearAfter+elapsed)
		if fault == verdict {
			a.votes[i]++
		}
		if a.votes[i] > a.votes[leader] {
			leader = i
		}
		if fault == a.raised {
			holder = a.votes[i]
		}
	}
	switch {
	case verdict == 0 && a.sound >= clearAfter:
		a.raised, a.faulty = 0, 0
	case verdict != 0 && (a.faulty >= raiseAfter || a.raised != 0) && a.votes[leader] > 2*holder:
		a.raised = Precedence[leader]
	}
	return a.raised
}

// calm says whether nothing is wrong or suspected, so that the picture may be learnt from.
func (a *alarm) calm() bool { return a.raised == 0 && a.last == 0 && a.faulty == 0 }
