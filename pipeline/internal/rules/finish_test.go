package rules_test

import (
	"testing"
	"time"

	"gantry/pipeline/count"
)

func TestTheEndOfARecordingClosesVisitsThatAreOver(t *testing.T) {
	for name, c := range map[string]struct {
		offDelay time.Duration
		last     func(*stage)
		want     string
	}{
		"still there":             {0, func(*stage) {}, "entered"},
		"missed briefly":          {0, func(s *stage) { s.hold(0.6) }, "entered"},
		"gone":                    {0, func(s *stage) { s.hold(3) }, "entered left"},
		"within the off delay":    {5 * time.Second, func(s *stage) { s.hold(3) }, "entered"},
		"just over the border":    {0, func(s *stage) { s.move(person, 780, 400, 803, 400) }, "entered"},
		"clearly over the border": {0, func(s *stage) { s.move(person, 780, 400, 803, 400); s.frame(person(813, 400)) }, "entered left"},
	} {
		t.Run(name, func(t *testing.T) {
			atEachRate(t, bayWith(func(z *count.Zone) { z.OffDelay = c.offDelay }), func(s *stage) {
				s.hold(10, person(780, 400))
				c.last(s)
				s.expect("entered")
				s.replay.Close()
				s.expect(c.want)
			})
		})
	}
}
