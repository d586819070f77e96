package live

import "time"

// channel is a camera's name. It lasts while it has a camera or a viewer, so viewers stay through a camera's restart.
// The hub's lock guards it.
type channel struct {
	name string
	// tap is nil while no camera of this name runs.
	tap *Tap
	// blinded is when the camera last stopped giving pictures. A picture from before then says nothing of the present.
	blinded time.Time
	streams [len(sizes)]stream
}

// stream is a channel at one size.
type stream struct {
	viewers map[*viewer]struct{}
	// active says that it is counted in the hub's watched.
	active bool
	// due is when its next picture may be encoded, on the hub's clock.
	due time.Duration
	// latest is nil unless it is active.
	latest *frame
}

// channel finds or makes one. The caller holds the lock, and settles the channel afterwards.
func (h *Hub) channel(name string) *channel {
	c := h.channels[name]
	if c == nil {
		c = &channel{name: name}
		for i := range c.streams {
			c.streams[i].viewers = map[*viewer]struct{}{}
		}
		h.channels[name] = c
	}
	return c
}

// settle follows any change to a channel: it tells the tap when a picture is next wanted, and drops what nobody needs.
func (h *Hub) settle(c *channel) {
	due, viewers := never, 0
	for i := range c.streams {
		s := &c.streams[i]
		viewers += len(s.viewers)
		if s.active {
			h.watched[i]--
		}
		if s.active = c.tap != nil && len(s.viewers) > 0; s.active {
			h.watched[i]++
			due = min(due, s.due)
		} else {
			s.latest = nil
		}
	}
	if c.tap != nil {
		c.tap.want(due)
	} else if viewers == 0 {
		delete(h.channels, c.name)
	}
}
