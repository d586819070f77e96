package feed

import (
	"slices"

	"gantry/appliance/internal/spool"
)

// rangesLimit bounds the untold losses of one camera and reader. Past it the last one widens, and has holes.
const rangesLimit = 16

// loss is a range of one camera's events that a reader will never get. It is kept until its gap event is acknowledged.
// While the reader is away it only widens, so however long that lasts, no gap event pushes out another event.
type loss struct {
	Epoch  string `json:"epoch"`
	Camera string `json:"camera"`
	From   uint64 `json:"from"`
	To     uint64 `json:"to"`
	Count  uint64 `json:"count"`
	// ToldAt is the position of its gap event, or 0.
	ToldAt uint64 `json:"told_at,omitempty"`
}

func (l loss) told() bool { return l.ToldAt != 0 }

func (l *loss) widen(by loss) {
	l.From, l.To = min(l.From, by.From), max(l.To, by.To)
	l.Count = min(l.Count+by.Count, l.To-l.From+1)
}

func (r *Reader) addLoss(lost loss) {
	r.listening, r.feed.dueSoon = false, true
	r.lost += lost.Count
	signal(r.ready) // a Next that is waiting says again that it listens
	var newest *loss
	ranges := 0
	for i := range r.Lost {
		l := &r.Lost[i]
		if l.Camera != lost.Camera || l.Epoch != lost.Epoch || l.told() {
			continue
		}
		if lost.From <= l.To+1 && l.From <= lost.To+1 {
			l.widen(lost)
			return
		}
		newest, ranges = l, ranges+1
	}
	if ranges >= rangesLimit {
		newest.widen(lost)
	} else {
		r.Lost = append(r.Lost, lost)
	}
}

// untell makes the losses untold again whose gap events lay from one position through another.
func (r *Reader) untell(from, through uint64) {
	for i, l := range r.Lost {
		if from <= l.ToldAt && l.ToldAt <= through {
			r.Lost[i].ToldAt = 0
		}
	}
}

// lose notes that an event has gone, for each reader that is still owed it. The caller holds the lock.
func (f *Feed) lose(gone spool.Entry) {
	for _, r := range f.readers {
		if gone.Position <= r.Acked {
			continue
		}
		r.backlog = max(r.backlog-1, 0)
		r.forget(gone.Position, gone.Position)
		r.untell(gone.Position, gone.Position)
		r.addLoss(loss{Epoch: gone.Epoch, Camera: gone.Camera, From: gone.Seq, To: gone.Seq, Count: 1})
	}
}

// loseFile notes that every event through a position has gone with a damaged file, which cannot say what they were.
func (f *Feed) loseFile(through uint64) {
	lastGone := map[string]uint64{}
	for name, c := range f.cameras {
		lastGone[name] = c.Seq
	}
	for _, event := range slices.Backward(f.tail) {
		lastGone[event.Camera] = event.Seq - 1
	}
	for _, r := range f.readers {
		r.backlog = len(f.tail) - firstAfter(f.tail, r.Acked)
		r.forget(1, through)
		r.untell(1, through)
		for name, to := range lastGone {
			if settled := r.settled[name]; settled < to {
				r.addLoss(loss{Epoch: f.epoch, Camera: name, From: settled + 1, To: to, Count: to - settled})
				r.settled[name] = to
			}
		}
	}
}

// tellGaps makes the gap events of each reader that listens and has acknowledged its earlier ones.
func (f *Feed) tellGaps() {
	for _, r := range f.readers {
		if !r.listening || slices.ContainsFunc(r.Lost, loss.told) {
			continue
		}
		for i, l := range r.Lost {
			event := Event{Time: f.clock.wall(), Kind: Gap, From: l.From, To: l.To, Count: l.Count, Reader: r.name}
			if l.Epoch != f.epoch {
				event.LostEpoch = l.Epoch
			}
			r.Lost[i].ToldAt = f.add(f.camera(l.Camera), event)
			f.stats.gaps++
		}
	}
}
