package rules_test

import (
	"flag"
	"math"
	"os"
	"testing"
	"time"

	"pgregory.net/rapid"

	"gantry/pipeline/count"
)

func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil { // the command line may set another
		panic(err)
	}
	os.Exit(m.Run())
}

func between(t *rapid.T, low, high int, name string) float64 {
	return float64(rapid.IntRange(low, high).Draw(t, name))
}

// Whatever the picture's shape and the line's angle, a walk from its left to its right is one "in", if between its ends.
func TestAnyStraightWalkCountsByItsGeometry(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		width, height := between(t, 700, 3000, "width"), between(t, 700, 3000, "height")
		dy, dx := math.Sincos(between(t, 0, 359, "degrees") * math.Pi / 180)
		x, y := width/2, height/2
		s := newStage(t, between(t, 5, 25, "fps"), segment((x-100*dx)/width, (y-100*dy)/height, (x+100*dx)/width, (y+100*dy)/height))
		s.width, s.height = int(width), int(height)
		along, way := between(t, -150, 149, "along")+0.5, rapid.SampledFrom([]float64{1, -1}).Draw(t, "way")
		// Someone who faces up the picture, dy = -1, has the picture's right on their right.
		x, y, rightX, rightY := x+along*dx, y+along*dy, -dy*way*80, dx*way*80
		s.move(person, x-rightX, y-rightY, x+rightX, y+rightY)
		if math.Abs(along) > 100 {
			s.expect("")
		} else {
			s.expect(map[float64]string{1: "in", -1: "out"}[way])
		}
	})
}

// However one person wanders, is missed and jitters, a line across the picture says which side they are on.
func TestCrossingsAlternateAndEndOnTheRightSide(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := newStage(t, 10, lines(gate))
		x := 440.0
		s.hold(1, person(x, 300))
		for range 10 {
			to := between(t, 460, 540, "x")
			s.move(person, x, 300, to, 300)
			s.hold(between(t, 0, 30, "tenths")/10, person(to, 300))
			if x = to; rapid.Bool().Draw(t, "missed") {
				s.frame()
			}
		}
		end := rapid.SampledFrom([]float64{400, 600}).Draw(t, "end")
		s.move(person, x, 300, end, 300)
		for i, event := range s.events {
			if event.Direction != []string{count.In, count.Out}[i%2] {
				t.Fatalf("events %+v", s.events)
			}
		}
		if (len(s.events)%2 == 1) != (end > 500) {
			t.Fatalf("ends at %v with events %+v", end, s.events)
		}
	})
}

// In any scene, however wild, events pair up and agree with the state, and an empty picture ends everything.
func TestEventsPairUpInAnyScene(t *testing.T) {
	config := busyYard()
	config.Zones[0].Classes, config.Zones[1].Confidence, config.Zones[2].OffDelay = []string{"truck", "bus"}, 0.15, 5*time.Second
	rapid.Check(t, func(t *rapid.T) {
		s := newStage(t, between(t, 1, 6, "fps"), config)
		type actor struct{ x, y, speed float64 }
		var actors [5]actor
		for range 8 {
			var cast []func() boxes
			for i := range actors {
				a := &actors[i]
				if a.speed = between(t, -2, 2, "speed") * 30; a.x == 0 || rapid.IntRange(0, 4).Draw(t, "jump") == 4 {
					a.x, a.y = between(t, 100, 900, "x"), between(t, 200, 650, "y")
				}
				label := rapid.SampledFrom(labels).Draw(t, "label")
				score := rapid.SampledFrom([]float32{0.9, 0.6, 0.2, 0.05}).Draw(t, "score")
				cast = append(cast, func() boxes {
					a.x += a.speed / s.fps
					return boxes{scored(score, object(label, a.x, a.y, 80, 120))}
				})
			}
			s.play(between(t, 0, 3, "seconds"), func(float64) (found boxes) {
				for _, next := range cast {
					found = append(found, next()...)
				}
				return found
			})
		}
		s.fps = 1
		s.hold(70)
		expectPairs(t, s.events)
		for _, state := range s.states {
			for name, zone := range state.Zones {
				sum := 0
				for _, n := range zone.ByLabel {
					sum += n
				}
				if sum != zone.Count || zone.Occupied != (zone.Count > 0) && name != "2" {
					t.Fatalf("zone %s is %+v", name, zone)
				}
			}
		}
		if state := s.state(); state.Zones["2"].Occupied || state.Rules["bare"] || state.Rules["near"] {
			t.Fatalf("state %+v", state)
		}
	})
}

func expectPairs(t *rapid.T, events []count.Event) {
	type key struct {
		zone, rule string
		track      uint64
	}
	open := map[key]int{}
	for _, e := range events {
		visit, rule := key{zone: e.Zone, track: e.Track}, key{rule: e.Rule}
		switch e.Kind {
		case count.ZoneEntered:
			open[visit]++
		case count.ZoneLeft:
			open[visit]--
		case count.RuleRaised:
			open[rule]++
		case count.RuleCleared:
			open[rule]--
		}
		if open[visit] < 0 || open[rule] < 0 || open[rule] > 1 || e.Kind == count.ZoneDwell && open[visit] == 0 {
			t.Fatalf("%+v is out of turn in %+v", e, events)
		}
	}
	for k, n := range open {
		if n != 0 {
			t.Fatalf("%+v never ended in %+v", k, events)
		}
	}
}
