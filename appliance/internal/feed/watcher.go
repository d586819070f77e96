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
	unsent                   map[*camera][]View
	boxChanged, reconfigured bool
	overtaken                uint64
}

// Changes is what a Watcher has to tell, all as of one moment.
type Changes struct {
	// Views holds each camera's changes in order. A camera that is new, or has another config, has at least one.
	Views []View
	// Cameras lists those in the config. It is shared: do not change it.
	Cameras []*Camera
	// Reconfigured is set in the first Changes, and when Cameras may differ from the last.
	Box, Reconfigured bool
}

// Watch returns a Watcher whose first Take holds every camera and the box.
func (f *Feed) Watch() *Watcher {
	w := &Watcher{feed: f, changed: make(chan struct{}, 1), unsent: map[*camera][]View{}, boxChanged: true, reconfigured: true}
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
	changes := w.TakeChanges()
	return changes.Views, changes.Box
}

// TakeChanges is Take for an output that must follow Reconfigure.
func (w *Watcher) TakeChanges() Changes {
	w.feed.mu.Lock()
	defer w.feed.mu.Unlock()
	changes := Changes{Cameras: w.feed.listed, Box: w.boxChanged, Reconfigured: w.reconfigured}
	for _, c := range w.feed.configured {
		if unsent := w.unsent[c]; len(unsent) > 0 {
			changes.Views, w.unsent[c] = append(changes.Views, unsent...), unsent[:0]
		}
	}
	w.boxChanged, w.reconfigured = false, false
	return changes
}

// Skip drops all changes, and returns every camera as of that moment.
func (w *Watcher) Skip() []View {
	w.feed.mu.Lock()
	defer w.feed.mu.Unlock()
	clear(w.unsent)
	w.boxChanged, w.reconfigured = false, false
	return w.feed.views()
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

// withdraw drops the changes that no watcher has taken, as they belong to a config that has gone.
func (f *Feed) withdraw(c *camera) {
	for w := range f.watchers {
		delete(w.unsent, c)
	}
}

func (f *Feed) announceBox() {
	for w := range f.watchers {
		w.boxChanged = true
		signal(w.changed)
	}
}
