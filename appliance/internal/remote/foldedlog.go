package remote

import (
	"log/slog"
	"sync"
	"time"
)

const foldInterval = 30 * time.Second

// foldedLog warns of a trouble that may come with every request: at once, and then with a count at intervals.
type foldedLog struct {
	mu       sync.Mutex
	next     time.Time
	count    int
	standing bool // the last line said that there is trouble
}

func (f *foldedLog) warn(log *slog.Logger, message string, attributes ...any) {
	f.mu.Lock()
	defer f.mu.Unlock()
	now := time.Now()
	if f.count++; now.Before(f.next) {
		return
	}
	log.Warn(message, append(attributes, "times", f.count)...)
	f.next, f.count, f.standing = now.Add(foldInterval), 0, true
}

// over says once that the trouble which was logged has ended.
func (f *foldedLog) over(log *slog.Logger, message string, attributes ...any) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.standing {
		f.standing = false
		log.Info(message, attributes...)
	}
}
