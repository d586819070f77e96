package pipeline

import (
	"context"
	"errors"
	"fmt"
	"time"

	"gantry/pipeline/decode"
	"gantry/pipeline/vision"
)

// Replay is a Camera's filters, tracker, picture checks and rules with no source and no clock: it takes every frame
// that it is given, on media time. It calls its sink before each method returns, and is for one goroutine at a time.
type Replay struct {
	config   CameraConfig
	sink     Sink
	observer *observer
	start    time.Time

	state State
	shown *sight
	last  Result
}

// NewReplay needs no Source or Pool in the config. labels are the classes that Detections will be given, and are read
// only if it has no Detectors. The times of results and states count from start.
func NewReplay(config CameraConfig, labels []string, start time.Time, sink Sink) (*Replay, error) {
	if err := config.checkSettings(); err != nil {
		return nil, fmt.Errorf("camera %s: %w", config.Name, err)
	}
	config.fillDefaults()
	observer, err := newObserver(config, labels)
	if err != nil {
		return nil, fmt.Errorf("camera %s: %w", config.Name, err)
	}
	return &Replay{config: config, sink: sink, observer: observer, start: start}, nil
}

// Fit says how small a JPEG may be decoded for Picture.
func (r *Replay) Fit() decode.Fit { return r.observer.fit() }

// Picture runs the detectors and readings on the frame at that time, unless the motion gate spares them.
// It borrows the picture.
func (r *Replay) Picture(ctx context.Context, at time.Duration, picture *vision.Picture) error {
	if len(r.config.Detectors)+len(r.config.Readings) == 0 {
		return errors.New("a replay of pictures needs a detector")
	}
	s := scene{at: at, width: picture.SourceWidth, height: picture.SourceHeight, picture: picture}
	if s.unchanged = r.observer.gate.spares(at, picture); !s.unchanged {
		if err := r.runModels(ctx, &s); err != nil {
			r.observer.gate.forget()
			return err
		}
	}
	r.report(&s)
	return nil
}

func (r *Replay) runModels(ctx context.Context, s *scene) error {
	for i, detector := range r.config.Detectors {
		found, err := detector.Detect(ctx, s.picture, r.observer.thresholds[i])
		if err != nil {
			return err
		}
		s.found = append(s.found, found)
	}
	for _, reading := range r.observer.readings {
		class, err := reading.take(ctx, s.picture, false)
		if err != nil {
			return err
		}
		s.classes = append(s.classes, class)
	}
	return nil
}

// Detections takes the boxes of the frame at that time, which it borrows. Call it for a frame that has none too.
func (r *Replay) Detections(at time.Duration, width, height int, found []vision.Detection) {
	r.report(&scene{at: at, width: width, height: height, found: [][]vision.Detection{found}})
}

// Tracks returns the objects that are in view after the last frame.
func (r *Replay) Tracks() []vision.Detection {
	var tracks []vision.Detection
	for _, o := range r.observer.frame.Objects {
		if o.Visible {
			tracks = append(tracks, vision.Detection{Label: o.Label, ClassID: o.ClassID, Score: o.Score, Box: o.Box, Track: o.ID})
		}
	}
	return tracks
}

// Close ends the recording. Objects that are just past a line, or have gone from a zone, give their events in one more
// Result, which has the last frame's number and time, and no detections or picture.
func (r *Replay) Close() {
	if r.last.Events = r.observer.engine.Finish(); len(r.last.Events) > 0 {
		r.last.Detections, r.last.Picture = []vision.Detection{}, nil
		r.sink.Detections(r.last)
	}
	r.observer.view.close()
}

func (r *Replay) report(s *scene) {
	if r.last.Frame > 0 && s.at <= r.last.PTS {
		s.at = r.last.PTS + leastStep
	}
	now := r.start.Add(s.at)
	detections, events := r.observer.observe(s)

	seen, was := r.observer.sight, r.state
	r.state = State{Camera: r.config.Name, Time: now, Reason: seen.fault, Blind: was.Blind}
	seen.describe(&r.state)
	if was.Quality == Bad {
		r.state.Blind += now.Sub(was.Time)
	}
	if r.shown == nil || r.state.differs(&was, seen != r.shown) {
		r.sink.State(r.state)
	}
	r.shown = seen
	r.last = Result{
		Camera: r.config.Name, Frame: r.last.Frame + 1, Time: now, PTS: s.at, Width: s.width, Height: s.height,
		Model: r.observer.model, Detections: detections, Events: events, Picture: s.picture, Unchanged: s.unchanged,
	}
	r.sink.Detections(r.last)
}
