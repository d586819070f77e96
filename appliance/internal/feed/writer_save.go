package feed

import "gantry/appliance/internal/spool"

const (
	// eventsShare of the cap is for events. The rest is for bbolt's part-filled, branch and free pages, and the totals.
	eventsShare = 0.7
	// dropLimit bounds the bytes dropped in one write, and so the time for which cameras may wait for the lock.
	dropLimit = 1 << 20
)

func (e Event) entry(body []byte) spool.Entry {
	return spool.Entry{Position: e.Position, Epoch: e.Epoch, Camera: e.Camera, Seq: e.Seq, Body: body}
}

// save writes the events with the totals that they raise. It takes out of the batch what would not fit an empty store,
// and on a full disk what has been delivered.
func (w *writer) save(b *batch) error {
	if w.beforeWrite != nil {
		if err := w.beforeWrite(); err != nil {
			return err
		}
	}
	f := w.feed
	budget := int64(eventsShare * float64(w.maxBytes))
	entries, size := make([]spool.Entry, len(b.events)), int64(0)
	for i, event := range b.events {
		entries[i] = event.entry(mustJSON(event.payload()))
		size += entries[i].Size()
	}
	spare := w.spare()
	if w.file != nil && spare > w.floor {
		if err := w.giveUp(dropLimit, spare); err != nil {
			return err
		}
	}
	if err := w.makeRoom(max(budget-size, 0), budget); err != nil {
		return err
	}
	f.mu.Lock()
	for ; size > budget || len(entries) > 0 && entries[0].Position <= spare; entries, b.events = entries[1:], b.events[1:] {
		size -= entries[0].Size()
		f.lose(entries[0])
	}
	f.putCursors(b.values)
	f.mu.Unlock()
	change := spool.Change{Append: entries, Values: b.values}
	if w.file == nil {
		w.dropped = w.floor
		return w.create(change)
	}
	return w.file.Commit(change)
}

// spare is the position through which events may go so that a full disk still takes new ones, in the pages that they
// leave: those that every configured reader has acknowledged. It is 0 if the disk has room.
func (w *writer) spare() uint64 {
	f := w.feed
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.disk.full && !spool.IsFull(w.failure) {
		return 0
	}
	through := f.visible
	for _, r := range f.readers {
		if r.configured {
			through = min(through, r.Acked)
		}
	}
	return through
}

// makeRoom drops the oldest events until at most keep bytes are left. That is a write of its own,
// since bbolt cannot use a page again in the write that frees it.
func (w *writer) makeRoom(keep, budget int64) error {
	f := w.feed
	for w.file != nil && (w.dropped < w.floor || w.file.Used() > keep) {
		if w.dropped == w.floor {
			// A little more than is needed, or every write would be two.
			if err := w.giveUp(min(w.file.Used()-keep+budget/32, dropLimit), w.saved); err != nil || w.dropped == w.floor {
				return err
			}
		}
		values := map[string][]byte{}
		f.mu.Lock()
		f.putCursors(values)
		f.mu.Unlock()
		if err := w.file.Commit(spool.Change{DropThrough: w.floor, Values: values}); err != nil {
			return err
		}
		w.dropped = w.floor
	}
	return nil
}

// giveUp raises the floor past that many bytes of events, but no further than a position.
func (w *writer) giveUp(bytes int64, through uint64) error {
	var oldest []spool.Entry
	err := w.file.Scan(w.floor, func(entry spool.Entry) bool {
		if entry.Position > min(through, w.saved) {
			return false
		}
		bytes -= entry.Size()
		entry.Body = nil
		oldest = append(oldest, entry)
		return bytes > 0
	})
	f := w.feed
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, entry := range oldest {
		f.lose(entry)
		for _, r := range f.readers {
			r.settle(entry.Epoch, entry.Camera, entry.Seq)
		}
		w.floor = entry.Position
	}
	return err
}

func (f *Feed) putCursors(values map[string][]byte) {
	for name, r := range f.readers {
		values[readerPrefix+name] = mustJSON(r.cursor)
	}
}
