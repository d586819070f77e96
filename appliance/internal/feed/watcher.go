package feed

import (
	"slices"
	"time"
)

// unsentLimit bounds the changes kept of one camera for a slow watcher. The oldest go first.
const unsentLimit = 32

// Watcher follows the cameras and the box.
type Watcher struct {
	feed    *Feed
	changed chan struct{}

	// The rest is guarded by the Feed's lock.
	unsent     map[*camera][]View
	boxChanged bool
	overtaken  uint64
}

// Watch returns a Watcher whose first Take holds every camera and the box.
func (f *Feed) Watch() *Watcher {
	w := &Watcher{feed: f, changed: make(chan struct{}, 1), unsent: map[*camera][]View{}, boxChanged: true}
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, c := range f.configured {
		w.unsent[c] = []View{f.view(c, f.clock.wall())}
	}
	f.watchers[w] = true
	signal(w.changed)
	return w
}

// Changed holds a token whenever Take may have something to return.
func (w *Watcher) Changed() <-chan struct{} { return w.changed }

// Take returns each camera's changes in order, and whether the box has changed.
func (w *Watcher) Take() (views []View, boxChanged bool) {
	w.feed.mu.Lock()
	defer w.feed.mu.Unlock()
	for _, c := range w.feed.configured {
		if unsent := w.unsent[c]; len(unsent) > 0 {
			views, w.unsent[c] = append(views, unsent...), unsent[:0]
		}
	}
	boxChanged, w.boxChanged = w.boxChanged, false
	return views, boxChanged
}

// Overtaken counts the changes that newer ones pushed out before they were taken.
func (w *Watcher) Overtaken() uint64 {
	w.feed.mu.Lock()
	defer w.feed.mu.Unlock()
	return w.overtaken
}

// Close ends the keeping of changes.
func (w *Watcher) Close() {
	w.feed.mu.Lock()
	defer w.feed.mu.Unlock()
	delete(w.feed.watchers, w)
}

func (f *Feed) announce(c *camera, at time.Time) {
	view := f.view(c, at)
	for w := range f.watchers {
		unsent := w.unsent[c]
		if len(unsent) == unsentLimit {
			unsent = slices.Delete(unsent, 0, 1)
			w.overtaken++
			f.stats.overtaken++
		}
		w.unsent[c] = append(unsent, view)
		signal(w.changed)
	}
}

func (f *Feed) announceBox() {
	for w := range f.watchers {
		w.boxChanged = true
		signal(w.changed)
	}
}
