package rules_test

import (
	"testing"
	"time"

	"gantry/pipeline/count"
)

func noHelmet(delay time.Duration) count.Config {
	return count.Config{Zones: []count.Zone{{Name: "bay", Polygon: bay.Polygon, Filter: count.Filter{Classes: []string{"bus"}}}},
		Rules: []count.Rule{{Name: "rule", Zone: "bay", Class: "person", Without: "helmet", OnDelay: delay, OffDelay: delay}}}
}

func together(a, b string, delay time.Duration) count.Config {
	config := noHelmet(delay)
	config.Rules[0].Class, config.Rules[0].Without, config.Rules[0].Together = "", "", [2]string{a, b}
	return config
}

func TestWithoutWaitsForItsDelays(t *testing.T) {
	atEachRate(t, noHelmet(2*time.Second), func(s *stage) {
		s.hold(3, person(600, 400), helmet(600, 400), person(100, 400))
		s.hold(1.8, person(600, 400))
		s.expect("")
		s.hold(0.6, person(600, 400))
		s.expect("raised")
		if e := s.events[0]; !s.state().Rules["rule"] || e.Rule != "rule" || e.Zone != "bay" || e.Box != person(600, 400).Box || e.Track == 0 {
			s.t.Fatalf("event %+v, state %+v", e, s.state())
		}
		s.hold(1.8, person(600, 400), helmet(600, 400))
		s.expect("raised")
		s.hold(0.6, person(600, 400), helmet(600, 400))
		s.expect("raised cleared")
	})
}

func TestWithoutRidesOutOddFrames(t *testing.T) {
	atEachRate(t, noHelmet(0), func(s *stage) {
		for range 10 {
			s.frame(person(600, 400), helmet(600, 400))
			s.frame(person(600, 400))
		}
		s.expect("")
		for range 5 {
			s.hold(1, person(600, 400))
			s.frame(person(600, 400), helmet(600, 400))
			s.frame()
		}
		s.expect("raised")
	})
}

func TestBriefMissesOfSeveralPeopleDoNotAddUp(t *testing.T) {
	atEachRate(t, noHelmet(2*time.Second), func(s *stage) {
		a, b := person(500, 400), person(700, 400)
		inTurn := func() {
			for range 4 {
				s.hold(1.4, a, b, helmet(500, 400))
				s.hold(1.4, a, b, helmet(700, 400))
			}
		}
		inTurn()
		s.expect("")
		s.hold(3, a, b, helmet(500, 400), helmet(700, 400), person(600, 550))
		inTurn() // nor do they keep it raised
		s.expect("raised cleared")
	})
}

func TestEachHelmetServesOnePerson(t *testing.T) {
	front, behind := person(600, 440), person(612, 400)
	for name, c := range map[string]struct {
		scene boxes
		bare  [4]float32
	}{
		"on the one in front, inside both boxes": {boxes{front, behind, helmet(600, 440)}, behind.Box},
		"on the one behind":                      {boxes{front, behind, helmet(612, 400)}, front.Box},
		"on both":                                {boxes{front, behind, helmet(600, 440), helmet(612, 400)}, [4]float32{}},
		"on a neighbour outside the zone":        {boxes{person(408, 400), person(392, 404), helmet(394, 404)}, person(408, 400).Box},
		"on a shelf":                             {boxes{front, helmet(700, 440)}, front.Box},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStage(t, 10, noHelmet(0))
			s.hold(3, c.scene...)
			var bare [4]float32
			if len(s.events) > 0 {
				bare = s.events[0].Box
			}
			if bare != c.bare || len(s.events) > 1 {
				t.Errorf("events %+v, want one for %v", s.events, c.bare)
			}
		})
	}
}

func TestTogether(t *testing.T) {
	atEachRate(t, together("person", "truck", time.Second), func(s *stage) {
		s.hold(3, truck(600, 400), person(100, 500))
		for _, x := range []float64{450, 750, 450} { // each for less than the delay
			s.hold(0.8, truck(600, 400), person(x, x/2+200))
			s.hold(1.4, truck(600, 400))
		}
		s.expect("")
		s.hold(2, truck(600, 400), person(600, 550))
		s.frame(truck(600, 400))
		s.hold(2, truck(600, 400), person(600, 550))
		s.expect("raised")
		s.hold(2, person(600, 550))
		s.expect("raised cleared")
	})
}

func TestOneAfterTheOtherIsNotTogether(t *testing.T) {
	atEachRate(t, together("person", "truck", 0), func(s *stage) {
		s.hold(2, person(450, 550))
		s.hold(2, truck(650, 400))
		s.expect("")
	})
}

func TestTwoOfOneClassTogetherAnywhere(t *testing.T) {
	s := newStage(t, 10, count.Config{Rules: []count.Rule{{Name: "rule", Together: [2]string{"person", "person"}}}})
	s.hold(2, person(100, 200))
	s.expect("")
	s.hold(2, person(100, 200), person(900, 500))
	s.expect("raised")
}
