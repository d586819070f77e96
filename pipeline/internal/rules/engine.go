// Package rules turns tracks into the states and events of zones, lines and rules. It is pure: time is passed in.
package rules

import (
	"slices"
	"time"

	"gantry/pipeline/count"
	"gantry/pipeline/internal/track"
	"gantry/pipeline/vision"
)

const (
	// After blindness, the tracker needs this long to confirm what is in view.
	settleTime, settleFrames = time.Second, 4
	// blindStep is the most that a spell of blindness adds to any delay.
	blindStep = 200 * time.Millisecond
	// bridgeTime is the longest blindness, or break between two tracks, across which a path is believed.
	bridgeTime = 3 * time.Second
)

// Label is a class that the camera reports.
type Label struct {
	Name string
	// Confidence is the camera's for this label.
	Confidence float32
}

// Frame is one picture's input. It is borrowed.
type Frame struct {
	// At is media time, and rises.
	At time.Duration
	// Resumed says that the camera has been blind since the last frame.
	Resumed bool
	// Doubtful says that the camera may be going blind, so that an object's absence proves nothing.
	Doubtful bool
	// Detections are the admitted boxes, with their tracks set. Starters marks those that could start one.
	Detections []vision.Detection
	Starters   []bool
	Objects    []track.Object
}

// Engine is one camera's zones, lines and rules.
type Engine struct {
	labels     []Label
	classes    map[string]int // places in labels
	lowestBars []float32
	sizes      sizes
	masks      []mask
	zones      []*zone
	lines      []*line
	rules      []*rule

	canvas   canvas
	resized  bool
	at, step time.Duration
	sighted  streak // since the start, or blindness
	// wasBlind says that sighted began after blindness, when a track's first box may be from a time that does not count.
	wasBlind bool

	subjects []*subject
	byTrack  map[uint64]*subject
	arrivals []*track.Object
	events   []count.Event

	zoneStates map[string]count.ZoneState
	ruleStates map[string]bool
}

// New checks a config against the camera's labels.
func New(config count.Config, labels []Label) (*Engine, error) {
	if err := check(config, labels); err != nil {
		return nil, err
	}
	e := &Engine{labels: labels, classes: map[string]int{}, sizes: sizes{config.MinSize, config.MaxSize}, byTrack: map[uint64]*subject{}}
	for class, label := range labels {
		e.classes[label.Name] = class
	}
	for _, m := range config.Masks {
		e.masks = append(e.masks, mask{area{polygon: m.Polygon}, newFilter(count.Filter{Classes: m.Classes, Anchor: m.Anchor}, labels)})
	}
	for i, z := range config.Zones {
		e.zones = append(e.zones, newZone(i, z, labels))
	}
	for i, l := range config.Lines {
		e.lines = append(e.lines, &line{index: i, config: l, filter: newFilter(l.Filter, labels)})
	}
	for i, r := range config.Rules {
		e.rules = append(e.rules, e.newRule(i, r))
	}
	for class := range labels {
		e.lowestBars = append(e.lowestBars, e.lowestBar(class))
	}
	e.publishZones()
	e.publishRules()
	return e, nil
}

// Resize sets the size of the pictures that follow, in pixels.
func (e *Engine) Resize(width, height int) {
	to := canvas{float64(max(width, 1)), float64(max(height, 1))}
	if to == e.canvas {
		return
	}
	for _, s := range e.subjects {
		x, y := float32(to.width/e.canvas.width), float32(to.height/e.canvas.height)
		s.box, s.rest, s.expected = s.box.scaled(x, y), s.rest.scaled(x, y), s.expected.scaled(x, y)
	}
	e.canvas, e.resized = to, true
	for i := range e.masks {
		e.masks[i].layOut(to)
	}
	for _, z := range e.zones {
		z.layOut(to)
	}
	for _, l := range e.lines {
		l.layOut(to)
	}
}

// Update returns the events that a frame causes, which the caller owns, and whether Zones or Rules is now another.
// It is not called while the camera is blind.
func (e *Engine) Update(frame *Frame) (events []count.Event, changed bool) {
	if len(e.zones)+len(e.lines)+len(e.rules) == 0 {
		return nil, false
	}
	e.advance(frame)
	e.follow(frame)
	for _, s := range e.subjects {
		e.move(s)
	}
	e.subjects = slices.DeleteFunc(e.subjects, e.forget)

	var zonesChanged, rulesChanged bool
	for _, z := range e.zones {
		zonesChanged = z.tally(e) || zonesChanged
	}
	for _, r := range e.rules {
		rulesChanged = r.judge(e, frame) || rulesChanged
	}
	if zonesChanged {
		e.publishZones()
	}
	if rulesChanged {
		e.publishRules()
	}
	events, e.events = e.events, nil
	return events, zonesChanged || rulesChanged
}

// Finish returns the events that were waiting for more pictures when a recording ended.
func (e *Engine) Finish() (events []count.Event) {
	for _, s := range e.subjects {
		e.endPaths(s)
		for _, z := range e.zones {
			z.end(e, s)
		}
	}
	events, e.events = e.events, nil
	return events
}

// Zones holds every zone by name. The map is never changed.
func (e *Engine) Zones() map[string]count.ZoneState { return e.zoneStates }

// Rules holds every rule by name. The map is never changed.
func (e *Engine) Rules() map[string]bool { return e.ruleStates }

func (e *Engine) advance(frame *Frame) {
	gap := max(frame.At-e.at, 0)
	e.at, e.step = frame.At, gap
	if e.sighted.frames > 0 && (frame.Resumed || e.resized) {
		e.step, e.sighted, e.wasBlind = min(gap, blindStep), streak{}, true
		if gap > bridgeTime || e.resized {
			for _, s := range e.subjects {
				e.endPaths(s)
				clear(s.paths)
			}
		}
	}
	e.resized = false
	e.sighted.note(true, e.step)
}

func (e *Engine) settling() bool { return !e.sighted.lasted(settleTime, settleFrames) }

// move takes a subject across lines and borders. Only a box that was really seen can do that.
func (e *Engine) move(s *subject) {
	switch {
	case s.seen():
		for _, l := range e.lines {
			if l.classes[s.class] && !s.obscured {
				l.follow(e, s, s.box)
			}
		}
		for _, z := range e.zones {
			if z.followed[s.class] {
				z.follow(e, s)
			}
		}
	case !s.present:
		e.endPaths(s)
	}
}

func (e *Engine) endPaths(s *subject) {
	for _, l := range e.lines {
		l.end(e, s)
	}
}

// emit fills in the object's fields, but for those that are set.
func (e *Engine) emit(event count.Event, s *subject) {
	if s != nil {
		event.Box = s.box
		if event.Track == 0 {
			event.Track, event.Label = s.track, e.labels[s.class].Name
		}
	}
	e.events = append(e.events, event)
}

func (e *Engine) publishZones() {
	e.zoneStates = make(map[string]count.ZoneState, len(e.zones))
	for _, z := range e.zones {
		e.zoneStates[z.config.Name] = z.state
	}
}

func (e *Engine) publishRules() {
	e.ruleStates = make(map[string]bool, len(e.rules))
	for _, r := range e.rules {
		e.ruleStates[r.config.Name] = r.on
	}
}
