package live

import (
	"runtime"
	"time"

	"golang.org/x/sys/unix"
)

// burst is how much rest the encoder may have in hand. It lets a page that has just opened fill quickly.
const burst = time.Second

// encoder is the state of the one goroutine that encodes.
type encoder struct {
	*Hub
	// cost is the mean CPU time of a picture of each size.
	cost [len(sizes)]time.Duration
	// rested is when the work so far has been paid for, on the hub's clock.
	rested time.Duration
}

func (h *Hub) encodeAll() {
	e := encoder{Hub: h, rested: -burst}
	for {
		select {
		case tap := <-h.waiting:
			tap.queued.Store(false)
			if next := tap.pending.Swap(nil); next != nil {
				e.encode(tap, next)
			}
		case <-h.open.Done():
			return
		}
		if rest := e.rested - h.now(); rest > 0 {
			select {
			case <-time.After(rest):
			case <-h.open.Done():
			}
		}
	}
}

func (e *encoder) encode(tap *Tap, next *offer) {
	defer next.picture.Release()
	for _, s := range e.claim(tap) {
		var made *frame
		var err error
		began := e.now()
		cost := e.costOf(func() { made, err = newFrame(next, s) })
		e.rested = max(e.rested, began-burst) + time.Duration(float64(cost)/e.share)
		e.cost[s] += (cost - e.cost[s]) / 8
		e.metrics.seconds.Add(cost.Seconds())
		if err != nil {
			e.metrics.dropped.WithLabelValues("unreadable").Inc()
			if !tap.failed {
				e.log.Warn("no live picture could be made", "camera", tap.name, "err", err)
			}
		} else {
			e.metrics.encoded.WithLabelValues(sizes[s].name).Inc()
			e.publish(tap, s, made)
		}
		tap.failed = err != nil
	}
}

// claim returns the sizes that are due, and sets their next times.
func (e *encoder) claim(tap *Tap) (due []size) {
	e.mu.Lock()
	defer e.mu.Unlock()
	c, now := e.channels[tap.name], e.now()
	if c == nil || c.tap != tap {
		return nil
	}
	for i := range c.streams {
		if s := &c.streams[i]; s.active && s.due <= now {
			period := e.period(size(i))
			// Some lateness is made up, or a camera just above the rate would give only every second picture.
			if now-s.due > 2*period {
				s.due = now
			}
			s.due = max(s.due, now-period) + period
			due = append(due, size(i))
		}
	}
	e.settle(c)
	return due
}

// period slows all streams of a size alike when the share does not cover them. Were they left to compete for the
// room, the same cameras could lose every time. With both sizes watched, each has half of the share.
func (e *encoder) period(s size) time.Duration {
	share := e.share
	if e.watched[tile] > 0 && e.watched[full] > 0 {
		share /= 2
	}
	return max(sizes[s].period, time.Duration(float64(e.cost[s])*float64(e.watched[s])/share))
}

func (e *encoder) publish(tap *Tap, s size, made *frame) {
	e.mu.Lock()
	defer e.mu.Unlock()
	c := e.channels[tap.name]
	if c == nil || c.tap != tap || !c.streams[s].active || made.time.Before(c.blinded) {
		return
	}
	c.streams[s].latest = made
	for v := range c.streams[s].viewers {
		v.nudge()
	}
}

// cpuTime leaves out the time spent waiting for a core, which on a busy box is most of it.
func cpuTime(work func()) time.Duration {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var before, after unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &before) // Linux always has this clock
	work()
	_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &after)
	return time.Duration(after.Nano() - before.Nano())
}
