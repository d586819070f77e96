package feed

import (
	"cmp"
	"slices"
	"time"
)

// shiftsRemembered is ten days of three shifts: a clock set back further than that meets its shifts as new.
const shiftsRemembered = 32

// around returns the last shift change up to now, and the first after it.
func (s Shifts) around(now time.Time) (last, next time.Time) {
	zone := cmp.Or(s.Location, time.Local)
	year, month, day := now.In(zone).Date()
	for days := -2; days <= 2; days++ {
		for _, reading := range s.Times {
			at := firstReading(time.Date(year, month, day+days, 0, 0, 0, 0, time.UTC).Add(reading), zone)
			if !at.After(now) && at.After(last) {
				last = at
			} else if at.After(now) && (next.IsZero() || at.Before(next)) {
				next = at
			}
		}
	}
	return last, next
}

// firstReading is when the zone's clocks first show a reading, given as if in UTC, or jump past it.
// time.Date leaves open what becomes of a reading that daylight saving skips or repeats.
func firstReading(reading time.Time, zone *time.Location) time.Time {
	const beforeAnyOffset = -24 * time.Hour
	for from := reading.Add(beforeAnyOffset).In(zone); ; {
		_, offset := from.Zone()
		_, end := from.ZoneBounds()
		at := reading.Add(-time.Duration(offset) * time.Second)
		switch {
		case at.Before(from):
			return from
		case !end.After(from) || at.Before(end):
			return at
		}
		from = end
	}
}

// checkShifts clears since_reset once if any shift change has passed since the last check, unless that one has been
// met before. The caller holds the lock.
func (f *Feed) checkShifts() {
	now, checked := f.clock.wall().Round(0), f.head.ShiftsChecked
	f.head.ShiftsChecked = now.UTC()
	if len(f.config.Shifts.Times) == 0 {
		f.nextShift = time.Time{}
		return
	}
	var last time.Time
	last, f.nextShift = f.config.Shifts.around(now)
	if slices.Contains(f.head.ShiftsMet, last.Unix()) {
		return
	}
	f.head.ShiftsMet = append(f.head.ShiftsMet, last.Unix())
	f.head.ShiftsMet = f.head.ShiftsMet[max(0, len(f.head.ShiftsMet)-shiftsRemembered):]
	f.dueSoon = true
	if checked.IsZero() || !last.After(checked) {
		return
	}
	f.log.Info("shift change", "at", last.UTC())
	for _, c := range f.configured {
		f.reset(c, "", "shift")
	}
}
