package testbroker

import (
	"strings"
	"sync"
	"testing"
)

// Log collects what a client under test writes, from any goroutine.
type Log struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *Log) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *Log) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

// Await waits until the log holds the text.
func (l *Log) Await(t testing.TB, text string) {
	t.Helper()
	Eventually(t, "the log to say: "+text, func() bool { return strings.Contains(l.String(), text) })
}
