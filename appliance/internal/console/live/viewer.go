package live

import (
	"slices"
	"time"
)

// window is the most pictures that a viewer may have unacknowledged. Only one of them is of any one camera.
const window = 8

// viewer is what one page watches, and how far it has got. The hub's lock guards it.
type viewer struct {
	hub  *Hub
	wake chan struct{}
	// watches has the one served longest ago first.
	watches []*watch
	// unacked is oldest first, and follows the first acked pictures.
	unacked []delivery
	acked   uint64
}

type watch struct {
	channel *channel
	size    size
	sent    *frame
}

type delivery struct {
	camera string
	at     time.Time
}

// admit returns nil if the hub is full or closed. The caller calls leave.
func (h *Hub) admit() *viewer {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.viewers >= maxViewers || h.open.Err() != nil {
		return nil
	}
	h.viewers++
	h.running.Add(1)
	return &viewer{hub: h, wake: make(chan struct{}, 1)}
}

func (v *viewer) leave() {
	v.watch(nil)
	v.hub.mu.Lock()
	defer v.hub.mu.Unlock()
	v.hub.viewers--
	v.hub.running.Done()
}

func (v *viewer) nudge() {
	select {
	case v.wake <- struct{}{}:
	default:
	}
}

// watch replaces the list, and uses up wanted. A name that no camera has yet gives pictures once one has.
func (v *viewer) watch(wanted map[string]size) {
	h := v.hub
	h.mu.Lock()
	defer h.mu.Unlock()
	v.watches = slices.DeleteFunc(v.watches, func(w *watch) bool {
		if s, ok := wanted[w.channel.name]; ok && s == w.size {
			delete(wanted, w.channel.name)
			return false
		}
		delete(w.channel.streams[w.size].viewers, v)
		h.settle(w.channel)
		return true
	})
	for name, s := range wanted {
		c := h.channel(name)
		c.streams[s].viewers[v] = struct{}{}
		h.settle(c)
		v.watches = append(v.watches, &watch{channel: c, size: s})
	}
	v.nudge()
}

// ack takes the number of pictures that the page has dealt with. It is false if fewer were sent.
func (v *viewer) ack(count uint64) bool {
	v.hub.mu.Lock()
	defer v.hub.mu.Unlock()
	if count > v.acked+uint64(len(v.unacked)) {
		return false
	}
	if count > v.acked {
		v.unacked, v.acked = slices.Delete(v.unacked, 0, int(count-v.acked)), count
		v.nudge()
	}
	return true
}

// next returns a frame that may be sent now, or nil.
func (v *viewer) next() *frame {
	v.hub.mu.Lock()
	defer v.hub.mu.Unlock()
	if len(v.unacked) >= window {
		return nil
	}
	for i, w := range v.watches {
		latest := w.channel.streams[w.size].latest
		if latest == nil || latest == w.sent || slices.ContainsFunc(v.unacked, func(d delivery) bool { return d.camera == w.channel.name }) {
			continue
		}
		w.sent = latest
		v.unacked = append(v.unacked, delivery{w.channel.name, time.Now()})
		v.watches = append(slices.Delete(v.watches, i, i+1), w)
		return latest
	}
	return nil
}

func (v *viewer) stalled() bool {
	v.hub.mu.Lock()
	defer v.hub.mu.Unlock()
	return len(v.unacked) > 0 && time.Since(v.unacked[0].at) > v.hub.stallLimit
}
