package rules

import (
	"slices"
	"time"

	"gantry/pipeline/count"
)

// A detector misses small things often, so an object lacks one only after lackTime, whatever the on delay.
const lackTime, lackFrames = 500 * time.Millisecond, 2

type rule struct {
	index  int
	config count.Rule
	zone   *zone // nil for the whole picture
	// first and second are Class and Without, or the two of Together.
	first, second int
	pairing       pairing
	latch
}

func (e *Engine) newRule(index int, config count.Rule) *rule {
	labels := config.Together
	if config.Without != "" {
		labels = [2]string{config.Class, config.Without}
	}
	r := &rule{index: index, config: config, first: e.classes[labels[0]], second: e.classes[labels[1]], pairing: pairing{level: headLevel}}
	if at := slices.IndexFunc(e.zones, func(z *zone) bool { return z.config.Name == config.Zone }); at >= 0 {
		r.zone = e.zones[at]
		r.zone.followed[r.first] = true
		r.zone.followed[r.second] = r.zone.followed[r.second] || config.Without == ""
	}
	return r
}

func (r *rule) names(class int) bool { return class == r.first || class == r.second }

// role is a subject's part in one rule. Each has delays of its own, so that brief faults of several do not add up.
type role struct {
	held streak // meeting the condition
	// For Without: equipped counts its sightings with the item since it last surely lacked it.
	offends  bool
	equipped int
}

// covers reports whether the subject is where the rule applies.
func (r *rule) covers(e *Engine, s *subject) bool {
	if r.zone != nil {
		return s.present && s.visits[r.zone.index].inside
	}
	return s.present && s.best > e.labels[s.class].Confidence
}

// judge reports whether the rule's state is now another.
func (r *rule) judge(e *Engine, frame *Frame) (changed bool) {
	var cause *subject
	var seen, presumed bool
	if r.config.Without != "" {
		cause, seen, presumed = r.without(e, frame)
	} else {
		cause, seen, presumed = r.together(e)
	}
	if !r.update(cause != nil, seen, presumed, e.step, r.config.OffDelay) {
		return false
	}
	event := count.Event{Kind: count.RuleCleared, Rule: r.config.Name, Zone: r.config.Zone}
	if r.on {
		event.Kind = count.RuleRaised
	}
	e.emit(event, cause)
	return true
}

// without returns a subject that has lacked the item for the on delay, and whether any keeps the rule raised.
func (r *rule) without(e *Engine, frame *Frame) (cause *subject, seen, presumed bool) {
	r.pairing.match(e, frame, r.first, r.config.Without)
	for _, holder := range r.pairing.holders {
		if s := holder.subject; s != nil && r.covers(e, s) {
			s.roles[r.index].observe(holder.item >= 0, e.step, r.config.OnDelay)
		}
	}
	for _, s := range e.subjects {
		if s.class != r.first {
			continue
		}
		role := &s.roles[r.index]
		if !r.covers(e, s) {
			role.held, role.offends, role.equipped = streak{}, false, 0
			continue
		}
		// One that has never been seen with the item may be the offender under another track, so it needs no delay to
		// keep the rule raised.
		lacks := role.held.frames > 0
		if role.offends || lacks && role.equipped == 0 {
			seen, presumed = seen || s.seen() && lacks, true
		}
		if cause == nil && role.offends && lacks && s.seen() {
			cause = s
		}
	}
	return cause, seen, presumed
}

func (o *role) observe(equipped bool, step, onDelay time.Duration) {
	o.held.note(!equipped, step)
	switch {
	case equipped:
		o.equipped++
		o.offends = o.offends && o.equipped < lackFrames // one stray box does not acquit
	case o.held.lasted(max(onDelay, lackTime), lackFrames), o.offends && o.held.lasted(lackTime, lackFrames):
		o.offends, o.equipped = true, 0
	}
}

// together returns one of a pair that has been there for the on delay, and whether any pair keeps the rule raised.
func (r *rule) together(e *Engine) (cause *subject, seen, presumed bool) {
	var present, inView, due [2]int
	for _, s := range e.subjects {
		if !r.names(s.class) {
			continue
		}
		covered, held := r.covers(e, s), &s.roles[r.index].held
		if held.note(covered, e.step); !covered {
			continue
		}
		which := 1
		if s.class == r.first {
			which = 0
		}
		present[which]++
		if !s.seen() {
			continue
		}
		inView[which]++
		if held.lasted(r.config.OnDelay, 1) {
			if due[which]++; which == 0 {
				cause = s
			}
		}
	}
	if !r.pair(due) {
		cause = nil
	}
	return cause, r.pair(inView), r.pair(present)
}

func (r *rule) pair(numbers [2]int) bool {
	if r.first == r.second {
		return numbers[0] > 1
	}
	return numbers[0] > 0 && numbers[1] > 0
}
