package rules_test

import (
	"maps"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"gantry/pipeline/count"
	"gantry/pipeline/vision"
)

func bayWith(change func(*count.Zone)) count.Config {
	zone := bay
	change(&zone)
	return count.Config{Zones: []count.Zone{zone}}
}

var plainBay = count.Config{Zones: []count.Zone{bay}}

// expectBayChanges checks how often the bay's count or occupancy has changed.
func (s *stage) expectBayChanges(want int) {
	s.t.Helper()
	changes := 0
	for i := 1; i < len(s.states); i++ {
		if a, b := s.states[i-1].Zones["bay"], s.states[i].Zones["bay"]; a.Count != b.Count || a.Occupied != b.Occupied {
			changes++
		}
	}
	if changes != want {
		s.t.Fatalf("the bay changed %d times, want %d", changes, want)
	}
}

func TestWalkThroughAZone(t *testing.T) {
	config := bayWith(func(z *count.Zone) { z.Classes, z.Dwell = []string{"person", "truck"}, 3*time.Second })
	for _, y := range []float64{400, 650} { // the second has its feet out of the picture
		atEachRate(t, config, func(s *stage) {
			s.move(person, 300, y, 600, y)
			s.expect("entered")
			s.expectBay(1, true)
			if got := s.state().Zones["bay"].ByLabel; !maps.Equal(got, map[string]int{"person": 1, "truck": 0}) {
				s.t.Fatalf("by label %v", got)
			}
			s.move(person, 600, y, 900, y)
			s.expect("entered dwell left")
			s.expectBay(0, false)
			s.expectBayChanges(2)
			if dwell, left := s.events[1], s.events[2]; dwell.Dwell.Round(time.Second) != 3*time.Second || left.Dwell.Round(time.Second) != 5*time.Second ||
				left.Zone != "bay" || left.Track != s.events[0].Track || left.Label != "person" {
				s.t.Fatalf("events %+v", s.events)
			}
		})
	}
}

func TestLeavingThePictureLeavesTheZone(t *testing.T) {
	atEachRate(t, plainBay, func(s *stage) {
		s.move(person, 600, 200, 600, 690)
		s.hold(1.5)
		s.expectBay(0, false)
		s.hold(2)
		s.expect("entered left")
	})
}

func TestStandingOnABorderDoesNotFlicker(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	atEachRate(t, plainBay, func(s *stage) {
		s.move(person, 300, 400, 400, 400)
		s.play(60, func(float64) boxes { return boxes{person(392+16*random.Float64(), 400)} })
		s.expect("entered")
		s.expectBayChanges(1)
		s.play(60, func(part float64) boxes { return boxes{person(400+8*math.Sin(12*math.Pi*part), 400)} })
		s.expect("entered left")
		s.move(person, 400, 400, 500, 400)
		s.expect("entered left entered")
	})
}

func TestMissedFramesDoNotFlicker(t *testing.T) {
	for _, fps := range []float64{0.2, 1, 5, 25} {
		s := newStage(t, fps, plainBay)
		for range 10 {
			s.frame(person(600, 400))
			s.frame(person(600, 400))
			s.frame()
		}
		s.expect("entered")
		s.expectBayChanges(0)
	}
}

func TestParkedTruckDoesNotFireAgain(t *testing.T) {
	parked := truck(600, 330)
	// covered is the truck with a part of it, from its bottom up, behind something.
	covered := func(part float64) boxes {
		d := parked
		d.Box[3] -= float32(130 * part)
		return boxes{d}
	}
	for name, meanwhile := range map[string]func(*stage){
		"hidden briefly":        func(s *stage) { s.hold(5) },
		"hidden past its track": func(s *stage) { s.hold(50) },
		"hidden bit by bit": func(s *stage) {
			s.play(3, covered)
			s.hold(40)
			s.play(3, func(part float64) boxes { return covered(1 - part) })
		},
		"scored low":      func(s *stage) { s.hold(100, scored(0.15, parked)) },
		"taken for a bus": func(s *stage) { s.hold(20, object("bus", 600, 330, 240, 160)) },
		"one wild box":    func(s *stage) { s.frame(truck(640, 280)) },
	} {
		t.Run(name, func(t *testing.T) {
			atEachRate(t, bayWith(func(z *count.Zone) { z.Dwell = 10 * time.Second }), func(s *stage) {
				s.move(truck, 200, 330, 600, 330)
				s.hold(60, parked)
				meanwhile(s)
				s.hold(15, parked)
				s.expect("entered dwell")
				s.expectBay(1, true)
				s.move(truck, 600, 330, 200, 330)
				s.expect("entered dwell left")
				if s.events[2].Track != s.events[0].Track {
					s.t.Fatalf("events %+v", s.events)
				}
			})
		})
	}
}

