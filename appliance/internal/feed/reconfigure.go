package feed

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"

	"gantry/pipeline"
)

func sizeCap(maxBytes int64) int64 { return max(cmp.Or(maxBytes, DefaultMaxBytes), MinBytes) }

// Reconfigure applies another config, or after an error none of it. Totals, seqs and the epoch stay. A camera that is
// removed, or whose tags change, should have ended: if not, it is stopped here, and QualityEvidence may be called.
// It does not wait for the disk.
func (f *Feed) Reconfigure(cameras []Camera, shifts Shifts, readers []string, maxBytes int64) error {
	next := make(map[string]*Camera, len(cameras))
	for i, config := range cameras {
		if next[config.Name] != nil {
			return fmt.Errorf("two cameras are named %q; rename one", config.Name)
		}
		next[config.Name] = &cameras[i]
	}
	f.reconfiguring.Lock()
	defer f.reconfiguring.Unlock()
	if f.Stopped() || isClosed(f.closing) {
		return ErrClosed
	}
	for _, c := range f.configuredNow() {
		if config := next[c.name]; config == nil || !config.SameTags(c.config) {
			// Held to the end, so that no late state brings the old values back.
			c.telling.Lock()
			defer c.telling.Unlock()
			f.end(c)
		}
	}

	f.mu.Lock()
	defer f.mu.Unlock()
	// Before the change, so that a new shift time which has passed today resets nothing.
	f.checkShifts()
	f.config.Shifts, f.config.MaxBytes = shifts, sizeCap(maxBytes)
	f.setCameras(cameras)
	f.checkShifts()
	for _, r := range f.readers {
		r.configured = false
	}
	for _, name := range readers {
		f.reader(name)
	}
	f.updateBacklog()
	f.due = true
	signal(f.wake)
	return nil
}

// end stops a camera that has not ended, and makes its last quality event whatever its ration. The caller holds c.telling.
func (f *Feed) end(c *camera) {
	f.mu.Lock()
	running := !ended(c.state.Reason)
	f.mu.Unlock()
	if running {
		f.show(c, pipeline.State{Camera: c.name, Time: f.clock.wall(), Quality: pipeline.Bad, Reason: pipeline.ReasonStopped})
	}
	f.tellQuality(c, true)
}

// setCameras is called under the lock. It makes new lists, as the old ones may be in use outside it.
func (f *Feed) setCameras(cameras []Camera) {
	configured, listed := make([]*camera, len(cameras)), make([]*Camera, len(cameras))
	for i, config := range cameras {
		c := f.camera(config.Name)
		f.configure(c, &config)
		configured[i], listed[i] = c, c.config
	}
	for _, c := range f.configured {
		if !slices.Contains(configured, c) {
			c.config, c.state, c.shown = nil, pipeline.State{}, nil
			f.withdraw(c)
		}
	}
	f.configured, f.listed = configured, listed
	for w := range f.watchers {
		w.reconfigured = true
		signal(w.changed)
	}
}

func (f *Feed) configure(c *camera, config *Camera) {
	if reflect.DeepEqual(c.config, config) {
		return
	}
	if c.config == nil || !config.SameTags(c.config) {
		c.state, c.shown = config.Blank().State, config.configured(c.stored)
		f.withdraw(c)
	}
	c.config = config
	f.announce(c, f.clock.wall())
}

// configuredNow returns a list that never changes.
func (f *Feed) configuredNow() []*camera {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.configured
}

// inConfig returns nil for a camera that is not. The caller holds the lock.
func (f *Feed) inConfig(name string) *camera {
	if c := f.cameras[name]; c != nil && c.config != nil {
		return c
	}
	return nil
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
