package feed

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"gantry/appliance/internal/spool"
)

const (
	storeFile = "store.db"
	// markerFile exists while outputs have seen events that the store lacks. It is empty, and so fits on a full disk.
	markerFile = "store.unsaved"
	// fullBelow is the free space at which a disk counts as full, even if the store still has room within its file.
	fullBelow = 64 << 10
)

// RestoredMarker is what a restore writes in the marker file, so that the log gives the true cause of the new epoch.
const RestoredMarker = "restored\n"

// folder is the state folder, locked against other processes.
type folder struct {
	dir string
	// locked is nil until the disk has had room for the folder.
	locked *os.File
}

func (f *folder) store() string  { return filepath.Join(f.dir, storeFile) }
func (f *folder) marker() string { return filepath.Join(f.dir, markerFile) }

func (f *folder) lock() error {
	const writable = 2 // W_OK
	if f.locked != nil {
		return nil
	}
	err := os.MkdirAll(f.dir, 0o750)
	// A disk that has turned read-only since the store was made is no more reason to stay down than a full one.
	if _, noStore := os.Stat(f.store()); err == nil && noStore != nil {
		err = syscall.Access(f.dir, writable)
	}
	var opened *os.File
	if err == nil {
		opened, err = os.Open(f.dir)
	}
	if err != nil {
		if inPath, ok := errors.AsType[*fs.PathError](err); ok {
			err = inPath.Err
		}
		return fmt.Errorf("state_dir %s: %w; set state_dir to a folder that this user can write", f.dir, err)
	}
	// A file system that has no locks is no reason to stay down.
	if err := syscall.Flock(int(opened.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); errors.Is(err, syscall.EWOULDBLOCK) {
		opened.Close()
		return fmt.Errorf("state_dir %s: in use by another gantry; stop that one, or give this one its own state_dir", f.dir)
	}
	f.locked = opened
	return nil
}

// relock makes the folder again if it has been removed.
func (f *folder) relock() error {
	if _, err := os.Stat(f.dir); errors.Is(err, fs.ErrNotExist) {
		f.unlock()
	}
	return f.lock()
}

func (f *folder) unlock() {
	if f.locked != nil {
		f.locked.Close()
		f.locked = nil
	}
}

func (f *folder) marked() bool {
	_, err := os.Lstat(f.marker())
	return err == nil
}

func (f *folder) restored() bool {
	content, err := os.ReadFile(f.marker())
	return err == nil && string(content) == RestoredMarker
}

// setMarked reports whether the marker now exists.
func (f *folder) setMarked(marked bool) bool {
	if marked && os.WriteFile(f.marker(), nil, 0o640) == nil || !marked && os.Remove(f.marker()) == nil {
		spool.SyncFolder(f.marker())
	}
	return f.marked()
}

func (f *folder) full() bool {
	var disk syscall.Statfs_t
	return syscall.Statfs(f.dir, &disk) == nil && disk.Blocks > 0 && disk.Bavail*uint64(disk.Bsize) < fullBelow
}
