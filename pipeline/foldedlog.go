package pipeline

import (
	"log/slog"
	"sync"
	"time"
)

const foldInterval = 30 * time.Second

// foldedLog warns of a fault that may come with every picture: at once, and then with a count at intervals.
type foldedLog struct {
	log     *slog.Logger
	message string

	mu    sync.Mutex
	next  time.Time
	count int
}

func (f *foldedLog) note(now time.Time, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.count++; now.Before(f.next) {
		return
	}
	f.log.Warn(f.message, "err", err, "times", f.count)
	f.next, f.count = now.Add(foldInterval), 0
}
