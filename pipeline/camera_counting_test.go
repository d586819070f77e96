package pipeline

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"gantry/capture"
	"gantry/pipeline/count"
	"gantry/pipeline/infer"
	"gantry/pipeline/internal/steps"
	"gantry/pipeline/vision"
)

// yard is for the feed's pictures of 32x16. Its bay is their right half.
func yard() count.Config {
	return count.Config{
		Zones: []count.Zone{{Name: "bay", Polygon: count.Polygon{{X: 0.5}, {X: 1}, {X: 1, Y: 1}, {X: 0.5, Y: 1}}, OnDelay: 5 * time.Second}},
		Lines: []count.Line{{Name: "gate", From: count.Point{X: 0.5, Y: 1}, To: count.Point{X: 0.5}}},
		Rules: []count.Rule{{Name: "alone", Zone: "bay", Class: "person", Without: "car", OnDelay: time.Second}},
	}
}

// show makes the model find a person at each x, and nothing else.
func (m *fakeModel) show(xs ...float32) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.finds = nil
	for _, x := range xs {
		m.finds = append(m.finds, vision.Detection{Score: 0.9, Box: [4]float32{x - 3, 4, x + 3, 16}})
	}
}

func (w *watched) expectEvents(want ...count.Kind) {
	w.t.Helper()
	results, _ := w.seen()
	var got []count.Kind
	for _, result := range results {
		for _, event := range result.Events {
			got = append(got, event.Kind)
		}
	}
	if !slices.Equal(got, want) {
		w.t.Fatalf("events %v, want %v", got, want)
	}
}

func TestCameraCountsWhateverItsStamps(t *testing.T) {
	for name, rate := range map[string]time.Duration{"true": 1, "standing": 0, "fast": 90} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, ms)
				r.model.show()
				var packets atomic.Uint64
				w := r.start(CameraConfig{Counting: yard(), Packets: func(capture.Packet) { packets.Add(1) },
					Source: sourceFunc(func(ctx context.Context, deliver func(capture.Packet)) error {
						return (&feed{period: 100 * ms}).Stream(ctx, func(packet capture.Packet) {
							packet.PTS *= rate
							deliver(packet)
						})
					})})
				time.Sleep(2050 * ms)
				for x := float32(6); x < 25; x++ {
					r.model.show(x)
					time.Sleep(100 * ms)
				}
				time.Sleep(3 * time.Second)
				w.expectEvents(count.ZoneEntered, count.LineCrossed, count.RuleRaised)
				if state := w.camera.State(); state.Zones["bay"].Count != 1 || state.Zones["bay"].Occupied || !state.Rules["alone"] {
					t.Errorf("within the on delay: %+v", state)
				}
				time.Sleep(2 * time.Second)
				if _, states := w.seen(); !states[len(states)-1].Zones["bay"].Occupied {
					t.Errorf("after the on delay: %+v", states[len(states)-1])
				}
				if got := w.camera.Stats().Received; got != packets.Load() {
					t.Errorf("%d of %d packets were passed on", packets.Load(), got)
				}
			})
		})
	}
}

func TestBlindnessChangesNothingForWhatStays(t *testing.T) {
	for name, blind := range map[string]func(*rig, *feed, bool){
		"offline": func(_ *rig, source *feed, on bool) { source.silent.Store(on) },
		"detector failed": func(r *rig, _ *feed, on bool) {
			r.model.fail(map[bool]error{true: errors.New("broken")}[on])
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r, source := newRig(t, ms), &feed{period: 200 * ms}
				r.model.show(24)
				w := r.start(CameraConfig{Counting: yard(), Source: source})
				interrupt := func(xs ...float32) {
					blind(r, source, true)
					time.Sleep(20 * time.Second)
					r.model.show(xs...)
					blind(r, source, false)
					time.Sleep(15 * time.Second)
				}
				time.Sleep(3100 * ms)
				interrupt(24)
				w.expectEvents(count.ZoneEntered, count.RuleRaised)
				_, states := w.seen()
				for _, state := range states {
					if bay := state.Zones["bay"]; state.Quality == Good && (bay.Count != 1 || !bay.Occupied) {
						t.Errorf("state %+v", state)
					}
				}

				interrupt(8) // nobody saw it cross the line
				results, before := w.seen()
				for _, result := range results {
					if slices.ContainsFunc(result.Events, func(e count.Event) bool { return e.Kind == count.LineCrossed }) {
						t.Errorf("events %+v", result.Events)
					}
				}
				if state := w.camera.State(); state.Zones["bay"].Occupied || state.Rules["alone"] {
					t.Errorf("state %+v", state)
				}

				interrupt(8, 26)
				_, states = w.seen()
				for _, state := range states[len(before):] {
					if bay := state.Zones["bay"]; state.Quality == Good && (bay.Count != 1 || !bay.Occupied) {
						t.Errorf("someone came while it was blind: %+v", state)
					}
				}
			})
		})
	}
}

func TestResultThatIsTooOldCountsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 6*time.Second)
		r.model.show(24)
		w := r.start(CameraConfig{Counting: yard(), Source: &feed{period: 200 * ms}})
		time.Sleep(time.Minute)
		w.expect(ReasonStarting, ReasonTooOld)
		w.expectEvents()
	})
}

func TestConfidenceIsLeftToEachModel(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, ms)
		r.detector.latest.Load().confidence = 0.5
		lenient := &fakeModel{pool: r.model.pool, finds: []vision.Detection{{Score: 0.07}, {Score: 0.04}}}
		second := newDetector("second", lenient, infer.Description{}, 0, []string{"person"})
		second.latest.Load().confidence = 0.0625
		w := r.start(CameraConfig{Source: &feed{period: time.Second}, Detectors: []*Detector{second}})
		time.Sleep(500 * ms)
		if got := w.expect(ReasonStarting, ReasonOK).Counts["person"]; got != 2 {
			t.Errorf("%d people, want those of score 0.9 and 0.07", got)
		}
		if a, b := r.model.parameters[steps.Confidence], lenient.parameters[steps.Confidence]; a != float64(float32(0.1)) || b != 0.0625 {
			t.Errorf("asked for %v and %v", a, b)
		}
	})
}

func TestBadCountingIsRefused(t *testing.T) {
	for want, spoil := range map[string]func(*count.Config){
		`zone "bay": polygon has 2 points`:              func(c *count.Config) { c.Zones[0].Polygon = c.Zones[0].Polygon[:2] },
		`zone "bay": give each zone a name of its own`:  func(c *count.Config) { c.Zones = append(c.Zones, c.Zones[0]) },
		`zone "bay": a time is negative`:                func(c *count.Config) { c.Zones[0].Dwell = -1 },
		`zone "bay": anchor is "top"`:                   func(c *count.Config) { c.Zones[0].Anchor = "top" },
		`line "gate": confidence is 50`:                 func(c *count.Config) { c.Lines[0].Confidence = 50 },
		`not report "cars"; did you mean "car"?`:        func(c *count.Config) { c.Lines[0].Classes = []string{"cars"} },
		`rule "alone": the camera has no zone "pit"`:    func(c *count.Config) { c.Rules[0].Zone = "pit" },
		`rule "alone": give either class and without`:   func(c *count.Config) { c.Rules[0].Together[0] = "car" },
		`rule "alone": class and without are both`:      func(c *count.Config) { c.Rules[0].Class = "car" },
		`min_size 0.5 is over max_size 0.1`:             func(c *count.Config) { c.MinSize, c.MaxSize = 0.5, 0.1 },
		`masks: the model has no label "bus"`:           func(c *count.Config) { c.Masks = []count.Mask{{Classes: []string{"bus"}}} },
		`camera dock: masks[0]: polygon has 0 points, `: func(c *count.Config) { c.Masks = []count.Mask{{}} },
	} {
		config := yard()
		spoil(&config)
		_, err := NewReplay(CameraConfig{Name: "dock", Counting: config}, []string{"person", "car"}, time.Time{}, nil)
		expectError(t, err, want)
	}
}
