package canary

import (
	"context"
	"slices"
	"time"

	"gantry/pipeline"
)

const (
	shadowLane = "shadow"
	// restFactor keeps the shadow to a quarter of the time: a run that has begun cannot make way for a camera.
	restFactor = 3
	// busyFor is how long the shadow stands back once any camera has been short of time.
	busyFor = time.Second
)

// shadowState is guarded by its trial's lock.
type shadowState struct {
	model     *pipeline.Shadow
	idle      bool // the worker waits, so looks has room
	restUntil time.Time
	// served is when each camera last had a turn, and offered when it last had a picture.
	served, offered map[string]time.Time

	compared, dropped, sameCounts         uint64
	stableObjects, canaryObjects, matched uint64
}

// Offer takes every look of every camera. It never waits: a picture that the shadow has no time for is dropped.
func (m *Manager) Offer(camera string, look pipeline.Look) {
	for _, t := range m.current() {
		if len(t.plan.Shadow) > 0 {
			t.offer(camera, look)
		}
	}
}

func (t *trial) offer(camera string, look pipeline.Look) {
	t.mu.Lock()
	defer t.mu.Unlock()
	s, now := &t.shadow, time.Now()
	if until := now.Add(busyFor); look.Busy && until.After(s.restUntil) {
		s.restUntil = until
	}
	if t.state.State != Running || look.Model != t.Name || !slices.Contains(t.plan.Shadow, camera) {
		return
	}
	if s.offered == nil {
		s.served, s.offered = map[string]time.Time{}, map[string]time.Time{}
	}
	s.offered[camera] = now
	if !s.idle || now.Before(s.restUntil) || s.anotherIsDue(camera, now) {
		s.dropped++
		return
	}
	s.idle, s.served[camera] = false, now
	t.looks <- look.Keep()
}

// anotherIsDue makes cameras take turns. Otherwise, of two that run in step, one would always find the shadow at work.
func (s *shadowState) anotherIsDue(camera string, now time.Time) bool {
	for other, offered := range s.offered {
		if now.Sub(offered) < busyFor && s.served[other].Before(s.served[camera]) {
			return true
		}
	}
	return false
}

// keepShadowing returns when ctx ends.
func (t *trial) keepShadowing(ctx context.Context) {
	setIdle := func(idle bool) {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.shadow.idle = idle
	}
	for ctx.Err() == nil {
		setIdle(true)
		select {
		case look := <-t.looks:
			t.compare(ctx, look)
			look.Release()
		case <-ctx.Done():
		}
	}
	setIdle(false)
	if len(t.looks) > 0 {
		(<-t.looks).Release()
	}
}

// compare sets no timeout, as cameras may keep it waiting. A batch that hangs is found by the trial's watch.
func (t *trial) compare(ctx context.Context, look pipeline.Look) {
	began, queued := time.Now(), t.queueTime()
	agreement, err := t.shadow.model.Compare(ctx, look)
	took := max(time.Since(began)-(t.queueTime()-queued), 0)
	if ctx.Err() != nil {
		return
	}
	t.mu.Lock()
	s := &t.shadow
	if until := time.Now().Add(restFactor * took); until.After(s.restUntil) {
		s.restUntil = until
	}
	if err == nil {
		t.score.time(shadowLane, false, look.Took)
		s.compared++
		s.stableObjects += uint64(agreement.Camera)
		s.canaryObjects += uint64(agreement.Shadow)
		s.matched += uint64(agreement.Matched)
		if agreement.SameCounts {
			s.sameCounts++
		}
	}
	t.mu.Unlock()
	t.note(shadowLane, took, err)
}

// queueTime is what the canary's network has spent making way, which is no fault of its own.
func (t *trial) queueTime() (sum time.Duration) {
	for _, step := range t.canary.Steps() {
		if step.Description().Engine != "" {
			sum += step.Statistics().QueueTime
		}
	}
	return sum
}
