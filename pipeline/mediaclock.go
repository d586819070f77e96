package pipeline

import "time"

const (
	// maxLead is how far media time may get ahead of the time of arrival, or behind it. It is the room for pictures
	// that a network holds up and then delivers at once.
	maxLead = 2 * time.Second
	// stampJump is the difference between the two clocks' steps beyond which the stamps have jumped.
	stampJump = 5 * time.Second
	// Stamps that keep running wrongRate times too fast or too slow for wrongRateTime are not believed.
	wrongRate                     = 1.5
	wrongRateTime, wrongRateSteps = time.Second, 3
	leastStep                     = time.Millisecond
)

// mediaClock makes one rising time of a camera's stamps, which are even but may restart, jump, stand still or run at
// any rate, and its times of arrival, which are uneven but true. It reads only their monotonic part, so setting the
// wall clock does not move it. It is pure: time is passed in.
type mediaClock struct {
	now, lead time.Duration
	stamp     time.Duration
	arrived   time.Time // the latest: with B-frames, pictures are shown in another order than they arrive

	// The run of steps in which the stamps were too fast (1) or too slow (-1).
	drift, driftSteps int
	driftTime         time.Duration
}

// advance returns the media time of the next picture. After a break, stamps say nothing of how long that was.
func (c *mediaClock) advance(stamp time.Duration, arrived time.Time, afterBreak bool) time.Duration {
	if c.arrived.IsZero() {
		c.stamp, c.arrived = stamp, arrived
		return 0
	}
	step, elapsed := stamp-c.stamp, arrived.Sub(c.arrived)
	if c.stamp = stamp; elapsed > 0 || elapsed < -stampJump { // the latter only if a source's times have no monotonic part
		c.arrived = arrived
	}
	elapsed = max(elapsed, 0)
	if afterBreak || step <= 0 || step > elapsed+stampJump || c.runsWrong(step, elapsed) {
		step = elapsed
	}
	step = max(min(step, elapsed+maxLead-c.lead), elapsed-maxLead-c.lead, leastStep)
	c.lead += step - elapsed
	c.now += step
	return c.now
}

func (c *mediaClock) runsWrong(step, elapsed time.Duration) bool {
	drift := 0
	if float64(step) > wrongRate*float64(elapsed) {
		drift = 1
	} else if float64(elapsed) > wrongRate*float64(step) {
		drift = -1
	}
	if drift != c.drift {
		c.drift, c.driftSteps, c.driftTime = drift, 0, 0
	}
	c.driftSteps, c.driftTime = c.driftSteps+1, c.driftTime+elapsed
	return drift != 0 && c.driftSteps >= wrongRateSteps && c.driftTime >= wrongRateTime
}
