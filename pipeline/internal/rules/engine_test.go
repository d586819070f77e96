package rules

import (
	"testing"
	"time"

	"gantry/pipeline/count"
	"gantry/pipeline/internal/track"
	"gantry/pipeline/vision"
)

// script drives an engine with tracks of the test's own making, at 5 fps.
type script struct {
	*Engine
	frame  Frame
	events []count.Kind
}

func newScript(t *testing.T) *script {
	e, err := New(count.Config{
		Zones: []count.Zone{{Name: "all", Polygon: count.Polygon{{}, {X: 1}, {X: 1, Y: 1}, {Y: 1}}}},
		Lines: []count.Line{{Name: "gate", From: count.Point{X: 0.5, Y: 1}, To: count.Point{X: 0.5}}},
		Rules: []count.Rule{{Name: "bare", Class: "person", Without: "helmet"}},
	}, []Label{{"person", 0.25}, {"helmet", 0.25}})
	if err != nil {
		t.Fatal(err)
	}
	e.Resize(1000, 600)
	return &script{Engine: e}
}

func walker(id uint64, first, x float32, unseen time.Duration) track.Object {
	return track.Object{ID: id, Label: "person", Score: 0.9, Unseen: unseen, Visible: unseen == 0,
		Box: box{x - 20, 200, x + 20, 300}, First: box{first - 20, 200, first + 20, 300}}
}

func (s *script) play(frames int, objects ...track.Object) {
	s.frame.Objects, s.frame.Detections, s.frame.Starters = objects, nil, nil
	for _, o := range objects {
		if o.Unseen == 0 {
			s.frame.Detections = append(s.frame.Detections, vision.Detection{Label: o.Label, Score: o.Score, Box: o.Box, Track: o.ID})
			s.frame.Starters = append(s.frame.Starters, true)
		}
	}
	for range frames {
		s.frame.At += 200 * time.Millisecond
		events, _ := s.Update(&s.frame)
		for _, event := range events {
			s.events = append(s.events, event.Kind)
		}
	}
}

func (s *script) total(kind count.Kind) (n int) {
	for _, k := range s.events {
		if k == kind {
			n++
		}
	}
	return n
}

func TestNothingEndsWhileTheViewIsInDoubt(t *testing.T) {
	s := newScript(t)
	s.play(5, walker(1, 100, 100, 0))
	s.frame.Doubtful = true
	s.play(100)
	if len(s.events) != 2 || !s.Zones()["all"].Occupied || !s.Rules()["bare"] {
		t.Errorf("events %v, zones %v", s.events, s.Zones())
	}
	s.frame.Doubtful = false
	s.play(10)
	if s.total(count.ZoneLeft) != 1 || s.total(count.RuleCleared) != 1 || len(s.subjects)+len(s.byTrack) != 0 {
		t.Errorf("events %v, %d subjects, %d tracks", s.events, len(s.subjects), len(s.byTrack))
	}
}

func TestTwoTracksThatShareAnObjectCountItOnce(t *testing.T) {
	s := newScript(t)
	s.play(5, walker(1, 400, 485, 0))
	s.play(1, walker(1, 400, 495, time.Second))
	s.play(3, walker(1, 400, 505, time.Second), walker(2, 505, 515, 0)) // a crossing between two tracks
	s.play(3, walker(1, 400, 525, 0), walker(2, 505, 525, time.Second)) // the first is back, with its first box far left
	s.play(3, walker(1, 400, 535, 0))
	if s.total(count.LineCrossed) != 1 || s.total(count.ZoneEntered) != 1 || s.Zones()["all"].Count != 1 {
		t.Errorf("events %v, zones %v", s.events, s.Zones())
	}
	s.play(20)
	if s.total(count.ZoneLeft) != 1 || len(s.subjects)+len(s.byTrack) != 0 {
		t.Errorf("events %v, %d subjects, %d tracks", s.events, len(s.subjects), len(s.byTrack))
	}
}
