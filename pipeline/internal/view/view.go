// Package view judges whether a camera's picture can be believed: whether it is frozen, covered, dark, blurred or moved.
// It has no clock and does no I/O.
package view

import "time"

// Faults is a set of faults.
type Faults uint8

// The faults.
const (
	Frozen Faults = 1 << iota
	Covered
	Dark
	Blurred
	Moved
)

// Precedence lists the faults from the one that explains most: a dark picture also looks blank, soft and still.
var Precedence = [...]Faults{Dark, Covered, Blurred, Frozen, Moved}

const (
	// maxStep is the most time that one sample accounts for, so that a gap in the stream proves nothing.
	maxStep = 6 * time.Second
	// A view is accepted once it has held for settleAfter. For learnFor, what leaves it is soon forgotten.
	settleAfter = 2 * time.Second
	learnFor    = 30 * time.Second
	// saveEvery is how often a slowly changing scene is worth saving.
	saveEvery = time.Hour
)

// Watch follows one camera. The zero value knows no view, and accepts the first that holds steady.
// It is for one goroutine at a time.
type Watch struct {
	memory
	now        scene
	motion     motion
	background background
	// picture is the alarm for all faults that are told from a single picture, but for a view that never was sharp.
	picture, softness alarm

	samples   int
	sampledAt time.Duration
	unsaved   time.Duration // since the oldest change that has not been saved
	mustSave  bool
	restored  bool
}

// memory is what outlasts a restart.
type memory struct {
	// accepted stays as it was learnt, so that no slow creep goes unseen. recent follows the scene.
	accepted, recent *reference
	age              time.Duration // of the accepted view, up to learnFor
	// soft marks a view that was blurred when learnt. The first sharp one replaces it.
	soft  bool
	usual light
}

// Due says whether to take a sample at this media time. The interval varies, so as not to keep step with a machine.
func (w *Watch) Due(at time.Duration) bool {
	interval := time.Duration(750+w.samples%3*100) * time.Millisecond
	return w.samples == 0 || at < w.sampledAt || at-w.sampledAt >= interval
}

// Update takes the sample for a media time, and returns the faults that now hold.
func (w *Watch) Update(at time.Duration, sample *Sample) Faults {
	elapsed := w.advance(at)
	w.now.measure(sample)
	verdict := w.judge()
	if w.restored {
		// Nothing speaks for a camera that comes back faulty, so it does not get the usual grace.
		w.picture.raised, w.restored = verdict, false
	}
	wasDark := w.picture.raised == Dark
	faults := w.picture.update(verdict, elapsed)
	w.mustSave = w.mustSave || wasDark != (faults == Dark)
	if w.picture.calm() {
		w.usual.follow(w.now.light, elapsed)
		w.learn(elapsed)
	}
	var soft Faults
	if w.soft && verdict&(Dark|Covered) == 0 {
		soft = Blurred
	}
	faults |= w.softness.update(soft, elapsed)
	// A blank picture has nothing in it that could change.
	if w.motion.update(&w.now, elapsed) && (faults|verdict)&(Dark|Covered) == 0 {
		faults |= Frozen
	} else if verdict&(Dark|Covered) != 0 {
		w.motion.revive()
	}
	return faults
}

// Suspected is the fault that the newest sample shows, whether or not it has lasted long enough to be raised.
func (w *Watch) Suspected() Faults { return w.picture.last }

func (w *Watch) advance(at time.Duration) (elapsed time.Duration) {
	if w.samples > 0 {
		elapsed = max(at-w.sampledAt, 0)
	}
	if elapsed > time.Minute && w.picture.raised != Dark {
		w.usual = light{} // night may have come meanwhile
	}
	w.samples, w.sampledAt = w.samples+1, at
	return min(elapsed, maxStep)
}

// Accept takes the sample as the right view from now on. It refuses one that shows too little, and returns why.
func (w *Watch) Accept(sample *Sample) (refused Faults) {
	w.now.measure(sample)
	switch {
	case w.now.light.Bright < pitchDark:
		return Dark
	case w.now.featureless():
		return Covered
	}
	w.memory, w.picture, w.restored, w.mustSave = memory{}, alarm{}, false, true
	return 0
}

// judge returns the fault that best explains the present picture, if any.
func (w *Watch) judge() Faults {
	now := &w.now
	if now.light.Bright < pitchDark {
		return Dark
	}
	settled := w.age >= settleAfter && (!w.soft || !w.sharpened())
	var recent comparison
	if settled {
		recent = compare(w.recent, now)
	}
	switch {
	case now.featureless() && !recent.recognisable():
		return Covered
	case now.light.fellFrom(w.usual):
		return Dark
	case !settled:
		return 0
	}
	verdict := recent.verdict()
	if w.age < learnFor {
		return verdict
	}
	accepted := compare(w.accepted, now)
	switch {
	case verdict == 0 && accepted.shifted(0.6): // the bar is high because this view may be years old
		return Moved
	case verdict != 0 && accepted.kept > 0.5 && accepted.verdict() == 0:
		return 0 // what had become part of the scene has left it
	}
	return verdict
}

func (c *comparison) verdict() Faults {
	blurred := c.blurred()
	if c.covered() && (!blurred || c.shading < 0.8 || c.contrast < 0.3) {
		if c.shifted(0.4) {
			return Moved // towards something blank
		}
		return Covered
	}
	shifted, swayed := c.shift(0.15)
	if shifted || !swayed && c.zoomedOrTurned() {
		return Moved
	}
	if blurred {
		return Blurred
	}
	if swayed {
		return 0
	}
	if scattered, near := c.scattered(); scattered || c.lost() && !near {
		return Moved
	}
	return 0
}

func (w *Watch) sharpened() bool { return w.now.sharpness() > 1.2*softEdge }

func (w *Watch) learn(elapsed time.Duration) {
	if w.soft && w.sharpened() {
		w.memory = memory{usual: w.usual}
	}
	if w.age < settleAfter && w.recent != nil {
		if c := compare(w.recent, &w.now); c.kept < 0.5 || w.soft != w.now.soft() {
			w.recent = nil
		}
	}
	if w.recent == nil {
		w.recent, w.age, w.soft, w.background = newReference(&w.now), 0, w.now.soft(), background{}
		w.accepted = w.recent
		return
	}
	if w.age >= learnFor {
		if w.background.absorb(w.recent, &w.now, elapsed, absorbAfter) || w.unsaved > 0 {
			w.unsaved += elapsed
		}
		w.mustSave = w.mustSave || w.unsaved >= saveEvery
		return
	}
	w.background.absorb(w.recent, &w.now, elapsed, max(w.age/3, settleAfter))
	wasSettled := w.age >= settleAfter
	if w.age += elapsed; w.age >= learnFor {
		accepted := *w.recent
		w.accepted = &accepted
	}
	w.mustSave = w.mustSave || w.age >= learnFor || !wasSettled && w.age >= settleAfter
}
