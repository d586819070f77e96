package evidence

import (
	"bufio"
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
)

// blockSize is what a file's size is rounded up to, as the disk does.
const blockSize = 4096

func onDisk(size int64) int64 { return (size + blockSize - 1) / blockSize * blockSize }

type file struct {
	name        string
	stamp, size int64
}

// promise is a file whose address has been given out. Whoever holds it calls fulfil or abandon once.
type promise struct {
	camera, name string
	kind         kind
	stamp        int64
	settled      chan struct{}
}

// shelf is the files on disk. The folder itself is the only index, so a crash cannot leave two that disagree.
type shelf struct {
	// config is replaced whole by SetLimits.
	config  atomic.Pointer[Config]
	dir     string
	clock   *ageClock
	metrics *metrics

	// disk is held while files are written or removed, and guards the fields up to mu. Cameras never take it.
	disk      sync.Mutex
	files     []file // oldest first
	bytes     int64
	saved     reading
	stuck     bool // a removal has failed, and been logged
	freeBytes func(dir string) (int64, error)

	mu       sync.Mutex
	promised map[string]*promise
}

func openShelf(config Config, m *metrics) *shelf {
	s := &shelf{
		dir: filepath.Join(config.Dir, formatFolder), metrics: m, freeBytes: freeBytes,
		promised: map[string]*promise{},
	}
	s.config.Store(&config)
	if err := errors.Join(os.RemoveAll(s.path(partialFolder)), s.scan()); err != nil {
		config.Log.Warn("cannot read or tidy all of the evidence folder", "err", err)
	}
	var newest int64
	if len(s.files) > 0 {
		newest = s.files[len(s.files)-1].stamp
	}
	s.saved = loadReading(s.path(clockFile))
	s.clock = newAgeClock(s.saved, newest)
	s.tidy()
	return s
}

func (s *shelf) path(name string) string { return filepath.Join(s.dir, name) }

// scan passes over whatever is not evidence: that is never counted, served or removed.
func (s *shelf) scan() (faults error) {
	_ = fs.WalkDir(os.DirFS(s.dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if stamp, ours := stampOf(name); err == nil && ours && entry.Type().IsRegular() {
			var info fs.FileInfo
			if info, err = entry.Info(); err == nil {
				s.files = append(s.files, file{name: name, stamp: stamp, size: onDisk(info.Size())})
				s.bytes += onDisk(info.Size())
			}
		}
		if faults == nil && !errors.Is(err, fs.ErrNotExist) {
			faults = err
		}
		return nil
	})
	slices.SortStableFunc(s.files, byStamp)
	return faults
}

func byStamp(a, b file) int { return cmp.Compare(a.stamp, b.stamp) }

func (s *shelf) promise(camera, stem string, stamp int64, k kind) *promise {
	p := &promise{camera: camera, name: stem + k.extension, kind: k, stamp: stamp, settled: make(chan struct{})}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.promised[p.name] = p
	return p
}

// pending returns nil unless the file is still to come.
func (s *shelf) pending(name string) *promise {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.promised[name]
}

func (s *shelf) settle(p *promise) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.promised, p.name)
	close(p.settled)
}

func (s *shelf) abandon(p *promise, why error) {
	s.metrics.drop(p.camera, p.kind, why)
	s.settle(p)
}

// fulfil makes room for a file of at most size bytes, and writes it.
func (s *shelf) fulfil(p *promise, size int64, write func(io.Writer) error) {
	if err := s.add(p, onDisk(size), write); err != nil {
		s.abandon(p, err)
		return
	}
	s.metrics.written.WithLabelValues(label(p.camera), p.kind.name).Inc()
	s.settle(p)
}

func (s *shelf) add(p *promise, size int64, write func(io.Writer) error) error {
	s.disk.Lock()
	defer s.disk.Unlock()
	defer s.report()
	if err := os.MkdirAll(s.path(partialFolder), 0o755); err != nil {
		return err
	}
	if err := s.makeRoom(size); err != nil {
		return err
	}
	size, err := s.writeWhole(p.name, write)
	if err != nil {
		return err
	}
	added := file{name: p.name, stamp: p.stamp, size: onDisk(size)}
	place, _ := slices.BinarySearchFunc(s.files, added, byStamp)
	s.files, s.bytes = slices.Insert(s.files, place, added), s.bytes+added.size
	s.saveClock()
	return nil
}

// writeWhole gives a file its name only when all of it is on the disk.
func (s *shelf) writeWhole(name string, write func(io.Writer) error) (size int64, err error) {
	partial := filepath.Join(s.path(partialFolder), filepath.Base(name))
	f, err := os.OpenFile(partial, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o644)
	if err != nil {
		return 0, err
	}
	defer os.Remove(partial)
	buffered := bufio.NewWriterSize(f, 64<<10)
	err = cmp.Or(write(buffered), buffered.Flush(), f.Sync())
	size, seekErr := f.Seek(0, io.SeekCurrent)
	if err = cmp.Or(err, seekErr, f.Close()); err != nil {
		return 0, err
	}
	if err := os.MkdirAll(filepath.Dir(s.path(name)), 0o755); err != nil {
		return 0, err
	}
	return size, os.Rename(partial, s.path(name))
}

func (s *shelf) report() {
	s.metrics.bytes.Set(float64(s.bytes))
	s.metrics.files.Set(float64(len(s.files)))
}
