package live

import (
	"math"
	"slices"
	"sync/atomic"
	"time"

	"gantry/appliance/internal/still"
	"gantry/pipeline"
)

const never = time.Duration(math.MaxInt64)

// pictureFaults are reported just before the result that shows them, which is the picture that a viewer needs most.
var pictureFaults = []pipeline.Reason{pipeline.ReasonFrozen, pipeline.ReasonCovered, pipeline.ReasonDark, pipeline.ReasonBlurred, pipeline.ReasonMoved}

// Tap is the pipeline.Sink of one run of one camera. It joins the hub with its first state and leaves with
// ReasonStopped, so that of a camera which never runs needs no closing.
type Tap struct {
	hub  *Hub
	name string
	// due is when a picture is next wanted, on the hub's clock.
	due     atomic.Int64
	pending atomic.Pointer[offer]
	// queued says that it is among the hub's waiting.
	queued atomic.Bool

	// reason is the camera's own, and nil before its first state.
	reason *pipeline.Reason
	// failed is the encoder's own. It keeps a run of failures to one line of the log.
	failed bool
}

// offer is a result that waits for the encoder.
type offer struct {
	result  pipeline.Result
	picture *still.Held
}

// Camera returns a sink for the camera of that name.
func (h *Hub) Camera(name string) *Tap {
	t := &Tap{hub: h, name: name}
	t.want(never)
	return t
}

// Detections takes no lock of the hub's, and while nobody watches does nothing at all.
func (t *Tap) Detections(result pipeline.Result) {
	if due := time.Duration(t.due.Load()); due != never && due <= t.hub.now() && result.Picture != nil {
		t.leave(result)
	}
}

func (t *Tap) leave(result pipeline.Result) {
	h := t.hub
	if t.discard() {
		h.metrics.dropped.WithLabelValues("replaced").Inc()
	}
	picture := h.room.Hold(result.Picture)
	if picture == nil {
		h.metrics.dropped.WithLabelValues("no_room").Inc()
		return
	}
	result.Picture, result.Events = nil, nil
	t.pending.Store(&offer{result, picture})
	if time.Duration(t.due.Load()) == never { // the last viewer left meanwhile
		t.discard()
	} else if t.queued.CompareAndSwap(false, true) {
		select {
		case h.waiting <- t:
		default:
			t.queued.Store(false)
			t.discard()
			h.metrics.dropped.WithLabelValues("no_room").Inc()
		}
	}
}

func (t *Tap) want(due time.Duration) {
	if t.due.Store(int64(due)); due == never {
		t.discard()
	}
}

// discard reports whether a picture was waiting.
func (t *Tap) discard() bool {
	old := t.pending.Swap(nil)
	if old != nil {
		old.picture.Release()
	}
	return old != nil
}

// State forgets the camera's pictures when they can no longer be believed, so that no new viewer is given one.
func (t *Tap) State(state pipeline.State) {
	if t.reason != nil && *t.reason == state.Reason {
		return
	}
	t.reason = new(state.Reason)
	h := t.hub
	h.mu.Lock()
	defer h.mu.Unlock()
	c := h.channel(t.name)
	defer h.settle(c)
	if state.Reason == pipeline.ReasonStopped {
		if t.want(never); c.tap == t {
			c.tap = nil
		}
		return
	}
	if c.tap != nil && c.tap != t {
		c.tap.want(never)
	}
	c.tap = t
	if state.Quality == pipeline.Bad && !slices.Contains(pictureFaults, state.Reason) {
		c.blinded = state.Time
	}
	if state.Quality != pipeline.Good {
		for i := range c.streams {
			c.streams[i].latest = nil
		}
	}
}
