package evidence

import (
	"slices"
	"time"

	"gantry/capture"
)

const (
	// longestExtension is how far later events may move a clip's end. One past that begins another clip.
	longestExtension = 60 * time.Second
	// packetLag is how long after its end a clip waits for a last packet.
	packetLag = time.Second
)

// clip is a window on the history while it is open, and then has its own list of the packets.
type clip struct {
	*promise
	start        int // the number of its first group
	format       format
	until, limit time.Time
	timer        *time.Timer

	packets []capture.Packet
	bytes   int64
}

// film returns the address of a clip that holds the packet of a moment, and the window around it. The time at names it.
func (r *Recorder) film(at, moment, from, until time.Time) string {
	h, s := &r.history, r.store
	held := h.holding(moment)
	if held < 0 {
		s.metrics.drop(r.name, clipKind, noPicture)
		return ""
	}
	start := h.start(held, from)
	for _, c := range r.open {
		// It must reach the moment with no change of format on the way.
		changes := func(g group) bool { return g.format != c.format }
		if i := c.start - h.first; !until.After(c.limit) && !slices.ContainsFunc(h.groups[min(i, held):max(i, held)+1], changes) {
			c.start = min(c.start, h.first+start)
			if until.After(c.until) {
				c.until = until
				c.timer.Reset(time.Until(until) + packetLag)
			}
			return s.address(c.promise)
		}
	}
	if start == 0 && h.squeezed.After(from) {
		s.metrics.cutShort.WithLabelValues(label(r.name)).Inc()
	}
	stamp := s.shelf.clock.next()
	c := &clip{
		promise: s.shelf.promise(r.name, newStem(r.folder, at, stamp), stamp, clipKind),
		start:   h.first + start, format: h.groups[held].format, until: until, limit: until.Add(longestExtension),
	}
	// A camera that has gone blind sends no packet to end the clip.
	c.timer = time.AfterFunc(time.Until(until)+packetLag, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.finishWhere(func(open *clip) bool { return open == c && !time.Now().Before(c.until) })
	})
	r.open = append(r.open, c)
	return s.address(c.promise)
}

// finishWhere hands the open clips that are done to the writer.
func (r *Recorder) finishWhere(done func(*clip) bool) {
	r.open = slices.DeleteFunc(r.open, func(c *clip) bool {
		if !done(c) {
			return false
		}
		c.timer.Stop()
		c.packets = r.history.cut(c.start-r.history.first, c.until)
		for _, packet := range c.packets {
			c.bytes += int64(cap(packet.Data) + packetOverhead)
		}
		r.store.queueClip(c)
		return true
	})
}

// trim drops what no clip can want, and then what does not fit this camera's share of memory.
func (r *Recorder) trim(now time.Time) {
	h := &r.history
	share := min(r.store.memory.history/r.store.filming.Load(), cameraHistory)
	needsOldest := func(c *clip) bool { return c.start == h.first }
	for len(h.groups) > 0 {
		inUse, over := slices.ContainsFunc(r.open, needsOldest), h.bytes > share
		switch {
		case !inUse && h.needless(0, now.Add(-h.span)):
		case over && inUse:
			r.store.metrics.cutShort.WithLabelValues(label(r.name)).Inc()
			r.finishWhere(needsOldest)
			continue
		// Half is left for what follows an event, unless one group needs it.
		case over, !inUse && h.bytes > share/2 && len(h.groups) > 1:
			h.squeezed = h.groups[0].ended()
		default:
			return
		}
		h.dropOldest()
	}
}

func (s *Store) queueClip(c *clip) {
	if s.memory.clips.Take(c.bytes) {
		select {
		case s.clips <- c:
			return
		default:
			s.memory.clips.Give(c.bytes)
		}
	}
	s.shelf.abandon(c.promise, busy)
}

func (s *Store) writeClips() {
	for c := range s.clips {
		movie, size := newMovie(c.packets)
		s.shelf.fulfil(c.promise, size, movie.Marshal)
		c.packets = nil
		s.memory.clips.Give(c.bytes)
	}
}
