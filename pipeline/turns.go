package pipeline

import (
	"context"
	"slices"
	"time"
)

const (
	priorities = int(PriorityHigh-PriorityLow) + 1
	// behindFor is how long after losing a picture to load a camera counts as short of time.
	behindFor = 10 * time.Second
	// A turn that cost a higher camera on another model a picture is followed by a rest of restFactor times its length.
	restFactor, longestRest = 9, 30 * time.Second
)

// turns lets cameras at one model: by priority, and then in the order of asking.
type turns struct {
	processor *processor // its lock guards the rest
	free      int
	// crowded is how many turns there are if they share cores, and so slow each other down. Otherwise it is 0.
	crowded int
	levels  [priorities]level
}

// level is the cameras of one priority at one model.
type level struct {
	waiting         []*turn
	running         int
	shed, restUntil time.Time
}

// turn is one camera's place in the queue, and then its use of the model.
type turn struct {
	turns   *turns
	rank    int // in levels
	granted chan struct{}
	began   time.Time // zero while it waits
}

func rankOf(p Priority) int { return int(p - PriorityLow) }

// ask joins the queue and returns at once. The caller must end the turn, whether or not it came.
func (t *turns) ask(priority Priority) *turn {
	t.processor.mu.Lock()
	defer t.processor.mu.Unlock()
	asked := &turn{turns: t, rank: rankOf(priority), granted: make(chan struct{})}
	t.levels[asked.rank].waiting = append(t.levels[asked.rank].waiting, asked)
	t.processor.enter(t)
	t.grant(time.Now())
	return asked
}

// noteShed says that a camera of this model has lost a picture to load.
func (t *turns) noteShed(priority Priority, now time.Time) {
	t.processor.mu.Lock()
	defer t.processor.mu.Unlock()
	t.levels[rankOf(priority)].shed = now
	t.processor.enter(t)
}

func (t *turns) grant(now time.Time) {
	leastFree := 1
	for rank := priorities - 1; rank >= 0; rank-- {
		l := &t.levels[rank]
		if now.Before(l.restUntil) || t.processor.above(t, rank, func(higher *level) bool { return higher.pressed(now) }) {
			return
		}
		for ; t.free >= leastFree && len(l.waiting) > 0; t.free-- {
			next := l.waiting[0]
			l.waiting, l.running, next.began = slices.Delete(l.waiting, 0, 1), l.running+1, now
			close(next.granted)
		}
		// A camera has one turn at a time, so lower ones in the others would take that share of the cores from it.
		if l.behind(now) {
			leastFree = max(leastFree, t.crowded)
		}
	}
}

func (l *level) busy() bool                { return l.running+len(l.waiting) > 0 }
func (l *level) behind(now time.Time) bool { return now.Sub(l.shed) < behindFor }

// pressed says that these cameras want the processor now, and have had too little of it.
func (l *level) pressed(now time.Time) bool { return l.busy() && l.behind(now) }

func (t *turn) wait(ctx context.Context) error {
	select {
	case <-t.granted:
	case <-ctx.Done():
	}
	return ctx.Err()
}

// end gives up the turn, or the place in the queue. It does nothing to a nil one.
func (t *turn) end() {
	if t == nil {
		return
	}
	p, l, now := t.turns.processor, &t.turns.levels[t.rank], time.Now()
	p.mu.Lock()
	defer p.mu.Unlock()
	defer p.grant(now)
	if t.began.IsZero() {
		l.waiting = slices.DeleteFunc(l.waiting, func(other *turn) bool { return other == t })
		return
	}
	l.running--
	t.turns.free++
	// A turn that has begun cannot be stopped, so one that was in the way is made rare.
	if p.above(t.turns, t.rank, func(higher *level) bool { return higher.shed.After(t.began) }) {
		rest := min(restFactor*now.Sub(t.began), longestRest)
		l.restUntil = now.Add(rest)
		time.AfterFunc(rest, p.wake)
	}
}
