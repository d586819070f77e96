package bench

import (
	"context"
	"slices"
	"strconv"
	"sync"
	"time"

	"gantry/appliance/internal/feed"
	"gantry/capture"
	"gantry/pipeline"
)

// site is the cameras of one trial.
type site struct {
	cameras []*watchedCamera
	byName  map[string]*watchedCamera
	relay   *relay // nil without a broker
}

func newSite(count int) *site {
	s := &site{byName: map[string]*watchedCamera{}}
	for i := range count {
		c := &watchedCamera{site: s, name: "cam" + strconv.Itoa(i+1)}
		s.cameras, s.byName[c.name] = append(s.cameras, c), c
	}
	return s
}

// flowing reports whether every camera has analysed a frame, or failed.
func (s *site) flowing(time.Time) bool {
	return !slices.ContainsFunc(s.cameras, func(c *watchedCamera) bool {
		stats := c.loop.Stats()
		return stats.Analysed+stats.DecodeErrors+stats.DetectErrors+stats.Disconnects == 0
	})
}

func (s *site) deliveredPast(t time.Time) bool {
	return !slices.ContainsFunc(s.cameras, func(c *watchedCamera) bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		return !c.newestDelivered.After(t)
	})
}

// watchedCamera stands on both sides of a camera's loop, as its source and its sink, and notes what passes.
type watchedCamera struct {
	site   *site
	name   string
	source capture.Source
	loop   *pipeline.Camera

	mu      sync.Mutex
	packets []time.Time // when each arrived
	frames  []passage   // by frame number, less one
	// newestDelivered is when the last frame to be delivered had been received.
	newestDelivered time.Time
}

// passage is the times of an analysed frame. It is delivered when the subscriber has it, or at once with no broker.
type passage struct {
	received, ready, delivered time.Time
	boxes                      int
}

func (c *watchedCamera) Stream(ctx context.Context, deliver func(capture.Packet)) error {
	return c.source.Stream(ctx, func(packet capture.Packet) {
		c.mu.Lock()
		c.packets = append(c.packets, packet.Received)
		c.mu.Unlock()
		deliver(packet)
	})
}

func (c *watchedCamera) Detections(result pipeline.Result) {
	now := time.Now()
	c.mu.Lock()
	c.frames = append(c.frames, passage{received: result.Time, ready: now, boxes: len(result.Detections)})
	c.mu.Unlock()
	if c.site.relay != nil {
		for _, event := range result.Events {
			c.site.relay.feed.Record(result.Camera, result.Time, event, feed.Evidence{})
		}
		c.site.relay.publisher.Detections(result)
	} else {
		c.deliver(result.Frame, now)
	}
}

func (c *watchedCamera) State(state pipeline.State) {
	if c.site.relay != nil {
		c.site.relay.feed.State(state)
	}
}

// deliver ignores a frame that this camera has not analysed, and a second copy of one.
func (c *watchedCamera) deliver(frame uint64, at time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if i := frame - 1; i < uint64(len(c.frames)) && c.frames[i].delivered.IsZero() {
		c.frames[i].delivered, c.newestDelivered = at, c.frames[i].received
	}
}
