package feed

import (
	"testing"
	"time"
)

func threeShifts(c *Config) {
	c.Shifts = Shifts{Times: []time.Duration{22 * time.Hour, 6 * time.Hour, 14 * time.Hour}, Location: time.UTC}
}

func onDay(day, hour, minute int) time.Time {
	return time.Date(2026, 1, day, hour, minute, 0, 0, time.UTC)
}

// gateResets returns the figures that the new resets have cleared.
func (r *rig) gateResets() (cleared []uint64) {
	for _, event := range ofKind(TotalsReset, r.drain("mqtt")) {
		if event.Camera == "dock" && event.Line == "gate" && event.By == "shift" {
			cleared = append(cleared, event.Cleared.In)
		}
	}
	return cleared
}

func TestAShiftChangeDividesCrossingsExactly(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		r.setClock(onDay(1, 6, 0).Add(-time.Millisecond))
		r.cross("dock", 3)
		r.pass(time.Millisecond)
		r.cross("dock", 2)
		r.pass(time.Minute)
		r.restart()
		cleared := r.gateResets()
		equal(t, "resets", len(cleared), 1)
		equal(t, "cleared", cleared[0], 3)
		equal(t, "since_reset", r.gate().SinceReset.In, 2)
	}, threeShifts)
}

func TestShiftsThatPassedWhileDownApplyOnce(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		r.cross("dock", 3)
		r.crash()
		r.pass(72 * time.Hour)
		r.start()
		equal(t, "since_reset", r.gate().SinceReset.In, 0)
		r.crash()
		r.start()
		equal(t, "resets", len(r.gateResets()), 1)
	}, threeShifts)
}

func TestANewShiftTimeDoesNotActOnThePast(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		r.cross("dock", 3)
		threeShifts(&r.config)
		r.restart()
		equal(t, "since_reset", r.gate().SinceReset.In, 3)
	})
}

func TestClockStepsRepeatNoReset(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		for i, step := range []struct {
			to     time.Time
			resets int
		}{
			{onDay(1, 6, 1), 1}, {onDay(1, 5, 59), 0}, {onDay(1, 6, 2), 0},
			{time.Unix(0, 0), 0}, {onDay(1, 7, 0), 0},
			{onDay(3000, 7, 0), 1}, {onDay(1, 8, 0), 0}, {onDay(1, 14, 0), 1},
		} {
			r.cross("dock", 1)
			r.setClock(step.to)
			r.pass(2 * tickPeriod)
			equal(t, "resets at "+step.to.String(), len(r.gateResets()), step.resets)
			equal(t, "total", r.gate().In, uint64(i+1))
			r.restart()
		}
	}, threeShifts)
}

func TestShiftsFollowDaylightSaving(t *testing.T) {
	for _, test := range []struct {
		zone    string
		reading time.Duration
		want    []string
	}{
		{"Europe/Berlin", 6 * time.Hour, []string{"2026-03-28T05:00", "2026-03-29T04:00", "2026-03-30T04:00"}},
		{"Europe/Berlin", 150 * time.Minute, []string{"2026-03-28T01:30", "2026-03-29T01:00", "2026-03-30T00:30"}},
		{"Europe/Berlin", 150 * time.Minute, []string{"2026-10-24T00:30", "2026-10-25T00:30", "2026-10-26T01:30"}},
		{"America/New_York", 150 * time.Minute, []string{"2026-03-07T07:30", "2026-03-08T07:00", "2026-03-09T06:30"}},
		{"America/New_York", 90 * time.Minute, []string{"2026-10-31T05:30", "2026-11-01T05:30", "2026-11-02T06:30"}},
		{"America/Santiago", 0, []string{"2026-09-05T04:00", "2026-09-06T04:00", "2026-09-07T03:00"}},
		{"Europe/Berlin", 0, []string{"2040-12-29T23:00", "2040-12-30T23:00", "2040-12-31T23:00", "2041-01-01T23:00"}},
	} {
		const layout = "2006-01-02T15:04"
		zone, err := time.LoadLocation(test.zone)
		equal(t, "error", err, nil)
		now, _ := time.Parse(layout, test.want[0])
		for i, want := range test.want[1:] {
			last, next := Shifts{Times: []time.Duration{test.reading}, Location: zone}.around(now)
			equal(t, "last in "+test.zone, last.UTC().Format(layout), test.want[i])
			equal(t, "next in "+test.zone, next.UTC().Format(layout), want)
			now = next
		}
	}
}
