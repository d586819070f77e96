package sparkplug

import (
	"slices"
	"time"

	"gantry/appliance/internal/feed"
)

// stalledAfter is how long a DDEATH waits for a backlog that does not move.
const stalledAfter = 10 * time.Second

// device is a camera as hosts know it.
type device struct {
	table
	names cameraNames
	view  feed.View
	// dead is true from a DDEATH until the next DBIRTH.
	dead bool
	// lostAt is zero unless the camera is lost.
	lostAt time.Time
}

func (d *device) name() string { return d.view.Camera.Name }

// see takes a view, and returns its metrics on the device and on the node: all of them if a birth may follow, and else
// at least those that have changed.
func (d *device) see(view feed.View) (own, node []metric) {
	told := d.view
	if d.dead {
		told = feed.View{}
	}
	d.view = view
	switch {
	case !isLost(view.State.Reason):
		d.lostAt = time.Time{}
	case d.lostAt.IsZero():
		d.lostAt = time.Now()
	}
	return d.names.metrics(view.TagsSince(told), view.State.Quality)
}

func (s *session) device(camera string) *device {
	if i := slices.IndexFunc(s.devices, func(d *device) bool { return d.name() == camera }); i >= 0 {
		return s.devices[i]
	}
	return nil
}

// births sends NBIRTH and every DBIRTH. A lost camera is born too, with null values, so that hosts have its tags and
// its history has somewhere to go; its DDEATH follows.
func (s *session) births() error {
	take(s.rebirth)
	views := s.watcher.Skip()
	for _, d := range s.devices {
		if !slices.ContainsFunc(views, func(view feed.View) bool { return view.Camera.Name == d.name() }) {
			if err := s.bury(d); err != nil {
				return err
			}
		}
	}
	s.born, s.seq = time.Now(), 0
	var own []metric
	devices, metrics := make([]*device, len(views)), make([][]metric, len(views))
	var wereDead []*device
	for i, view := range views {
		d := &device{names: newCameraNames(view.Camera.Name)}
		old := s.device(view.Camera.Name)
		if old != nil {
			d.lostAt = old.lostAt
		}
		var onNode []metric
		devices[i] = d
		metrics[i], onNode = d.see(view)
		own = append(own, onNode...)
		if old != nil && old.dead && !d.lostAt.IsZero() {
			wereDead = append(wereDead, d)
		}
	}
	s.devices = devices
	s.listControls()
	s.stats.births.Add(1)
	s.stats.online.Store(1)
	if err := s.send("NBIRTH", "", s.own.birth(nodeBirth(s.bdSeq, s.feed.Box(), own), s.born)); err != nil {
		return err
	}
	for i, d := range devices {
		if err := s.bear(d, metrics[i]); err != nil {
			return err
		}
	}
	for _, d := range wereDead {
		if err := s.bury(d); err != nil {
			return err
		}
	}
	return nil
}

// bear stamps the birth with the present, as a host may have marked the values stale at any time before.
func (s *session) bear(d *device, metrics []metric) error {
	d.dead = false
	return s.send("DBIRTH", d.name(), d.birth(deviceBirth(s.config, d.view.Camera, metrics), time.Now()))
}

func (s *session) bury(d *device) error {
	if d.dead {
		return nil
	}
	d.dead = true
	return s.send("DDEATH", d.name(), nil)
}

func (s *session) sendChanges() error {
	changes := s.watcher.TakeChanges()
	if changes.Reconfigured {
		if err := s.removeDevices(changes.Cameras); err != nil {
			return err
		}
	}
	for _, view := range changes.Views {
		var err error
		if d := s.device(view.Camera.Name); d != nil && d.view.Camera.SameTags(view.Camera) {
			err = s.sendView(d, view)
		} else {
			err = s.replaceDevice(d, view)
		}
		if err != nil {
			return err
		}
	}
	if !changes.Box {
		return nil
	}
	return s.sendData("", s.own.changes(boxMetrics(s.feed.Box()), time.Now(), false))
}

func (s *session) sendView(d *device, view feed.View) error {
	metrics, onNode := d.see(view)
	var err error
	switch {
	case !d.dead:
		err = s.sendData(d.name(), d.changes(metrics, view.State.Time, false))
	case d.lostAt.IsZero():
		err = s.bear(d, metrics)
	}
	if err != nil {
		return err
	}
	return s.sendData("", s.own.changes(onNode, view.State.Time, false))
}

// sendDrift reports the values that change too often to be reported on change.
func (s *session) sendDrift() error {
	now := time.Now()
	steady := func(m metric) bool { return !m.drifts }
	own := boxMetrics(s.feed.Box())
	for _, view := range s.feed.Cameras() {
		d := s.device(view.Camera.Name)
		if d == nil {
			continue
		}
		// The rest must come from the watcher, in order.
		metrics, onNode := d.names.metrics(view.TagsSince(view), view.State.Quality)
		own = append(own, slices.DeleteFunc(onNode, steady)...)
		if !d.dead {
			if err := s.sendData(d.name(), d.changes(slices.DeleteFunc(metrics, steady), now, true)); err != nil {
				return err
			}
		}
	}
	return s.sendData("", s.own.changes(own, now, true))
}

// deathDue is when the camera that was lost first has waited long enough for its last events, or zero if none is waiting.
// While there is a backlog, sendBatch sets the time instead, unless the store has stalled.
func (s *session) deathDue() time.Time {
	var first time.Time
	for _, d := range s.devices {
		if !d.dead && !d.lostAt.IsZero() && (first.IsZero() || d.lostAt.Before(first)) {
			first = d.lostAt
		}
	}
	switch {
	case first.IsZero():
		return first
	case s.events.Backlog() == 0:
		return first.Add(s.pace.linger)
	case s.lastBatch.After(first):
		return s.lastBatch.Add(stalledAfter)
	default:
		return first.Add(stalledAfter)
	}
}

func (s *session) nextDeath() <-chan time.Time {
	if due := s.deathDue(); !due.IsZero() {
		return time.After(time.Until(due))
	}
	return nil
}

func (s *session) sendDueDeaths() error {
	now := time.Now()
	if due := s.deathDue(); due.IsZero() || due.After(now) {
		return nil
	}
	return s.sendDeaths(now.Add(-s.pace.linger))
}

// sendDeaths buries the cameras that were lost by the given time.
func (s *session) sendDeaths(lostBy time.Time) error {
	for _, d := range s.devices {
		if !d.lostAt.IsZero() && !d.lostAt.After(lostBy) {
			if err := s.bury(d); err != nil {
				return err
			}
		}
	}
	return nil
}
