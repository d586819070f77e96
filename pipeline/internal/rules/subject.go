package rules

import (
	"slices"
	"time"

	"gantry/pipeline/internal/track"
	"gantry/pipeline/vision"
)

const (
	// graceTime is how long an object that is not seen still counts as there. One missed frame always does.
	graceTime = time.Second
	// An object that has stood for parkedAfter cannot have left unseen. It is remembered for as long as it had stood,
	// up to longestHidden.
	parkedAfter, longestHidden = 2 * time.Second, time.Minute
	// A new track is a lost object if their boxes overlap by sameObject, or by sameBox if their labels differ.
	sameObject, sameBox = 0.3, 0.7
)

// subject is an object in the world. It outlives its track, so that a new one can take over its history.
type subject struct {
	track   uint64
	tracked bool // the track has not ended
	blank   bool // it has no history: its track was lost, and another took that over
	class   int
	best    float32 // its highest score

	detected box // as last seen
	box      box // the same, but whole if a part was hidden
	expected box // by the tracker
	missed   int // frames since it was seen
	seenAt   time.Duration
	missedAt time.Duration // of the first frame after seenAt
	unseen   time.Duration // less the time in which the camera was blind
	present  bool          // seen, or missed so briefly that it counts as there

	rest   box // where it stands
	stood  time.Duration
	strays int // sightings in a row away from rest
	// obscured says that it is parked and partly hidden, so that its box does not show where it is.
	obscured bool

	paths  []path  // by line
	visits []visit // by zone
	roles  []role  // by rule
}

func (s *subject) seen() bool   { return s.missed == 0 && !s.blank }
func (s *subject) parked() bool { return s.stood >= parkedAfter }

// follow brings the subjects up to date with the tracks.
func (e *Engine) follow(frame *Frame) {
	for _, s := range e.subjects {
		if s.missed == 0 {
			s.missedAt = e.at
		}
		s.tracked, s.present = false, false
		s.missed++
	}
	// The tracker's boxes are smoothed, and so run on when their objects stop. Only what was detected is a position.
	for i := range frame.Detections {
		if d := &frame.Detections[i]; d.Track != 0 {
			if s := e.byTrack[d.Track]; s != nil {
				s.detected = d.Box
			}
		}
	}
	e.arrivals = e.arrivals[:0]
	for i := range frame.Objects {
		object := &frame.Objects[i]
		switch s := e.byTrack[object.ID]; {
		case object.Unseen == 0 && (s == nil || s.blank):
			e.arrivals = append(e.arrivals, object)
		case object.Unseen == 0:
			e.see(s, object, s.detected)
		case s != nil:
			s.tracked, s.present, s.expected = true, object.Visible, object.Box
		}
	}
	for _, object := range e.arrivals {
		if at := slices.IndexFunc(frame.Detections, func(d vision.Detection) bool { return d.Track == object.ID }); at >= 0 {
			e.arrive(object, frame.Detections[at].Box)
		}
	}
	settling := e.settling()
	for _, s := range e.subjects {
		if s.missed == 0 {
			continue
		}
		if !frame.Doubtful {
			s.unseen += e.step
		} else if s.unseen <= graceTime {
			s.missed = 1
		}
		s.present = !s.blank && (s.present || s.unseen <= graceTime || s.missed == 1 || settling && s.missed < settleFrames)
	}
}

func (e *Engine) see(s *subject, object *track.Object, detected box) {
	if object.Label != e.labels[s.class].Name {
		e.relabel(s, e.classes[object.Label])
	}
	s.tracked, s.present, s.missed, s.unseen = true, true, 0, 0
	s.seenAt = e.at
	s.detected, s.box, s.expected, s.best = detected, detected, object.Box, max(s.best, object.Score)
	pose := e.pose(s.box, s.rest)
	if s.obscured = pose == partlyHidden && s.parked(); s.obscured {
		s.box = s.rest
	}
	switch pose {
	case unmoved, partlyHidden:
	case uncovered:
		s.rest = s.box
	case moved:
		if s.strays++; s.strays > 1 || !s.parked() {
			s.rest, s.stood, s.strays = s.box, 0, 0
		}
		return
	}
	s.stood, s.strays = s.stood+e.step, 0
}

// relabel takes a subject out of whatever treats its new class in another way.
func (e *Engine) relabel(s *subject, class int) {
	for _, z := range e.zones {
		if z.classes[class] != z.classes[s.class] || !z.followed[class] {
			z.leave(e, s)
		}
	}
	for _, l := range e.lines {
		if !l.classes[class] {
			s.paths[l.index] = path{}
		}
	}
	clear(s.roles)
	s.class = class
}

// arrive gives a track that has no history that of the lost object where it appears, or else starts one.
func (e *Engine) arrive(object *track.Object, detected box) {
	class := e.classes[object.Label]
	isNew := e.byTrack[object.ID] == nil
	s := e.lostAt(class, object)
	if s == nil {
		s = e.newSubject(object.ID, class)
		s.rest = detected
	} else {
		e.release(s)
	}
	s.track, s.class, s.best = object.ID, class, max(s.best, justOver(e.lowestBars[class]))
	e.byTrack[object.ID] = s
	e.see(s, object, detected)
	if isNew && (!e.wasBlind || !e.settling()) {
		for _, l := range e.lines {
			if l.classes[class] && s.paths[l.index].side == 0 {
				l.follow(e, s, object.First)
			}
		}
	}
}

func (e *Engine) newSubject(id uint64, class int) *subject {
	s := &subject{track: id, class: class,
		paths: make([]path, len(e.lines)), visits: make([]visit, len(e.zones)), roles: make([]role, len(e.rules))}
	e.subjects = append(e.subjects, s)
	return s
}

// release parts a subject from its track. If that is found again, it must not pass for new and be followed from its first box.
func (e *Engine) release(s *subject) {
	if s.unseen > bridgeTime {
		clear(s.paths)
	}
	delete(e.byTrack, s.track)
	if s.tracked {
		blank := e.newSubject(s.track, s.class)
		blank.tracked, blank.blank, blank.missed = true, true, 1
		e.byTrack[s.track] = blank
	}
}

// lostAt returns the unseen subject that best fits a new track, or nil.
func (e *Engine) lostAt(class int, object *track.Object) (found *subject) {
	best := float32(sameObject)
	for _, s := range e.subjects {
		if s.missed == 0 || s.blank {
			continue
		}
		fit := max(s.box.overlap(object.Box), s.expected.overlap(object.Box))
		if e.byTrack[object.ID] == nil {
			if fit = max(fit, s.box.overlap(object.First)); fit < sameObject && e.lurched(s, object) {
				fit = sameObject
			}
		}
		if s.parked() && e.pose(object.Box, s.rest) == partlyHidden {
			fit = max(fit, sameObject)
		}
		if fit >= best && (s.class == class || fit >= sameBox && e.alike(s.class, class)) {
			found, best = s, fit
		}
	}
	return found
}

// forget ends the visits of a subject that is not coming back, and reports whether nothing of it is left.
func (e *Engine) forget(s *subject) bool {
	if s.blank {
		if !s.tracked && e.byTrack[s.track] == s {
			delete(e.byTrack, s.track)
		}
		return !s.tracked
	}
	if s.present || s.tracked || s.missed < settleFrames || s.parked() && s.unseen <= min(s.stood, longestHidden) {
		return false
	}
	awaited := false
	for _, z := range e.zones {
		if z.awaits(s) {
			awaited = true
		} else {
			z.leave(e, s)
		}
	}
	if !awaited {
		delete(e.byTrack, s.track)
	}
	return !awaited
}
