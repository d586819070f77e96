package pipeline

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"gantry/pipeline/count"
	"gantry/pipeline/decode"
	"gantry/pipeline/internal/rules"
	"gantry/pipeline/internal/track"
	"gantry/pipeline/vision"
)

// sight is what a picture gives to a State. It is never changed, and stays the same one while its contents would.
type sight struct {
	fault    Reason // of the picture, or ReasonOK
	warnings []Reason
	counts   map[string]int
	zones    map[string]count.ZoneState
	rules    map[string]bool
	classes  map[string]Class
}

// describe fills in a state that has its Reason. s may be nil unless that is ReasonOK.
func (s *sight) describe(state *State) {
	state.Quality = state.Reason.quality()
	state.Counts, state.Zones, state.Rules, state.Classes, state.Warnings = nil, nil, nil, nil, nil
	if s != nil && state.Reason == s.fault {
		state.Warnings = s.warnings
	}
	if state.Quality == Good {
		state.Counts, state.Zones, state.Rules, state.Classes = s.counts, s.zones, s.rules, s.classes
	}
}

// scene is one picture and what was found in it.
type scene struct {
	at            time.Duration // media time
	width, height int
	picture       *vision.Picture      // nil if there are only boxes
	found         [][]vision.Detection // by detector; borrowed
	classes       []Class              // by reading; borrowed
	// blind says that the camera's state will not be good whatever the picture shows, and resumed that it has not been.
	blind, resumed bool
	// unchanged says that the models have not run, and the gate has found and classes.
	unchanged bool
}

// observer is all that comes after detection, for both Camera and Replay: filters, tracker, picture checks and rules.
// One goroutine uses it at a time.
type observer struct {
	model      string
	detectors  []*Detector
	readings   []reading
	labels     []rules.Label
	bars       [][]float32  // the score that a box must exceed, by detector and place in labels
	thresholds []Thresholds // what each detector is asked for

	tracker *track.Tracker
	engine  *rules.Engine
	view    *viewWatch
	gate    *gate

	sight       *sight
	interrupted bool // the engine has missed a picture
	frame       rules.Frame
	confident   []bool // of frame.Detections
	counts      []int  // by place in labels, as in sight
	next        []int
}

// newObserver wants a config with its defaults filled in. labels stand in for the detectors' if it has none.
func newObserver(config CameraConfig, labels []string) (*observer, error) {
	var editions []*edition
	for _, detector := range config.Detectors {
		editions = append(editions, detector.latest.Load())
	}
	if len(editions) == 0 {
		editions = []*edition{{labels: labels, confidence: defaultConfidence}}
	}
	o := &observer{tracker: track.New(), detectors: config.Detectors, gate: newGate(config)}
	var err error
	if o.labels, o.bars, err = chooseLabels(editions, config); err != nil {
		return nil, err
	}
	if o.engine, err = rules.New(config.Counting, o.labels); err != nil {
		return nil, err
	}
	if o.readings, err = newReadings(config); err != nil {
		return nil, err
	}
	var models []string
	for i, detector := range config.Detectors {
		models = append(models, detector.name)
		for _, label := range o.labels {
			detector.use(label.Name)
		}
		lowest := min(slices.Min(o.bars[i]), o.engine.LowestConfidence(), track.LowScore)
		o.thresholds = append(o.thresholds, Thresholds{Confidence: lowest, IoU: config.IoU})
	}
	o.model = strings.Join(models, ",")
	o.counts, o.next = make([]int, len(o.labels)), make([]int, len(o.labels))
	o.view, err = newViewWatch(config.View, config.Log)
	return o, err
}

// fit lets a JPEG be decoded smaller only if every detector allows the same, and no classifier wants a part of it.
func (o *observer) fit() decode.Fit {
	if len(o.detectors) == 0 || len(o.readings) > 0 {
		return decode.Fit{}
	}
	fit := o.detectors[0].Fit()
	if slices.ContainsFunc(o.detectors[1:], func(d *Detector) bool { return d.Fit() != fit }) {
		return decode.Fit{}
	}
	return fit
}

// observe returns the result's detections and events, which the caller owns, and updates sight.
func (o *observer) observe(s *scene) (detections []vision.Detection, events []count.Event) {
	frame := &o.frame
	if s.unchanged {
		s.found, s.classes = o.gate.found, o.gate.classes
	}
	o.screen(s)
	frame.Objects = o.tracker.Update(s.at, s.width, s.height, frame.Detections, frame.Starters)
	detections = o.published()
	if s.picture != nil && !s.unchanged {
		o.gate.keep(s, detections, o.next)
	}

	var next sight
	if o.sight != nil {
		next = *o.sight
	}
	changed := o.sight == nil
	if s.picture != nil {
		if fault, warnings := o.view.inspect(s.at, s.picture, detections); fault != next.fault || !slices.Equal(warnings, next.warnings) {
			next.fault, next.warnings, changed = fault, slices.Clone(warnings), true
		}
	}
	frame.At, frame.Resumed, frame.Doubtful = s.at, s.resumed || o.interrupted, o.view.doubtful()
	if o.interrupted = s.blind || next.fault != ReasonOK; !o.interrupted {
		var moved bool
		events, moved = o.engine.Update(frame)
		changed = changed || moved
	}
	if next.counts == nil || !slices.Equal(o.next, o.counts) {
		o.counts, o.next = o.next, o.counts
		next.counts, changed = make(map[string]int, len(o.labels)), true
		for class, label := range o.labels {
			next.counts[label.Name] = o.counts[class]
		}
	}
	if classes := newClasses(o.readings, s.classes, next.classes); classes != nil {
		next.classes, changed = classes, true
	}
	if changed {
		next.zones, next.rules = o.engine.Zones(), o.engine.Rules()
		o.sight = new(next)
	}
	return detections, events
}

// screen puts the boxes that pass the classes, sizes and masks into frame, and counts the confident ones in next.
func (o *observer) screen(s *scene) {
	frame := &o.frame
	frame.Detections, frame.Starters, o.confident = frame.Detections[:0], frame.Starters[:0], o.confident[:0]
	clear(o.next)
	o.engine.Resize(s.width, s.height)
	for detector, found := range s.found {
		for _, d := range found {
			class, ok := o.engine.Admits(&d)
			if !ok {
				continue
			}
			confident := d.Score > o.bars[detector][class]
			starter := confident || o.engine.Wants(class, &d)
			if confident {
				o.next[class]++
			}
			if d.Track = 0; starter || d.Score >= track.LowScore {
				frame.Detections, frame.Starters = append(frame.Detections, d), append(frame.Starters, starter)
				o.confident = append(o.confident, confident)
			}
		}
	}
}

// published copies out the confident boxes, best first.
func (o *observer) published() []vision.Detection {
	total := 0
	for _, n := range o.next {
		total += n
	}
	detections := make([]vision.Detection, 0, total)
	for i, confident := range o.confident {
		if confident {
			detections = append(detections, o.frame.Detections[i])
		}
	}
	slices.SortStableFunc(detections, func(a, b vision.Detection) int { return cmp.Compare(b.Score, a.Score) })
	return detections
}
