// Package shm keeps the POSIX shared memory regions that clients have registered.
//
// A region is read and written through its file, and never mapped: a client may truncate it at any moment,
// and a mapped page past the end would kill the process from inside an engine.
package shm

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"gantry/pipeline/infer"
)

const (
	// Dir is where shm_open keeps its objects.
	Dir = "/dev/shm"

	maxRegions   = 4096 // each holds a file descriptor
	maxNameBytes = 1024
)

// ErrExists is the kind of error for a name that is already registered.
var ErrExists = errors.New("region exists")

// Info is what a client registers: Size bytes of the object Key, from Offset.
type Info struct {
	Name, Key    string
	Offset, Size uint64
}

type region struct {
	Info
	file    *os.File
	holders atomic.Int32 // the registry, and each Span
}

func (r *region) release() {
	if r.holders.Add(-1) == 0 {
		_ = r.file.Close() // nothing is buffered
	}
}

// Registry is the regions by name. It is safe for concurrent use.
type Registry struct {
	dir     string
	mu      sync.RWMutex
	regions map[string]*region
}

// NewRegistry returns a registry whose keys name files directly inside dir.
func NewRegistry(dir string) *Registry { return &Registry{dir: dir, regions: map[string]*region{}} }

func invalid(format string, args ...any) error {
	return infer.Errorf(infer.ErrInvalid, format, args...)
}

// within reports whether size bytes from offset end by limit.
func within(offset, size, limit uint64) bool { return offset <= limit && size <= limit-offset }

// Register opens a region. A name in use is an ErrExists.
func (r *Registry) Register(info Info) error {
	if info.Name == "" || len(info.Name) > maxNameBytes {
		return invalid("a shared memory region needs a name of 1 to %d bytes", maxNameBytes)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.regions[info.Name] != nil {
		return infer.Errorf(ErrExists, "shared memory region '%s' already in manager; unregister it first", info.Name)
	}
	if len(r.regions) >= maxRegions {
		return infer.Errorf(infer.ErrUnavailable, "%d shared memory regions are registered, which is the limit; unregister some", maxRegions)
	}
	file, err := r.open(info)
	if err != nil {
		return invalid("Unable to open shared memory region: '%s': %v", info.Key, err)
	}
	added := &region{Info: info, file: file}
	added.holders.Store(1)
	r.regions[info.Name] = added
	return nil
}

func (r *Registry) open(info Info) (*os.File, error) {
	name := strings.TrimLeft(info.Key, "/")
	if name == "" || name == "." || name == ".." || strings.Contains(name, "/") || len(info.Key) > maxNameBytes {
		return nil, errors.New("a key is one name with no folder, such as /input0")
	}
	file, err := os.OpenFile(filepath.Join(r.dir, name), os.O_RDWR|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, fmt.Errorf("%w; the client must create it on this machine, where the server's user can write it", err)
	}
	switch stat, statErr := file.Stat(); {
	case statErr != nil:
		err = statErr
	case !stat.Mode().IsRegular():
		err = errors.New("it is not a shared memory object")
	case info.Size == 0 || !within(info.Offset, info.Size, uint64(stat.Size())):
		err = fmt.Errorf("invalid offset %d or byte_size %d for an object of %d bytes", info.Offset, info.Size, stat.Size())
	default:
		return file, nil
	}
	_ = file.Close()
	return nil, err
}

// Unregister forgets a region, or all of them for "". Requests that already use one keep it until they end.
func (r *Registry) Unregister(name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for other, found := range r.regions {
		if name == "" || name == other {
			delete(r.regions, other)
			found.release()
		}
	}
}

// Status describes a region, or all of them by name for "".
func (r *Registry) Status(name string) ([]Info, error) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	var list []Info
	for other, found := range r.regions {
		if name == "" || name == other {
			list = append(list, found.Info)
		}
	}
	if name != "" && list == nil {
		return nil, unknown(name)
	}
	slices.SortFunc(list, func(a, b Info) int { return cmp.Compare(a.Name, b.Name) })
	return list, nil
}

func unknown(name string) error {
	return infer.Errorf(infer.ErrNotFound, "Unable to find system shared memory region: '%s'; register it first", name)
}

// Span is the part of a region that holds one tensor. Whoever gets one releases it.
type Span struct {
	region      *region
	start, size int64 // in the file
}

// Span returns size bytes from offset, which counts from the region's start.
func (r *Registry) Span(name string, offset, size uint64) (*Span, error) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	found := r.regions[name]
	if found == nil {
		return nil, unknown(name)
	}
	if !within(offset, size, found.Size) {
		return nil, invalid("Invalid offset + byte size for shared memory region: '%s': %d bytes from %d do not fit in its %d",
			name, size, offset, found.Size)
	}
	found.holders.Add(1)
	return &Span{region: found, start: int64(found.Offset + offset), size: int64(size)}, nil
}

// Size is in bytes.
func (s *Span) Size() int64 { return s.size }

// Read returns a copy of the span.
func (s *Span) Read() ([]byte, error) {
	data := make([]byte, s.size)
	if _, err := s.region.file.ReadAt(data, s.start); errors.Is(err, io.EOF) {
		return nil, s.shrunk()
	} else if err != nil {
		return nil, fmt.Errorf("read shared memory region '%s': %w", s.region.Name, err)
	}
	return data, nil
}

// Write puts data at the start of the span.
func (s *Span) Write(data []byte) error {
	if int64(len(data)) > s.size {
		return invalid("shared memory size specified with the request (%d bytes) should be at least %d bytes to hold the results",
			s.size, len(data))
	}
	stat, err := s.region.file.Stat()
	if err == nil && stat.Size() < s.start+int64(len(data)) {
		return s.shrunk()
	}
	if err == nil {
		_, err = s.region.file.WriteAt(data, s.start)
	}
	if err != nil {
		return fmt.Errorf("write shared memory region '%s': %w", s.region.Name, err)
	}
	return nil
}

func (s *Span) shrunk() error {
	return invalid("shared memory region '%s' has been truncated since it was registered; restore its size", s.region.Name)
}

// Release ends the use of the span.
func (s *Span) Release() { s.region.release() }
