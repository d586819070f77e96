// Package evidence keeps snapshots and clips of events, under a size and an age cap, and serves them.
//
// A Recorder runs on its camera's goroutines. It names a file at once, so that the event can carry the address,
// and leaves the encoding and writing to the Store's workers.
package evidence

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

const (
	queuedSnapshots, queuedClips = 64, 256
	coresPerEncoder, maxEncoders = 4, 4
	// closeLimit is how long Close waits for a disk that has hung.
	closeLimit = 10 * time.Second
)

// Store is the evidence of all cameras.
type Store struct {
	// config is as it was at Open. The shelf has the present limits and URL.
	config  Config
	shelf   *shelf
	metrics *metrics
	memory  *memory

	snapshots chan *snapshot
	clips     chan *clip
	closing   chan struct{}
	workers   sync.WaitGroup
	// filming counts the recorders that keep packets, which share memory.history equally.
	filming atomic.Int64

	mu        sync.Mutex
	recorders []*Recorder
	closed    bool
}

// Open lists the files that Dir holds, and removes those past a cap. A disk that cannot be written is no error:
// detection must go on.
func Open(config Config) (*Store, error) {
	if config.Dir == "" || config.MaxBytes < 0 || config.MaxAge < 0 || config.KeepFree < 0 {
		return nil, errors.New("evidence: a folder is required, and no limit may be negative")
	}
	config.fillDefaults()
	s := &Store{
		config: config, memory: newMemory(), closing: make(chan struct{}),
		snapshots: make(chan *snapshot, queuedSnapshots), clips: make(chan *clip, queuedClips),
	}
	s.metrics = newMetrics(config.Log)
	s.shelf = openShelf(config, s.metrics)
	for range min(max(runtime.GOMAXPROCS(0)/coresPerEncoder, 1), maxEncoders) {
		s.workers.Go(s.encodeSnapshots)
	}
	s.workers.Go(s.writeClips)
	s.workers.Go(func() { s.shelf.keepTidy(s.closing) })
	return s, nil
}

// SetLimits takes the config's MaxBytes, MaxAge, KeepFree and URL. Files past a new cap go within a second.
func (s *Store) SetLimits(config Config) {
	config.Dir, config.Log = s.config.Dir, s.config.Log
	config.MaxBytes, config.MaxAge, config.KeepFree = max(config.MaxBytes, 0), max(config.MaxAge, 0), max(config.KeepFree, 0)
	config.fillDefaults()
	s.shelf.config.Store(&config)
}

// Camera returns a camera's recorder, which is nil if it is to keep nothing.
func (s *Store) Camera(name string, config CameraConfig) *Recorder {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed || !config.Snapshot && !config.Clip {
		return nil
	}
	r := newRecorder(s, name, config)
	s.recorders = append(s.recorders, r)
	return r
}

func (s *Store) forget(r *Recorder) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.recorders = slices.DeleteFunc(s.recorders, func(other *Recorder) bool { return other == r })
}

// Collector has the store's metrics.
func (s *Store) Collector() prometheus.Collector { return s.metrics }

// Close ends open clips with what they hold, and writes all that is queued. The Handler goes on serving.
func (s *Store) Close() error {
	s.mu.Lock()
	recorders, closed := slices.Clone(s.recorders), s.closed
	s.closed = true
	s.mu.Unlock()
	if closed {
		return nil
	}
	for _, r := range recorders {
		r.Close()
	}
	close(s.closing)
	close(s.snapshots)
	close(s.clips)
	done := make(chan struct{})
	go func() {
		s.workers.Wait()
		close(done)
	}()
	select {
	case <-done:
		return nil
	case <-time.After(closeLimit):
		return fmt.Errorf("evidence: the last files were not written within %v; check the disk of %s", closeLimit, s.config.Dir)
	}
}
