package rules

import (
	"slices"
	"time"

	"gantry/pipeline/count"
)

// sizeSlack is the factor by which an object in a zone may outgrow its size limits.
const sizeSlack = 1.3

type zone struct {
	index  int
	config count.Zone
	area
	filter
	// followed has the zone's own classes, and those of the rules in it.
	followed []bool

	busy     streak
	occupied latch
	state    count.ZoneState
	// By class: what state holds, and room for working out the next.
	counts, next []int
}

func newZone(index int, config count.Zone, labels []Label) *zone {
	z := &zone{index: index, config: config, area: area{polygon: config.Polygon}, filter: newFilter(config.Filter, labels),
		counts: make([]int, len(labels)), next: make([]int, len(labels))}
	z.followed = slices.Clone(z.classes)
	z.publish(labels)
	return z
}

// visit is a subject's stay in one zone.
type visit struct {
	inside, dwelt bool
	since         time.Duration
	// track and class are those that it entered with, so that the events of one visit can be paired.
	track uint64
	class int

	returns         int // from just outside
	outside         bool
	beyond, resting streak

	// lingers says that it left narrowly, and stood at leftAt.
	lingers bool
	leftAt  point
}

// follow lets a subject in as soon as its anchor is, and out only when that is clearly so.
func (z *zone) follow(e *Engine, s *subject) {
	v := &s.visits[z.index]
	at, share := e.canvas.anchor(s.box, z.anchor), e.canvas.share(s.box)
	held := z.holds(at)
	if s.obscured {
		held = v.inside
	}
	if !v.inside {
		v.lingers = v.lingers && s.box.margins(at.minus(v.leftAt)) < 2
		if held && !v.lingers && s.best > z.bars[s.class] && z.fit(share, 1) {
			*v = visit{inside: true, since: e.at, track: s.track, class: s.class}
			z.emit(e, s, count.ZoneEntered)
		}
		return
	}
	var margins float64
	if !held {
		margins = z.margins(at, s.box)
	} else if v.outside {
		v.returns++
	}
	v.outside = !held
	v.resting.note(margins > restMargins, e.step)
	if 2*v.returns >= dithering {
		margins /= 2
	}
	v.beyond.note(margins > 1 || !z.fit(share, sizeSlack), e.step)
	switch {
	case margins > 2 && s.strays == 0 || v.beyond.frames > 1:
		z.leave(e, s)
	case v.resting.lasted(restTime, restFrames):
		z.leave(e, s)
		v.lingers, v.leftAt = true, at
	case z.config.Dwell > 0 && !v.dwelt && e.at-v.since >= z.config.Dwell:
		v.dwelt = true
		z.emit(e, s, count.ZoneDwell)
	}
}

// end closes the visit of a subject that was last seen clearly outside, or that the zone has stopped counting.
func (z *zone) end(e *Engine, s *subject) {
	if s.visits[z.index].beyond.frames > 0 || !s.present && !z.awaits(s) {
		z.leave(e, s)
	}
}

// awaits reports whether the off delay keeps the visit of a lost subject open.
func (z *zone) awaits(s *subject) bool {
	return s.visits[z.index].inside && s.parked() && s.unseen <= z.config.OffDelay
}

func (z *zone) leave(e *Engine, s *subject) {
	if s.visits[z.index].inside {
		z.emit(e, s, count.ZoneLeft)
		s.visits[z.index] = visit{}
	}
}

func (z *zone) emit(e *Engine, s *subject, kind count.Kind) {
	if v := &s.visits[z.index]; z.classes[v.class] {
		e.emit(count.Event{Kind: kind, Zone: z.config.Name, Track: v.track, Label: e.labels[v.class].Name, Dwell: s.seenAt - v.since}, s)
	}
}

// tally counts the zone, and reports whether its state is now another.
func (z *zone) tally(e *Engine) (changed bool) {
	clear(z.next)
	var seen, present bool
	for _, s := range e.subjects {
		if s.visits[z.index].inside && s.present && z.classes[s.class] {
			z.next[s.class]++
			seen, present = seen || s.seen(), true
		}
	}
	z.busy.note(present, e.step)
	// What is there when sight returns may have been there for long, and does not wait for the on delay.
	raise := seen && (e.settling() || z.busy.lasted(z.config.OnDelay, 1))
	changed = z.occupied.update(raise, seen, present, e.step, z.config.OffDelay)
	if !slices.Equal(z.next, z.counts) {
		z.counts, z.next = z.next, z.counts
		z.publish(e.labels)
		changed = true
	}
	z.state.Occupied = z.occupied.on
	return changed
}

func (z *zone) publish(labels []Label) {
	z.state.Count, z.state.ByLabel = 0, make(map[string]int, len(z.state.ByLabel))
	for class, label := range labels {
		if z.classes[class] {
			z.state.ByLabel[label.Name] = z.counts[class]
			z.state.Count += z.counts[class]
		}
	}
}
