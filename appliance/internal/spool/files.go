package spool

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	bolt "go.etcd.io/bbolt"
)

const damagedSuffix = ".damaged-"

// makeWritable reopens a file that has only been read so far. If it may not be written, it stays open for reading.
func (f *File) makeWritable() error {
	old := f.handle
	if err := old.inPlace(); err != nil || old.broken == nil && !old.db.IsReadOnly() {
		return err
	}
	if errors.Is(old.broken, ErrDamaged) {
		return old.broken
	}
	probe, err := os.OpenFile(f.path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	probe.Close()
	old.close()
	writable, err := openHandle(f.path, f.maxBytes, false)
	if err == nil {
		writable.commits, f.handle = old.commits, writable
	} else if readable, err := openHandle(f.path, f.maxBytes, true); err == nil {
		f.handle = readable
	}
	return err
}

// replace fills a new file, and then gives it the store's name.
func (f *File) replace(fill func(*bolt.DB) error) error {
	draft := f.path + ".new"
	if err := os.Remove(draft); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	defer os.Remove(draft)
	h, err := openHandle(draft, f.maxBytes, false)
	if err != nil {
		return err
	}
	if err = h.use(func() error { return fill(h.db) }); err == nil {
		h.info, err = h.file.Stat()
	}
	if err == nil {
		err = os.Rename(draft, f.path)
	}
	if err != nil {
		h.close()
		return err
	}
	SyncFolder(f.path)
	if f.handle != nil {
		f.handle.close()
	}
	h.path, f.handle = f.path, h
	return nil
}

// SyncFolder makes a change to the path's name outlast a power cut, on the file systems that can.
func SyncFolder(path string) {
	if folder, err := os.Open(filepath.Dir(path)); err == nil {
		_ = folder.Sync()
		folder.Close()
	}
}

// SetAside gives a damaged file a name that nothing has, and returns that. It returns "" if there is no file.
func SetAside(path string) (string, error) {
	for n := 1; ; n++ {
		kept := fmt.Sprintf("%s%s%d", path, damagedSuffix, n)
		if _, err := os.Lstat(kept); err == nil {
			continue
		}
		if err := os.Rename(path, kept); errors.Is(err, fs.ErrNotExist) {
			return "", nil
		} else if err != nil {
			return "", err
		}
		return kept, nil
	}
}

// AnySetAside reports whether a damaged file is still kept beside the path.
func AnySetAside(path string) bool {
	entries, _ := os.ReadDir(filepath.Dir(path))
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), filepath.Base(path)+damagedSuffix) {
			return true
		}
	}
	return false
}

// IsFull reports whether the error is for want of room.
func IsFull(err error) bool {
	for _, cause := range []syscall.Errno{syscall.ENOSPC, syscall.EDQUOT, syscall.EFBIG} {
		// When it grows the file, bbolt keeps only the text of the cause.
		if err != nil && strings.Contains(err.Error(), cause.Error()) {
			return true
		}
	}
	return false
}
