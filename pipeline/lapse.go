package pipeline

import "time"

const (
	// followStep is the longest time between results across which the tracker follows people at a walk.
	// On PETS09-S2L1 it misses 3% of crossings at 1 s, 8% at 1.4 s and 18% at 3 s.
	followStep = 1500 * time.Millisecond
	// lapseLimit is the sum of longer steps that makes a camera stale. One alone may be this long, as the rules bridge it.
	lapseLimit = 3 * time.Second
)

// lapses tells when lost pictures leave a camera's results too far apart for its lines to be counted.
// A long step in which nothing was lost is the camera's own rate, or its cap, and no lapse.
// It is pure: time is passed in. The zero value never finds one.
type lapses struct {
	longStep time.Duration

	// arrived and reported are the times of the last result's picture and of the result, or zero.
	arrived, reported time.Time
	lost              time.Time
	// debt rises with each lapse, and is paid off at half the speed of time. That and tooMany are the hysteresis.
	debt    time.Duration
	tooMany bool
}

func newLapses(config *CameraConfig) lapses {
	if len(config.Counting.Lines) == 0 {
		return lapses{}
	}
	return lapses{longStep: max(followStep, config.period()*3/2)}
}

// lose notes a picture that was wanted, and gave no result.
func (l *lapses) lose(now time.Time) {
	if l.longStep == 0 || l.reported.IsZero() {
		return
	}
	if l.lost = now; now.Sub(l.reported) > max(lapseLimit, l.longStep) {
		l.debt, l.tooMany = lapseLimit, true
	}
}

func (l *lapses) result(arrived, now time.Time) {
	if l.reported.IsZero() { // until now the camera was blind anyway, however long its first picture took
		arrived = now
	}
	step, long := max(arrived.Sub(l.arrived), 0), l.longStep
	if l.tooMany {
		long -= long / 5
	}
	if step > long && l.lost.After(l.arrived) {
		l.debt = min(l.debt+step, lapseLimit)
	} else {
		l.debt = max(l.debt-step/2, 0)
	}
	l.tooMany = l.debt == lapseLimit || l.tooMany && l.debt > 0
	l.arrived, l.reported = arrived, now
}

// restart forgets the past, as after an outage, which has a reason of its own.
func (l *lapses) restart() { *l = lapses{longStep: l.longStep} }
