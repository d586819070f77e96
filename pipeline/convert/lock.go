package convert

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"
)

const (
	lockPollInterval = 20 * time.Millisecond
	maxVanished      = 20
)

// lockedFolder is a repository that no other add is changing. The lock is on the folder itself, so it needs no file,
// and the kernel drops it when its holder dies.
type lockedFolder struct {
	handle  *os.File
	created []string // folders made on the way to it, outermost first
}

// lockFolder makes the folder if need be, and waits for any other add in it to end.
func lockFolder(ctx context.Context, dir string) (*lockedFolder, error) {
	folder := &lockedFolder{}
	for vanished := 0; ; {
		err := folder.create(dir)
		if err == nil {
			err = folder.tryLock(dir)
		}
		// A folder can vanish under us, when an add that failed takes away those that it made.
		if errors.Is(err, fs.ErrNotExist) && vanished < maxVanished {
			vanished++
		} else if err != nil {
			folder.removeCreated()
			return nil, err
		}
		if folder.handle != nil {
			return folder, nil
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err() // the folder is in use, so it stays
		case <-time.After(lockPollInterval):
		}
	}
}

func (f *lockedFolder) create(dir string) error {
	info, err := os.Stat(dir)
	switch {
	case err == nil && info.IsDir():
		return nil
	case err == nil:
		return fmt.Errorf("%s is a file, not a folder", dir)
	case !errors.Is(err, fs.ErrNotExist) || filepath.Dir(dir) == dir:
		return err
	}
	if target, err := os.Readlink(dir); err == nil {
		return fmt.Errorf("%s is a link to %s, which does not exist", dir, target)
	}
	if err := f.create(filepath.Dir(dir)); err != nil {
		return err
	}
	if err := makeFolder(dir); errors.Is(err, fs.ErrExist) {
		return nil // another add was quicker
	} else if err != nil {
		return err
	}
	f.created = append(f.created, dir)
	return syncFolder(filepath.Dir(dir))
}

// tryLock sets the handle, unless another add has the lock.
func (f *lockedFolder) tryLock(dir string) error {
	handle, err := os.Open(dir)
	if err != nil {
		return err
	}
	err = syscall.Flock(int(handle.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	if err == nil && stillAt(handle, dir) {
		f.handle = handle
		return nil
	}
	handle.Close()
	if err != nil && !errors.Is(err, syscall.EWOULDBLOCK) {
		return fmt.Errorf("lock %s: %w", dir, err)
	}
	return nil
}

func stillAt(handle *os.File, path string) bool {
	opened, openedErr := handle.Stat()
	named, namedErr := os.Stat(path)
	return openedErr == nil && namedErr == nil && os.SameFile(opened, named)
}

// unlock also takes away the folders that lockFolder made, if nothing was put in them.
func (f *lockedFolder) unlock() {
	f.removeCreated()
	f.handle.Close()
}

func (f *lockedFolder) removeCreated() {
	for _, dir := range slices.Backward(f.created) {
		_ = os.Remove(dir) // fails, as it should, on a folder that holds something
	}
}
