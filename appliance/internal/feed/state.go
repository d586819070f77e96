package feed

import (
	"time"

	"gantry/pipeline"
)

// A camera may make flapBurst quality events at once, and then one in each flapPeriod.
const (
	flapBurst  = 12
	flapPeriod = 10 * time.Second
)

// flaps rations one camera's quality events.
type flaps struct {
	// untold counts the changes since the last event, the newest of which came at changedAt.
	untold    int
	changedAt time.Time
	// paidAt is the store's age at which the whole burst is available again.
	paidAt time.Duration
}

func (l *flaps) allow(age time.Duration) bool {
	if l.paidAt-age > (flapBurst-1)*flapPeriod {
		return false
	}
	l.paidAt = max(l.paidAt, age) + flapPeriod
	return true
}

func ended(reason pipeline.Reason) bool {
	return reason == pipeline.ReasonStopped || reason == pipeline.ReasonDetectorFailed
}

// State shows a camera's new state at once, whatever the disk does. Its Blind is replaced by the store's.
func (f *Feed) State(state pipeline.State) {
	f.mu.Lock()
	c := f.inConfig(state.Camera)
	f.mu.Unlock()
	if c == nil {
		return
	}
	c.telling.Lock()
	defer c.telling.Unlock()
	if f.show(c, state) {
		f.tellQuality(c, false)
	}
}

func (f *Feed) show(c *camera, state pipeline.State) (changed bool) {
	good := state.Quality == pipeline.Good
	if !good {
		state.Counts, state.Zones, state.Rules, state.Classes = nil, nil, nil, nil
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.stopped || c.config == nil {
		return false
	}
	if changed = state.Quality != c.state.Quality || state.Reason != c.state.Reason; changed {
		c.flaps.untold++
		c.flaps.changedAt = state.Time
		c.setSeeing(good, f.catchUp())
		c.unsaved, f.dueSoon = true, true
	}
	c.state = state
	f.announce(c, state.Time)
	return changed
}

// tellQuality makes the event for a camera's newest change, if its ration allows or it is the last.
// The caller holds c.telling.
func (f *Feed) tellQuality(c *camera, last bool) {
	f.mu.Lock()
	at := c.flaps.changedAt
	allowed := c.flaps.untold > 0 && (last || f.stopped || c.flaps.allow(f.age()))
	f.mu.Unlock()
	if !allowed {
		return
	}
	var evidence Evidence
	if f.config.QualityEvidence != nil {
		evidence = f.config.QualityEvidence(c.name, at)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	event := c.changeQuality(at, c.state.Quality, c.state.Reason)
	event.Evidence, event.Skipped, c.flaps.untold = evidence, c.flaps.untold-1, 0
	f.add(c, event)
}

// tellUntold makes the quality events that had to wait for their ration.
func (f *Feed) tellUntold() {
	for _, c := range f.configuredNow() {
		c.telling.Lock()
		f.tellQuality(c, false)
		c.telling.Unlock()
	}
}

// Cameras returns every camera as of now, in config order.
func (f *Feed) Cameras() []View {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.views()
}

func (f *Feed) views() []View {
	views, now := make([]View, len(f.configured)), f.clock.wall()
	for i, c := range f.configured {
		views[i] = f.view(c, now)
	}
	return views
}

func (f *Feed) view(c *camera, at time.Time) View {
	state := c.state
	state.Time, state.Blind = at, c.blindAt(f.catchUp())
	return View{Camera: c.config, State: state, Lines: c.shown, Epoch: f.epoch}
}
