package feed

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"slices"
	"time"

	"gantry/appliance/internal/spool"
)

// historyStep is how many events the writer looks at for a search before it turns to its own work again.
const historyStep = 1024

// Span is the part of the store that may be shown.
type Span struct {
	// Newest is a position. Every later event will have a higher one.
	Newest uint64
	// Since is the time of the oldest event, and zero if there is none.
	Since time.Time
}

// step is one turn of a search, for the writer to fill in.
type step struct {
	sieve         *sieve
	after, before uint64

	found []spool.Entry
	// resume is the next step's before, or 0 at the end.
	resume uint64
}

// History yields, newest first, the events that pass the filter and lie strictly between two positions, whether
// readers have acknowledged them or not. A before of 0 is no limit. Nothing is held while the loop's body runs, so it may
// take as long as it likes; events that the size cap takes meanwhile are left out. An error ends the sequence.
func (f *Feed) History(ctx context.Context, filter Filter, after, before uint64) iter.Seq2[Event, error] {
	sieve := filter.sieve()
	return func(yield func(Event, error) bool) {
		next := before
		if next == 0 {
			next = math.MaxUint64
		}
		for next != 0 {
			s := &step{sieve: sieve, after: after, before: next}
			if err := f.search(ctx, func(w *writer) error { return w.stepBack(s) }); err != nil {
				yield(Event{}, err)
				return
			}
			for _, entry := range s.found {
				event, err := decodeEvent(entry)
				if !yield(event, err) || err != nil {
					return
				}
			}
			next = s.resume
		}
	}
}

// Span says how far History reaches.
func (f *Feed) Span(ctx context.Context) (Span, error) {
	var span Span
	err := f.search(ctx, func(w *writer) error {
		oldest, err := w.read(w.floor, 1)
		f.mu.Lock()
		defer f.mu.Unlock()
		if len(oldest) == 0 {
			oldest = f.tail[:firstAfter(f.tail, f.visible)]
		}
		if span.Newest = f.visible; len(oldest) > 0 {
			span.Since = oldest[0].Time
		}
		return err
	})
	if err != nil {
		return Span{}, err
	}
	return span, nil
}

// searchRequest asks the writer, who alone may touch the file, to look something up between two writes.
type searchRequest struct {
	look func(*writer) error
	done chan error
}

// search may still be running look when it returns an error.
func (f *Feed) search(ctx context.Context, look func(*writer) error) error {
	request := searchRequest{look: look, done: make(chan error, 1)}
	late := time.NewTimer(diskPatience)
	defer late.Stop()
	for searches := f.searches; ; {
		select {
		case searches <- request:
			searches = nil
		case err := <-request.done:
			return err
		case <-ctx.Done():
			return ctx.Err()
		case <-f.writerEnded:
			return ErrClosed
		case <-late.C:
			return errHung
		}
	}
}

// serve lets a write that is due go first.
func (w *writer) serve(request searchRequest) {
	select {
	case <-w.feed.wake:
		w.round()
	default:
	}
	w.setBusy(time.Now())
	err := request.look(w)
	w.setBusy(time.Time{})
	if errors.Is(err, spool.ErrDamaged) {
		w.abandon(err)
	}
	request.done <- err
}

func (w *writer) setBusy(since time.Time) {
	w.feed.mu.Lock()
	defer w.feed.mu.Unlock()
	w.feed.disk.busySince = since
}

// stepBack takes events from memory while the disk has failed to store them, and then from the file.
func (w *writer) stepBack(s *step) error {
	f := w.feed
	f.mu.Lock()
	unsaved := f.tail[:firstAfter(f.tail, min(s.before-1, f.visible))]
	unsaved = slices.Clone(unsaved[max(firstAfter(unsaved, s.after), len(unsaved)-historyStep):])
	f.mu.Unlock()
	if len(unsaved) > 0 {
		for _, event := range slices.Backward(unsaved) {
			s.consider(event.entry(mustJSON(event.payload())))
		}
		s.resume = unsaved[0].Position
		return nil
	}
	if w.file == nil {
		return nil
	}
	seen := 0
	return w.file.ScanBack(min(s.before, w.saved+1), func(entry spool.Entry) bool {
		if entry.Position <= max(s.after, w.floor) {
			return false
		}
		s.consider(entry)
		if seen++; seen == historyStep {
			s.resume = entry.Position
		}
		return s.resume == 0
	})
}

func (s *step) consider(entry spool.Entry) {
	if s.sieve.passes(entry) {
		entry.Body = slices.Clone(entry.Body)
		s.found = append(s.found, entry)
	}
}

func decodeEvent(entry spool.Entry) (event Event, err error) {
	if err := event.UnmarshalJSON(entry.Body); err != nil {
		return Event{}, fmt.Errorf("%w: event at %d: %w", spool.ErrDamaged, entry.Position, err)
	}
	event.Position = entry.Position
	return event, nil
}

// Knows reports whether the config has a camera of that name, or has had one in the life of the store.
func (f *Feed) Knows(camera string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.cameras[camera] != nil
}
