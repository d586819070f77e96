package feed

import (
	"cmp"
	"errors"
	"reflect"
	"time"

	"gantry/appliance/internal/box"
	"gantry/appliance/internal/spool"
)

// diskState is what is known against the store.
type diskState struct {
	// failure is the last write's error.
	failure error
	// busySince is zero while the writer is idle.
	busySince           time.Time
	hung, full, damaged bool
	bytes               int64
}

func (d diskState) alarm() string {
	switch {
	case d.hung:
		return AlarmWriteFailed
	case spool.IsFull(d.failure):
		return AlarmDiskFull
	case d.failure != nil && !errors.Is(d.failure, spool.ErrDamaged):
		return AlarmWriteFailed
	case d.damaged:
		return AlarmDamaged
	case d.full:
		return AlarmDiskFull
	}
	return ""
}

// updateAlarm, like updateBacklog, is called under the lock.
func (f *Feed) updateAlarm() {
	alarm := f.disk.alarm()
	if alarm == f.box.StoreAlarm {
		return
	}
	f.box.StoreAlarm = alarm
	f.announceBox()
	switch {
	case alarm == "":
		f.log.Info("store alarm cleared")
	case f.disk.hung || f.disk.failure != nil:
		f.log.Error("store alarm: events wait in memory", "alarm", alarm, "dir", f.config.Dir, "err", cmp.Or(f.disk.failure, errHung))
	default:
		f.log.Error("store alarm", "alarm", alarm, "dir", f.config.Dir)
	}
}

// updateBacklog runs once a tick, or watchers would be woken twice for every event.
func (f *Feed) updateBacklog() {
	if now := f.boxView(); f.boxStale(now) || f.boxGlimpsed {
		f.box, f.boxGlimpsed = now, false
		f.announceBox()
	}
}

func (f *Feed) boxView() BoxView {
	view := f.box
	view.Backlog, view.StoreBytes = 0, f.disk.bytes
	for _, r := range f.readers {
		if r.configured {
			view.Backlog = max(view.Backlog, r.backlog)
		}
	}
	return view
}

// Box returns the box as of now.
func (f *Feed) Box() BoxView {
	f.mu.Lock()
	defer f.mu.Unlock()
	view := f.boxView()
	// Whoever has seen a passing backlog must be told at the next tick that it has gone.
	f.boxGlimpsed = f.boxGlimpsed || f.boxStale(view)
	return view
}

func (f *Feed) boxStale(now BoxView) bool {
	return now.Backlog != f.box.Backlog || now.StoreBytes != f.box.StoreBytes
}

// SetStatus marks the box as online, or as offline for nil. The Feed keeps the status.
func (f *Feed) SetStatus(status *Status) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if status == nil || !f.stopped {
		f.box.Status = status
		f.announceBox()
	}
}

// SetBox takes the machine's newest readings.
func (f *Feed) SetBox(report box.Report) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !reflect.DeepEqual(report, f.box.Report) {
		f.box.Report = report
		f.announceBox()
	}
}
