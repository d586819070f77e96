package rules_test

import (
	"math"
	"math/rand/v2"
	"testing"

	"gantry/pipeline/count"
	"gantry/pipeline/vision"
)

func lines(lines ...count.Line) count.Config { return count.Config{Lines: lines} }

func segment(x1, y1, x2, y2 float64) count.Config {
	return lines(count.Line{Name: "gate", From: count.Point{X: x1, Y: y1}, To: count.Point{X: x2, Y: y2}})
}

func TestWalks(t *testing.T) {
	short := segment(0.5, 0.7, 0.5, 0.4) // from y 420 to 240
	for name, c := range map[string]struct {
		config count.Config
		points []float64
		want   string
	}{
		"there and back":           {lines(gate), []float64{400, 300, 600, 300, 400, 300}, "in out"},
		"line drawn downwards":     {segment(0.5, 0, 0.5, 1), []float64{400, 300, 600, 300}, "out"},
		"down over a level line":   {segment(0, 0.5, 1, 0.5), []float64{500, 200, 500, 400}, "in"},
		"up to it and back":        {lines(gate), []float64{400, 300, 499, 300, 400, 300}, ""},
		"a toe over it and back":   {lines(gate), []float64{400, 300, 505, 300, 400, 300}, ""},
		"past an end":              {short, []float64{400, 450, 600, 450}, ""},
		"round an end":             {short, []float64{450, 300, 450, 450, 550, 450, 550, 300}, ""},
		"closely round an end":     {short, []float64{400, 300, 497, 300, 497, 440, 503, 440, 503, 300, 600, 300}, ""},
		"through and round, twice": {short, []float64{450, 300, 550, 300, 550, 450, 450, 450, 450, 300, 550, 300}, "in in"},
		"through, then along":      {short, []float64{400, 300, 503, 300, 503, 500, 600, 500}, "in"},
		"feet out of the picture":  {lines(gate), []float64{400, 640, 600, 640}, "in"},
		"line to the last pixel":   {segment(0.5, 599./600, 0.5, 0), []float64{400, 640, 600, 640}, "in"},
		"ends just past":           {lines(gate), []float64{400, 300, 502, 300}, "in"},
		"ends just short":          {lines(gate), []float64{400, 300, 499, 300}, ""},
		"out by the bottom edge":   {segment(0, 0.98, 1, 0.98), []float64{500, 450, 500, 660}, "in"},
		"in by the bottom edge":    {segment(0, 0.98, 1, 0.98), []float64{500, 670, 500, 450}, "out"},
		"out by the right edge":    {segment(0.98, 1, 0.98, 0), []float64{850, 300, 1005, 300}, "in"},
	} {
		t.Run(name, func(t *testing.T) {
			atEachRate(t, c.config, func(s *stage) {
				s.move(person, c.points...)
				s.hold(4)
				s.expect(c.want)
			})
		})
	}
}

func TestStandingOnALineIsCountedOnce(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for name, stray := range map[string]func(part float64) float64{
		"jitter": func(float64) float64 { return 16*random.Float64() - 8 },
		"sway":   func(part float64) float64 { return 8 * math.Sin(12*math.Pi*part) },
	} {
		t.Run(name, func(t *testing.T) {
			atEachRate(t, lines(gate), func(s *stage) {
				s.move(person, 400, 300, 500, 300)
				s.play(60, func(part float64) boxes { return boxes{person(500+stray(part), 300)} })
				s.move(person, 500, 300, 600, 300)
				s.expect("in")
			})
		})
	}
}

func TestLoitererWhoseTrackKeepsEndingIsNotCounted(t *testing.T) {
	atEachRate(t, lines(gate), func(s *stage) {
		for range 5 {
			s.play(1, func(part float64) boxes { return boxes{person(494+12*part, 300)} })
			s.hold(5)
		}
		s.expect("")
	})
}

func TestMarginGrowsWithTheObject(t *testing.T) {
	for want, thing := range map[string]func(x, y float64) vision.Detection{"in out": person, "": truck} {
		s := newStage(t, 10, lines(gate))
		s.move(thing, 300, 300, 540, 300, 300, 300)
		s.expect(want)
	}
}

func TestStoppingJustPastALineIsCounted(t *testing.T) {
	atEachRate(t, lines(gate), func(s *stage) {
		s.move(truck, 300, 300, 530, 300)
		s.hold(2.5, truck(530, 300))
		s.expect("in")
		s.move(truck, 530, 300, 300, 300)
		s.expect("in out")
	})
}

func TestCrossingAtTheEndOfARecordingIsCounted(t *testing.T) {
	s := newStage(t, 10, lines(gate))
	s.move(person, 400, 300, 504, 300)
	s.expect("")
	s.replay.Close()
	s.expect("in")
	if e := s.events[0]; e.Kind != count.LineCrossed || e.Line != "gate" || e.Label != "person" || e.Track != 1 || e.Box != person(504, 300).Box {
		t.Errorf("event %+v", e)
	}
}

func TestCrossingWhileLostIsCounted(t *testing.T) {
	atEachRate(t, lines(gate), func(s *stage) {
		s.move(person, 300, 300, 460, 300)
		s.hold(1)
		s.expect("") // though its predicted box has crossed
		s.move(person, 540, 300, 600, 300)
		s.expect("in")
	})
}

func TestCrossingBeforeConfirmationIsCounted(t *testing.T) {
	atEachRate(t, lines(gate), func(s *stage) {
		s.hold(2)
		s.frame(scored(0.5, person(498, 300)))
		s.move(func(x, y float64) vision.Detection { return scored(0.5, person(x, y)) }, 500, 300, 600, 300)
		s.expect("in")
	})
}

func TestLineFilters(t *testing.T) {
	weak := func(x, y float64) vision.Detection { return scored(0.2, person(x, y)) }
	for name, c := range map[string]struct {
		filter count.Filter
		thing  func(x, y float64) vision.Detection
		want   string
	}{
		"other class":             {count.Filter{Classes: []string{"truck"}}, person, ""},
		"higher confidence":       {count.Filter{Confidence: 0.95}, person, ""},
		"under the camera's":      {count.Filter{}, weak, ""},
		"lower confidence":        {count.Filter{Confidence: 0.15}, weak, "in"},
		"too small":               {count.Filter{MinSize: 0.01}, person, ""},
		"too large":               {count.Filter{MaxSize: 0.01}, truck, ""},
		"in size":                 {count.Filter{MinSize: 0.005, MaxSize: 0.01}, person, "in"},
		"centre passes above end": {count.Filter{Anchor: count.Center}, person, ""},
	} {
		t.Run(name, func(t *testing.T) {
			config := segment(0.5, 1, 0.5, 0.45)
			config.Lines[0].Filter = c.filter
			s := newStage(t, 10, config)
			s.move(c.thing, 300, 300, 700, 300)
			s.expect(c.want)
		})
	}
}

func TestChangeOfResolutionIsNoCrossing(t *testing.T) {
	s := newStage(t, 10, count.Config{Lines: []count.Line{gate}, Zones: []count.Zone{bay}})
	s.hold(3, person(600, 400))
	s.width, s.height = 2000, 1200
	s.hold(5, object("person", 1200, 800, 80, 200))
	s.expect("entered")
	s.expectBay(1, true)
}
