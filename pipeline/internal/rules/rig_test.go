package rules_test

import (
	"cmp"
	"slices"
	"strings"
	"testing"
	"time"

	"gantry/pipeline"
	"gantry/pipeline/count"
	"gantry/pipeline/vision"
)

var (
	labels = []string{"person", "truck", "bus", "helmet"}
	// bay is from x 400 to 800, and from y 300 to the bottom, of the stage's picture. gate is at x 500.
	bay  = count.Zone{Name: "bay", Polygon: rectangle(0.4, 0.5, 0.8, 1)}
	gate = count.Line{Name: "gate", From: count.Point{X: 0.5, Y: 1}, To: count.Point{X: 0.5}}
)

func rectangle(x1, y1, x2, y2 float64) count.Polygon {
	return count.Polygon{{X: x1, Y: y1}, {X: x2, Y: y1}, {X: x2, Y: y2}, {X: x1, Y: y2}}
}

type boxes = []vision.Detection

// object stands with the middle of its bottom edge at x, y.
func object(label string, x, y, width, height float64) vision.Detection {
	return vision.Detection{Label: label, ClassID: slices.Index(labels, label), Score: 0.9,
		Box: [4]float32{float32(x - width/2), float32(y - height), float32(x + width/2), float32(y)}}
}

func person(x, y float64) vision.Detection { return object("person", x, y, 40, 100) }
func truck(x, y float64) vision.Detection  { return object("truck", x, y, 240, 160) }

// helmet is that of person(x, y).
func helmet(x, y float64) vision.Detection { return object("helmet", x, y-88, 18, 16) }

func scored(score float32, d vision.Detection) vision.Detection {
	d.Score = score
	return d
}

type failer interface {
	Helper()
	Fatalf(string, ...any)
}

// stage plays boxes through the real filters, tracker and rules.
type stage struct {
	t             failer
	replay        *pipeline.Replay
	width, height int
	fps           float64
	at            time.Duration

	result pipeline.Result
	states []pipeline.State
	events []count.Event
	times  []time.Duration // of events
}

func newStage(t failer, fps float64, config count.Config) *stage {
	t.Helper()
	s := &stage{t: t, width: 1000, height: 600, fps: fps}
	var err error
	if s.replay, err = pipeline.NewReplay(pipeline.CameraConfig{Counting: config}, labels, time.Time{}, s); err != nil {
		t.Fatalf("%v", err)
	}
	return s
}

// atEachRate runs a scenario at frame rates from slow to full.
func atEachRate(t *testing.T, config count.Config, scenario func(*stage)) {
	t.Helper()
	for name, fps := range map[string]float64{"5 fps": 5, "10 fps": 10, "25 fps": 25} {
		t.Run(name, func(t *testing.T) { scenario(newStage(t, fps, config)) })
	}
}

func (s *stage) State(state pipeline.State) { s.states = append(s.states, state) }
func (s *stage) state() pipeline.State      { return s.states[len(s.states)-1] }

func (s *stage) Detections(result pipeline.Result) {
	s.result = result
	for _, event := range result.Events {
		s.events, s.times = append(s.events, event), append(s.times, result.PTS)
	}
}

func (s *stage) frame(found ...vision.Detection) {
	for i := range found {
		for side, v := range found[i].Box {
			found[i].Box[side] = min(max(v, 0), float32([]int{s.width, s.height}[side%2]))
		}
	}
	s.replay.Detections(s.at, s.width, s.height, found)
	s.at += time.Duration(float64(time.Second) / s.fps)
}

// play gives scene the part of the time that has passed, which ends at 1.
func (s *stage) play(seconds float64, scene func(part float64) boxes) {
	frames := max(int(seconds*s.fps+0.5), 1)
	for i := range frames {
		s.frame(scene(float64(i+1) / float64(frames))...)
	}
}

func (s *stage) hold(seconds float64, found ...vision.Detection) {
	s.play(seconds, func(float64) boxes { return found })
}

// move takes an object through points, given as x, y, x, y..., at 80 pixels a second.
func (s *stage) move(thing func(x, y float64) vision.Detection, points ...float64) {
	for ; len(points) >= 4; points = points[2:] {
		x, y, dx, dy := points[0], points[1], points[2]-points[0], points[3]-points[1]
		s.play(max(dx, -dx, dy, -dy)/80, func(part float64) boxes { return boxes{thing(x+part*dx, y+part*dy)} })
	}
}

// expect checks the events so far, such as "in entered left".
func (s *stage) expect(want string) {
	s.t.Helper()
	var got []string
	for _, event := range s.events {
		_, kind, _ := strings.Cut(string(event.Kind), "_")
		got = append(got, cmp.Or(event.Direction, kind))
	}
	if strings.Join(got, " ") != want {
		s.t.Fatalf("events %q at %v, want %q", got, s.times, want)
	}
}

func (s *stage) expectBay(objects int, occupied bool) {
	s.t.Helper()
	if got := s.state().Zones["bay"]; got.Count != objects || got.Occupied != occupied {
		s.t.Fatalf("at %v the bay is %+v, want %d and %v", s.at, got, objects, occupied)
	}
}
