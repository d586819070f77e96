package feed

import (
	"errors"
	"maps"
	"slices"
	"time"

	"gantry/appliance/internal/spool"
)

// retryPeriod is the pause between tries of a disk that has failed.
const retryPeriod = 2 * time.Second

// writer does all of a Feed's work on the disk. Each write takes whatever has queued up during the last.
type writer struct {
	feed        *Feed
	folder      folder
	beforeWrite func() error
	// file is nil while there is none to use. A damaged one is then still in the way if mustSetAside.
	file         *spool.File
	mustSetAside bool
	// keepsDamaged is set while the alarm stands for a damaged file that can be taken away.
	keepsDamaged bool
	// Events through floor are gone, and through dropped also from the file. Those through saved are in the file.
	dropped, floor, saved uint64
	// maxBytes is the cap that writes keep to, and fitted the one that the file's length was last brought down to.
	maxBytes, fitted int64
	// whole asks the next write for every ledger, changed or not.
	whole             bool
	marked            bool
	failure           error
	retryAt, lookedAt time.Time
}

// batch is one write, and what may be shown after it.
type batch struct {
	events  []Event
	last    uint64
	totals  map[*camera]map[string]LineTotals
	waiters []chan error
	// values is nil if the disk is not to be tried.
	values map[string][]byte
}

func (w *writer) run() {
	defer close(w.feed.writerEnded)
	defer w.close()
	for {
		select {
		case <-w.feed.closing:
			return
		case <-w.feed.wake:
			w.round()
		case request := <-w.feed.copies:
			request.done <- w.copyTo(request.to)
		case request := <-w.feed.searches:
			w.serve(request)
		}
	}
}

func (w *writer) round() {
	f := w.feed
	if b := w.take(); b != nil {
		if b.values != nil {
			w.failure, w.retryAt = w.save(b), time.Now().Add(retryPeriod)
			w.whole = w.failure != nil
		}
		if ahead := w.failure != nil && (len(b.events) > 0 || w.marked); ahead != w.marked {
			w.marked = w.folder.setMarked(ahead)
		}
		w.finish(b)
		w.shrink()
	}
	w.look()
	f.mu.Lock()
	readers := slices.Collect(maps.Values(f.readers))
	f.mu.Unlock()
	for _, r := range readers {
		w.fill(r)
	}
	f.mu.Lock()
	f.disk.busySince, f.disk.hung = time.Time{}, false
	f.updateAlarm()
	f.mu.Unlock()
}

// take returns nil if there is nothing to write or show.
func (w *writer) take() *batch {
	f := w.feed
	f.mu.Lock()
	defer f.mu.Unlock()
	f.disk.busySince = time.Now()
	f.tellGaps()
	retry := w.failure != nil && !time.Now().Before(w.retryAt)
	if !f.due && !retry {
		return nil
	}
	b := &batch{events: f.tail, last: f.head.Last, waiters: f.waiters, totals: map[*camera]map[string]LineTotals{}}
	if w.maxBytes = f.config.MaxBytes; w.file != nil && w.maxBytes != w.fitted {
		w.file.SetMaxBytes(w.maxBytes)
	}
	f.tail, f.waiters, f.due, f.dueSoon = nil, nil, false, false
	if w.failure == nil || retry || len(b.waiters) > 0 {
		f.head.Age, f.head.Wall, f.head.Boot, f.head.Uptime = f.catchUp(), f.clock.wall().UTC(), f.clock.boot, f.clock.uptime()
		b.values = map[string][]byte{headKey: mustJSON(f.head)}
	}
	for name, c := range f.cameras {
		if b.values != nil && (c.unsaved || w.whole) {
			b.values[cameraPrefix+name] = mustJSON(c.ledger)
		}
		if c.unsaved {
			b.totals[c] = c.totals()
		}
		c.unsaved = false
	}
	return b
}

// finish shows the batch, whether it was stored or not: outputs that fell silent would cost more than a crash might.
func (w *writer) finish(b *batch) {
	f := w.feed
	f.mu.Lock()
	if f.visible = b.last; w.failure == nil {
		w.saved = b.last
		f.disk.bytes = w.file.Size()
		f.stats.writes++
	} else {
		f.tail = append(b.events, f.tail...)
		f.boundTail()
		if b.values != nil {
			f.stats.failures++
		}
	}
	f.disk.failure, f.disk.hung = w.failure, false
	for c, totals := range b.totals {
		if c.stored = totals; c.config == nil {
			continue
		}
		if shown := c.config.configured(totals); !maps.EqualFunc(shown, c.shown, sameTotals) {
			c.shown = shown
			f.announce(c, f.clock.wall())
		}
	}
	f.mu.Unlock()
	if w.file != nil && errors.Is(w.failure, spool.ErrDamaged) {
		w.abandon(w.failure)
	}
	f.mu.Lock()
	f.updateAlarm()
	f.mu.Unlock()
	for _, waiter := range b.waiters {
		waiter <- w.failure
	}
}

// sameTotals leaves out the labels, which change only with the sum.
func sameTotals(a, b LineTotals) bool { return a.Totals == b.Totals && a.SinceReset == b.SinceReset }

// fill fetches a reader's next events: from the file, or from memory if they have not got there.
func (w *writer) fill(r *Reader) {
	f := w.feed
	f.mu.Lock()
	hungry, after := r.hungry(), max(r.fetched, w.floor)
	f.mu.Unlock()
	if !hungry {
		return
	}
	events, err := w.read(after, readAhead)
	if err != nil {
		w.abandon(err)
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(events) == 0 {
		events = f.tail[firstAfter(f.tail, after):firstAfter(f.tail, max(after, f.visible))]
		events = events[:min(len(events), readAhead)]
	}
	if r.fetched = f.visible; len(events) > 0 {
		r.held, r.fetched = append(r.held, events...), events[len(events)-1].Position
	}
	signal(r.ready)
}

func (w *writer) read(after uint64, limit int) (events []Event, err error) {
	if w.file == nil || after >= w.saved {
		return nil, nil
	}
	var unreadable error
	err = w.file.Scan(after, func(entry spool.Entry) bool {
		if entry.Position > w.saved {
			return false // left by a write that failed at its very end
		}
		var event Event
		event, unreadable = decodeEvent(entry)
		events = append(events, event)
		return unreadable == nil && len(events) < limit
	})
	return events, errors.Join(err, unreadable)
}
