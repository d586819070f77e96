package rules_test

import (
	"testing"

	"gantry/pipeline/count"
	"gantry/pipeline/vision"
)

func carton(x float64) vision.Detection { return object("truck", x, 400, 40, 40) }

// belt moves a carton by step pixels a frame.
func (s *stage) belt(from, step float64, frames int) {
	for i := range frames {
		s.frame(carton(from + step*float64(i+1)))
	}
}

var gateAndBay = count.Config{Lines: []count.Line{gate}, Zones: []count.Zone{bay}}

func TestABeltThatStopsOnTheLineAndStartsAtOnceCountsOnce(t *testing.T) {
	atEachRate(t, gateAndBay, func(s *stage) {
		s.belt(200, 30, 10)
		s.hold(4, carton(499))
		s.belt(499, 30, 14)
		s.hold(5)
		s.expect("entered in left")
	})
}

func TestOneThatAppearsBesideALostOneHasCrossedNothing(t *testing.T) {
	atEachRate(t, count.Config{Lines: []count.Line{gate}}, func(s *stage) {
		s.hold(4, carton(470))
		s.hold(4, carton(545))
		s.expect("")
	})
}
