package feed

import (
	"cmp"
	"context"
	"slices"
	"time"
)

const (
	// readAhead is how many events are fetched for a reader at a time.
	readAhead = 1024
	// heldLimit bounds the events that a reader has taken and not acknowledged. At it, Next waits for Ack.
	heldLimit = 65536
	// fetchPatience is how long Next waits for the disk after its context has ended.
	fetchPatience = time.Second
)

// cursor is what the store keeps of a reader, also while that is not in the config.
type cursor struct {
	// Acked is the position of the last event acknowledged.
	Acked uint64 `json:"acked"`
	Lost  []loss `json:"lost,omitempty"`
}

// Reader hands out the events that one output has yet to acknowledge. Only one goroutine at a time may call Next.
type Reader struct {
	feed *Feed
	name string
	// ready holds a token whenever Next may have something to return.
	ready chan struct{}

	// The rest is guarded by the Feed's lock.
	cursor
	configured bool
	backlog    int
	// held is the start of the backlog, fetched up to that position. Next has returned the first taken of them.
	held    []Event
	taken   int
	fetched uint64
	// handed is the highest position that Next has ever returned.
	handed uint64
	// listening is set by Next and cleared by a loss: only a reader that has come back is told of a gap.
	listening bool
	// settled is, for each camera, the last seq of this epoch that is acknowledged or known to be lost.
	settled map[string]uint64
	lost    uint64
}

// Reader returns the durable cursor of that name. One that the store has never seen starts with the next event.
func (f *Feed) Reader(name string) *Reader {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.reader(name)
}

func (f *Feed) reader(name string) *Reader {
	if f.readers[name] == nil {
		f.addReader(name, cursor{Acked: f.head.Last})
		f.due = true
		signal(f.wake)
	}
	f.readers[name].configured = true
	return f.readers[name]
}

func (f *Feed) addReader(name string, at cursor) {
	r := &Reader{feed: f, name: name, ready: make(chan struct{}, 1), cursor: at, fetched: at.Acked, settled: map[string]uint64{}}
	for name, c := range f.cameras {
		r.settled[name] = c.Seq
	}
	f.readers[name] = r
}

// Next waits for events, and returns up to limit of them in order. Once ctx has ended it still returns what is already
// stored, and fails when there is no more. It also fails when the Feed closes.
func (r *Reader) Next(ctx context.Context, limit int) ([]Event, error) {
	for {
		ended := ctx.Err()
		events, coming := r.take(max(limit, 1))
		if len(events) > 0 {
			return events, nil
		}
		cancelled, late := ctx.Done(), (<-chan time.Time)(nil)
		if ended != nil && !coming {
			return nil, ended
		} else if ended != nil {
			cancelled, late = nil, time.After(fetchPatience)
		}
		select {
		case <-r.ready:
		case <-cancelled:
		case <-late:
			return nil, ended
		case <-r.feed.closing:
			return nil, ErrClosed
		}
	}
}

// take also reports whether stored events are on their way from the disk.
func (r *Reader) take(limit int) (events []Event, coming bool) {
	f := r.feed
	f.mu.Lock()
	defer f.mu.Unlock()
	events = slices.Clone(r.held[r.taken:][:min(limit, len(r.held)-r.taken)])
	if r.taken += len(events); len(events) > 0 {
		r.handed = max(r.handed, events[len(events)-1].Position)
	}
	r.listening = true
	r.wakeWriter()
	return events, r.hungry() && r.backlog > len(r.held) && !f.disk.hung
}

func (r *Reader) hungry() bool {
	return r.listening && len(r.held)-r.taken < readAhead/2 && len(r.held) < heldLimit && r.fetched < r.feed.visible
}

func (r *Reader) wakeWriter() {
	if r.hungry() || len(r.Lost) > 0 {
		signal(r.feed.wake)
	}
}

// Ack covers every event that Next has returned, up to that position. It reaches the disk within a second or so.
func (r *Reader) Ack(position uint64) {
	f := r.feed
	f.mu.Lock()
	defer f.mu.Unlock()
	if position = min(position, r.handed); position <= r.Acked {
		return
	}
	n := firstAfter(r.held, position)
	for i := range r.held[:n] {
		r.settle(r.held[i].Epoch, r.held[i].Camera, r.held[i].Seq)
	}
	r.Acked, r.held, r.taken, r.backlog = position, r.held[n:], max(r.taken-n, 0), max(r.backlog-n, 0)
	r.Lost = slices.DeleteFunc(r.Lost, func(l loss) bool { return l.told() && l.ToldAt <= position })
	f.dueSoon = true
	r.wakeWriter()
}

func (r *Reader) settle(epoch, camera string, seq uint64) {
	if epoch == r.feed.epoch {
		r.settled[camera] = max(r.settled[camera], seq)
	}
}

// Backlog counts the events that this reader has yet to acknowledge.
func (r *Reader) Backlog() int {
	r.feed.mu.Lock()
	defer r.feed.mu.Unlock()
	return r.backlog
}

// Rewind makes Next start again at the first event that is not acknowledged.
func (r *Reader) Rewind() {
	r.feed.mu.Lock()
	defer r.feed.mu.Unlock()
	r.taken = 0
	signal(r.ready)
}

// forget drops the held events from one position through another.
func (r *Reader) forget(from, through uint64) {
	start, end := firstAfter(r.held, from-1), firstAfter(r.held, through)
	r.taken -= min(r.taken, end) - min(r.taken, start)
	if start == 0 {
		r.held = r.held[end:]
	} else {
		r.held = slices.Delete(r.held, start, end)
	}
}

// firstAfter is the index of the first event past a position.
func firstAfter(events []Event, position uint64) int {
	i, _ := slices.BinarySearchFunc(events, position+1, func(e Event, p uint64) int { return cmp.Compare(e.Position, p) })
	return i
}
