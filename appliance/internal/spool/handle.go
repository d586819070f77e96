package spool

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime/debug"
	"syscall"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// handle is bbolt on one file, kept from ending the process.
type handle struct {
	db   *bolt.DB
	file *os.File
	// path and info are the file's name and its state after the last write.
	path string
	info fs.FileInfo
	// commits is the id of the newest transaction seen.
	commits int
	// broken is set after a panic, when bbolt may hold its locks for ever.
	broken error
}

// guard turns a panic, or a fault in the mapped file, into ErrDamaged.
func guard(do func() error) (panicked bool, err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			panicked, err = true, fmt.Errorf("%w: %v", ErrDamaged, cause)
		}
	}()
	return false, do()
}

func openHandle(path string, maxBytes int64, readOnly bool) (*handle, error) {
	h := &handle{path: path}
	options := &bolt.Options{
		ReadOnly: readOnly, PageSize: pageSize, Timeout: time.Second, FreelistType: bolt.FreelistArrayType, NoStatistics: true,
		OpenFile: func(name string, flag int, mode os.FileMode) (file *os.File, err error) {
			h.file, err = os.OpenFile(name, flag, mode)
			return h.file, err
		},
	}
	_, err := guard(func() (err error) {
		if h.db, err = bolt.Open(path, 0o640, options); err == nil {
			h.db.AllocSize = growthStep(maxBytes)
			h.info, err = h.file.Stat()
		}
		return err
	})
	if err != nil {
		h.close()
		return nil, classify(err)
	}
	return h, nil
}

func growthStep(maxBytes int64) int { return int(min(maxBytes/32, 4<<20)) }

func classify(err error) error {
	for _, damage := range []error{
		bolterrors.ErrInvalid, bolterrors.ErrChecksum, bolterrors.ErrVersionMismatch, bolterrors.ErrIncompatibleValue, bolterrors.ErrInvalidMapping,
	} {
		if errors.Is(err, damage) {
			return fmt.Errorf("%w: %w", ErrDamaged, err)
		}
	}
	if errors.Is(err, bolterrors.ErrTimeout) {
		return errors.New("another program has it locked")
	}
	return err
}

// inPlace notices a file that was removed, replaced or cut while open: writes to it would still seem to succeed.
func (h *handle) inPlace() error {
	info, err := os.Stat(h.path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%w: removed while in use", ErrDamaged)
	case err == nil && (!os.SameFile(info, h.info) || info.Size() < h.info.Size()):
		return fmt.Errorf("%w: replaced or cut short while in use", ErrDamaged)
	}
	return err
}

func (h *handle) use(do func() error) error {
	if h.broken != nil {
		return h.broken
	}
	panicked, err := guard(do)
	if panicked {
		h.broken = err
	}
	return classify(err)
}

// follows notices that bbolt has gone back to its older meta page.
func (h *handle) follows(commits int) error {
	if commits < h.commits {
		return fmt.Errorf("%w: the last write has vanished", ErrDamaged)
	}
	h.commits = commits
	return nil
}

func (h *handle) view(read func(*bolt.Tx) error) error {
	return h.use(func() error {
		return h.db.View(func(tx *bolt.Tx) error {
			if err := h.follows(tx.ID()); err != nil {
				return err
			}
			defer h.unmapPages(tx)
			return read(tx)
		})
	})
}

func (h *handle) update(write func(*bolt.Tx) error) error {
	err := h.use(func() error {
		return h.db.Update(func(tx *bolt.Tx) error {
			if err := h.follows(tx.ID() - 1); err != nil {
				return err
			}
			defer h.unmapPages(tx)
			return write(tx)
		})
	})
	if err == nil {
		h.commits++
	}
	if info, err := h.file.Stat(); err == nil {
		h.info = info
	}
	return err
}

// unmapPages leaves the pages that were read to the kernel's cache. Otherwise resident memory would grow with the
// file, and look like a leak. Only an open transaction keeps the mapping where it is.
func (h *handle) unmapPages(tx *bolt.Tx) {
	_, _, _ = syscall.Syscall(syscall.SYS_MADVISE, h.db.Info().Data, uintptr(min(tx.Size(), h.info.Size())), syscall.MADV_DONTNEED)
}

func (h *handle) close() {
	if h.db != nil && h.broken == nil {
		_ = h.db.Close() // every commit has been synced
	}
	if h.file != nil {
		h.file.Close()
	}
	h.broken = fs.ErrClosed
}
