// Package fold keeps a fault that repeats from filling the log.
package fold

import (
	"log/slog"
	"sync"
	"time"
)

const (
	period    = 5 * time.Minute
	maxCauses = 8 // further causes share one count, so that errors which never read the same are folded too
)

// Log writes each cause once, and then once a period with a count. The zero value is ready.
type Log struct {
	mu     sync.Mutex
	causes map[string]*repeats
}

type repeats struct {
	logged time.Time
	count  int
}

// Warn logs or counts a fault, and reports whether it wrote a line. A nil log discards it.
func (l *Log) Warn(log *slog.Logger, message string, cause error, attrs ...any) bool {
	times := l.count(cause.Error())
	if times == 0 || log == nil {
		return false
	}
	attrs = append([]any{"err", cause}, attrs...)
	if times > 1 {
		attrs = append(attrs, "times", times)
	}
	log.Warn(message, attrs...)
	return true
}

// count returns how many times a line written now would stand for, or 0 if none is due.
func (l *Log) count(cause string) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.causes == nil {
		l.causes = map[string]*repeats{}
	}
	if l.causes[cause] == nil && len(l.causes) >= maxCauses {
		for old, seen := range l.causes {
			if old != "" && time.Since(seen.logged) > 2*period {
				delete(l.causes, old)
			}
		}
		if len(l.causes) >= maxCauses {
			cause = ""
		}
	}
	seen := l.causes[cause]
	if seen == nil {
		seen = &repeats{}
		l.causes[cause] = seen
	}
	seen.count++
	if time.Since(seen.logged) < period {
		return 0
	}
	times := seen.count
	*seen = repeats{logged: time.Now()}
	return times
}
