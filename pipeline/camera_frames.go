package pipeline

import (
	"time"

	"gantry/pipeline/decode"
)

// slowPictures is how many of a slow camera's pictures the default limit on age spans. A decoder holds back a few
// to put them in order.
const slowPictures = 5

// ageLimit says when a picture is too old to analyse. It is pure: time is passed in.
type ageLimit struct {
	least, most time.Duration // equal if the limit was set
	arrived     time.Time
	interval    time.Duration // a slowly falling peak of the time between packets
}

func newAgeLimit(config *CameraConfig) ageLimit {
	if config.MaxFrameAge != 0 {
		return ageLimit{least: config.MaxFrameAge, most: config.MaxFrameAge}
	}
	return ageLimit{least: defaultMaxFrameAge, most: config.MaxResultAge}
}

func (a *ageLimit) packet(received time.Time, newSpell bool) {
	if !newSpell {
		a.interval = max(received.Sub(a.arrived), a.interval-a.interval/8)
	}
	a.arrived = received
}

func (a *ageLimit) exceeded(received, now time.Time) bool {
	return now.Sub(received) > max(a.least, min(slowPictures*a.interval, a.most))
}

// offer takes over a frame, and keeps it as the newest if the FPS cap admits it or it replaces one that was admitted.
func (c *Camera) offer(frame decode.Frame) {
	c.mu.Lock()
	dropped := c.place(frame, time.Now())
	c.mu.Unlock()
	if dropped.Surface != nil {
		dropped.Release()
	}
}

// place returns the frame that is left out, if any is, and counts it. It needs mu.
func (c *Camera) place(frame decode.Frame, now time.Time) (dropped decode.Frame) {
	replaces := c.newest.Surface != nil || c.holding
	switch {
	case !c.health.current(frame.Received):
		c.stats.Skipped++
		return frame
	case c.age.exceeded(frame.Received, now):
		c.shed(&c.stats.Expired, 1, now)
		return frame
	case !replaces && !c.pacer.admit(now) && !c.pacer.makeUp():
		c.stats.Skipped++
		return frame
	case replaces && c.busy && c.pacer.admit(now) && !c.pacer.postpone(): // the cap would have let both be analysed
		c.shed(&c.stats.Shed, 1, now)
	case replaces:
		c.stats.Skipped++
	}
	dropped, c.newest, c.holding = c.newest, frame, false
	signal(c.frameReady)
	return dropped
}

// shed counts pictures that were lost for want of time. It needs mu.
func (c *Camera) shed(counter *uint64, pictures int, now time.Time) {
	if pictures == 0 {
		return
	}
	*counter += uint64(pictures)
	c.lastShed = now
	c.health.lapses.lose(now)
	for _, model := range c.models {
		model.turns().noteShed(c.config.Priority, now)
	}
}

// spoilt counts pictures that could not be decoded.
func (c *Camera) spoilt(counter *uint64, pictures uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	*counter += pictures
	c.health.lapses.lose(time.Now())
}

// takeNewest hands over the waiting frame.
func (c *Camera) takeNewest() (frame decode.Frame, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	frame, c.newest, c.holding = c.newest, decode.Frame{}, false
	select {
	case <-c.frameReady: // left by a frame that came while this camera waited for its turn
	default:
	}
	return frame, frame.Surface != nil
}

// hold says that the analysis has a picture in hand while it waits for a turn. The next frame replaces that one.
func (c *Camera) hold() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.holding = c.newest.Surface == nil; !c.holding {
		c.shed(&c.stats.Shed, 1, time.Now())
	}
}

// expired reports whether a picture has become too old, and if so counts it.
func (c *Camera) expired(received time.Time) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	if !c.age.exceeded(received, now) {
		return false
	}
	c.shed(&c.stats.Expired, 1, now)
	c.pacer.reset()
	return true
}

func (c *Camera) hasFrame() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.newest.Surface != nil
}

func (c *Camera) setBusy(busy bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.busy = busy
}
