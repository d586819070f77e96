package evidence

import (
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

const (
	tidyInterval = time.Second
	// maxFiles bounds the list in memory, and the time that a start takes to read it.
	maxFiles = 500_000
)

func freeBytes(dir string) (int64, error) {
	var disk syscall.Statfs_t
	if err := syscall.Statfs(dir, &disk); err != nil {
		return 0, err
	}
	return int64(disk.Bavail) * disk.Bsize, nil
}

func (s *shelf) keepTidy(closing <-chan struct{}) {
	ticker := time.NewTicker(tidyInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			s.tidy()
		case <-closing:
			return
		}
	}
}

func (s *shelf) tidy() {
	s.disk.Lock()
	defer s.disk.Unlock()
	defer s.report()
	for len(s.files) > 0 && s.expired(s.files[0].stamp) {
		s.removeOldest("age")
	}
	if len(s.files) > 0 {
		_ = s.makeRoom(0) // the next file that does not fit reports it
		s.saveClock()
	}
}

func (s *shelf) expired(stamp int64) bool {
	return s.clock.now()-stamp > s.config.Load().MaxAge.Milliseconds()
}

// makeRoom removes the oldest files until size more bytes fit both the cap and the disk.
func (s *shelf) makeRoom(size int64) error {
	limits := s.config.Load()
	if size > limits.MaxBytes {
		return tooLarge
	}
	for len(s.files) > 0 && (s.bytes+size > limits.MaxBytes || len(s.files) >= maxFiles) {
		s.removeOldest("size")
	}
	free, err := s.freeBytes(s.dir)
	if err != nil {
		return err
	}
	// Where something else has filled the disk past what evidence could give back, what there is stays.
	allowed := s.bytes + free - limits.KeepFree - size
	if allowed < 0 {
		return diskFull
	}
	for len(s.files) > 0 && s.bytes > allowed {
		s.removeOldest("disk")
	}
	if s.bytes > allowed || s.bytes+size > limits.MaxBytes {
		return writeFailed
	}
	return nil
}

// removeOldest goes on counting the bytes of a file that will not go.
func (s *shelf) removeOldest(reason string) {
	oldest := s.files[0]
	s.files[0], s.files = file{}, s.files[1:]
	path := s.path(oldest.name)
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		if !s.stuck {
			s.config.Load().Log.Warn("cannot remove old evidence; check the disk and the folder's owner, and restart", "err", err)
		}
		s.stuck = true
		return
	}
	s.bytes -= oldest.size
	s.metrics.removed.WithLabelValues(reason).Inc()
	// Rmdir takes only a folder that is empty.
	if day := filepath.Dir(path); syscall.Rmdir(day) == nil {
		_ = syscall.Rmdir(filepath.Dir(day))
	}
}

// saveClock is not tried again before the next save is due, as ages are still right unless the time is also set.
func (s *shelf) saveClock() {
	now := s.clock.read()
	if !now.outdates(s.saved) {
		return
	}
	s.saved = now
	if os.MkdirAll(s.path(partialFolder), 0o755) == nil {
		_, _ = s.writeWhole(clockFile, func(w io.Writer) error { return json.NewEncoder(w).Encode(now) })
	}
}
