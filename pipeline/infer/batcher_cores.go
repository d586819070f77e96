package infer

import (
	"sync/atomic"
	"time"
)

// recheckCores is how often a model that has stood back looks whether the cameras have finished.
const recheckCores = 5 * time.Millisecond

// Cores stands for the processors that several models run on. While one of them works for cameras, each of the others
// keeps its API requests to a tenth of the time. The zero value is ready.
type Cores struct {
	liveRunning atomic.Int32
	graceUntil  atomic.Pointer[time.Time]
}

func (c *Cores) beginLive() {
	if c != nil {
		c.liveRunning.Add(1)
	}
}

func (c *Cores) endLive(now, graceUntil time.Time) {
	if c == nil {
		return
	}
	if now.Before(graceUntil) {
		until := graceUntil // a copy, so that only this branch allocates
		c.graceUntil.Store(&until)
	}
	c.liveRunning.Add(-1)
}

// wanted reports whether cameras run more batches than the asker's own, or are about to send the next.
func (c *Cores) wanted(own int, now time.Time) bool {
	if c == nil {
		return false
	}
	if int(c.liveRunning.Load()) > own {
		return true
	}
	grace := c.graceUntil.Load()
	return grace != nil && now.Before(*grace)
}
