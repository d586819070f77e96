package pipeline

import (
	"slices"
	"testing"
	"time"

	"gantry/pipeline/count"
)

func TestReplayReportsEveryFrameOnMediaTime(t *testing.T) {
	r, w, start := newRig(t, 0), &watched{t: t}, time.Unix(1e9, 0)
	replay, err := NewReplay(CameraConfig{Name: "dock", FPS: 1, Detectors: []*Detector{r.detector}, Counting: yard()}, nil, start, w)
	if err != nil {
		t.Fatal(err)
	}
	picture, err := (&fakeVideo{pool: r.model.pool}).Picture(replay.Fit())
	if err != nil {
		t.Fatal(err)
	}
	defer picture.Release()
	picture.SourceWidth, picture.SourceHeight = 32, 16
	r.model.show(24)
	for i := range time.Duration(20) {
		if err := replay.Picture(t.Context(), i*100*ms, picture); err != nil {
			t.Fatal(err)
		}
	}
	replay.Close()
	w.expectEvents(count.ZoneEntered, count.RuleRaised)
	if state := w.expect(ReasonOK, ReasonOK); !state.Time.Equal(start.Add(time.Second)) || !state.Rules["alone"] {
		t.Errorf("state %+v", state)
	}
	if last := w.results[len(w.results)-1]; last.Frame != 20 || !last.Time.Equal(start.Add(1900*ms)) || last.Detections[0].Track != replay.Tracks()[0].Track {
		t.Errorf("result %+v", last)
	}
}

func TestLightsOutIsNeverAnEmptyZone(t *testing.T) {
	for severity, want := range map[Severity][]count.Kind{
		Fail: {count.ZoneEntered, count.RuleRaised},
		Warn: {count.ZoneEntered, count.RuleRaised, count.RuleCleared, count.ZoneLeft, count.ZoneEntered, count.RuleRaised},
	} {
		r, w, view := newRig(t, 0), &watched{t: t}, newViewRig(t, ViewConfig{})
		config := CameraConfig{Detectors: []*Detector{r.detector}, Counting: yard(), View: ViewConfig{Dark: severity}}
		replay, err := NewReplay(config, nil, time.Time{}, w)
		if err != nil {
			t.Fatal(err)
		}
		for at := time.Duration(0); at < 70*time.Second; at += 250 * ms {
			view.show(1, 0, 3)
			r.model.show(100)
			if at > 10*time.Second && at < 40*time.Second {
				clear(view.picture.Pixels.Bytes())
				r.model.show()
			}
			if err := replay.Picture(t.Context(), at, view.picture); err != nil {
				t.Fatal(err)
			}
		}
		replay.Close()
		w.expectEvents(want...)
		dark := slices.ContainsFunc(w.states, func(s State) bool { return s.Reason == ReasonDark && s.Quality == Bad })
		warned := slices.ContainsFunc(w.states, func(s State) bool { return slices.Equal(s.Warnings, []Reason{ReasonDark}) })
		empty := slices.ContainsFunc(w.states, func(s State) bool { return s.Quality == Good && !s.Zones["bay"].Occupied })
		last := w.states[len(w.states)-1]
		if dark != (severity == Fail) || warned == dark || empty == dark || (last.Blind > 15*time.Second) != dark || last.Quality != Good {
			t.Errorf("%s: states %+v", severity, w.states)
		}
	}
}