func TestParkedTruckThatVanishesLeavesInTheEnd(t *testing.T) {
	s := newStage(t, 5, plainBay)
	s.hold(300, truck(600, 400))
	s.hold(1.5)
	s.expectBay(0, false)
	s.hold(60)
	s.expect("entered left")
}

func TestOccupiedWaitsForItsDelays(t *testing.T) {
	atEachRate(t, bayWith(func(z *count.Zone) { z.OnDelay, z.OffDelay = 2*time.Second, 3*time.Second }), func(s *stage) {
		s.hold(2)
		s.hold(1.6, person(600, 400))
		s.hold(5) // the time in which it is presumed to be there does not complete the delay
		s.expectBayChanges(2)
		s.hold(1.8, person(600, 400))
		s.expectBay(1, false)
		s.hold(1, person(600, 400))
		s.expectBay(1, true)
		s.hold(2.8)
		s.expectBay(0, true)
		s.hold(0.6)
		s.expectBay(0, false)
	})
}

func TestZoneWithALowerConfidenceThanTheCamera(t *testing.T) {
	config := bayWith(func(z *count.Zone) { z.Confidence = 0.15 })
	config.Zones = append(config.Zones, count.Zone{Name: "all", Polygon: rectangle(0, 0, 1, 1)})
	s := newStage(t, 10, config)
	s.hold(2, scored(0.2, person(600, 400)), scored(0.12, person(700, 400)), scored(0.2, person(100, 400)))
	s.expectBay(1, true)
	if state := s.state(); state.Zones["all"].Count != 0 || state.Counts["person"] != 0 || len(s.result.Detections) != 0 {
		t.Errorf("state %+v, detections %v", state, s.result.Detections)
	}
}

func TestZoneFilters(t *testing.T) {
	for name, c := range map[string]struct {
		filter count.Filter
		want   int
	}{
		"none":       {count.Filter{}, 3},
		"classes":    {count.Filter{Classes: []string{"truck"}}, 1},
		"confidence": {count.Filter{Confidence: 0.6}, 2},
		"min size":   {count.Filter{MinSize: 0.01}, 1},
		"max size":   {count.Filter{MaxSize: 0.01}, 2},
		"centre":     {count.Filter{Anchor: count.Center}, 2},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStage(t, 10, bayWith(func(z *count.Zone) { z.Filter = c.filter }))
			s.hold(2, scored(0.5, person(450, 320)), person(750, 500), truck(580, 580), person(100, 400))
			s.expectBay(c.want, true)
		})
	}
}

func TestMasksAndSizesRemoveBoxes(t *testing.T) {
	s := newStage(t, 10, count.Config{MinSize: 0.001, MaxSize: 0.2, Zones: []count.Zone{bay},
		Masks: []count.Mask{{Polygon: rectangle(0.5, 0.5, 1, 1), Classes: []string{"person"}}}})
	s.hold(2, truck(650, 500), person(450, 400), person(600, 620), object("person", 420, 500, 10, 20), object("bus", 450, 590, 600, 500))
	s.expectBay(2, true)
	want := []vision.Detection{truck(650, 500), person(450, 400)}
	for i, d := range s.result.Detections {
		if d.Track == 0 || i >= len(want) || d.Box != want[i].Box {
			t.Errorf("detections %v", s.result.Detections)
		}
	}
	if got := s.state().Counts; !maps.Equal(got, map[string]int{"person": 1, "truck": 1, "bus": 0, "helmet": 0}) {
		t.Errorf("counts %v", got)
	}
}

func TestConcaveZone(t *testing.T) {
	s := newStage(t, 10, bayWith(func(z *count.Zone) {
		z.Polygon = count.Polygon{{X: 0.2, Y: 0.3}, {X: 0.4, Y: 0.3}, {X: 0.4, Y: 0.8}, {X: 0.6, Y: 0.8}, {X: 0.6, Y: 0.3}, {X: 0.8, Y: 0.3},
			{X: 0.8, Y: 1}, {X: 0.2, Y: 1}, {X: 0.2, Y: 0.3}}
	}))
	s.move(person, 100, 300, 900, 300)
	s.expect("entered left entered left")
}
