package runtimes

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// scratchName is the folder, inside the one being filled, for all that is not finished. What a kill leaves there
// goes at the next run.
const scratchName = ".gantry-partial"

// workplace is a folder that this process alone is changing.
type workplace struct {
	dir, scratch string
	lock         *os.File
	made         []string // the folders that did not exist, outermost first
}

// enter makes the folder if need be, and locks it.
func enter(dir string) (_ *workplace, err error) {
	w := &workplace{dir: dir}
	defer func() {
		if err != nil {
			w.leave()
		}
	}()
	if err := w.makeDir(dir); err != nil {
		return nil, err
	}
	if w.lock, err = os.Open(dir); err != nil {
		return nil, err
	}
	// Some network disks have no locks, which is no reason to refuse them.
	if err := unix.Flock(int(w.lock.Fd()), unix.LOCK_EX|unix.LOCK_NB); errors.Is(err, unix.EWOULDBLOCK) {
		w.made = nil
		return nil, fmt.Errorf("another `gantry runtime` is at work in %s; wait for it to end", dir)
	}
	w.scratch = filepath.Join(dir, scratchName)
	if err := os.RemoveAll(w.scratch); err != nil {
		return nil, err
	}
	if err := os.Mkdir(w.scratch, 0o700); err != nil {
		return nil, err
	}
	return w, nil
}

func (w *workplace) makeDir(dir string) error {
	switch info, err := os.Stat(dir); {
	case err == nil && !info.IsDir():
		return fmt.Errorf("%s is a file; name a folder", dir)
	case err == nil:
		return nil
	case !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, unix.ENOTDIR):
		return err
	}
	if err := w.makeDir(filepath.Dir(dir)); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o755); err != nil {
		return err
	}
	w.made = append(w.made, dir)
	_ = os.Chmod(dir, 0o755) // whatever root's umask, the service's user must get in; a FAT stick has no modes
	return nil
}

// leave removes the scratch folder, and the folders that enter made if they are still empty.
func (w *workplace) leave() {
	if w.scratch != "" {
		_ = os.RemoveAll(w.scratch)
	}
	for i := len(w.made) - 1; i >= 0; i-- {
		_ = os.Remove(w.made[i])
	}
	if w.lock != nil {
		_ = w.lock.Close()
	}
}

// checkRoom refuses early what would fail after a long download.
func (w *workplace) checkRoom(needed int64) error {
	var disk unix.Statfs_t
	told := unix.Statfs(w.dir, &disk) == nil && disk.Blocks > 0 // some network disks keep their size to themselves
	if free := int64(disk.Bavail) * disk.Bsize; told && free < needed {
		return fmt.Errorf("%s needs %s free and has %s: %w", w.dir, formatSize(needed), formatSize(free), unix.ENOSPC)
	}
	return nil
}

func (w *workplace) checkExecutable() error {
	var disk unix.Statfs_t
	if unix.Statfs(w.dir, &disk) == nil && disk.Flags&unix.ST_NOEXEC != 0 {
		return fmt.Errorf("%s is on a disk mounted with noexec, from which no library loads; choose another folder with --dir", w.dir)
	}
	return nil
}

// explain adds the way out to the faults of a disk. elsewhere says how to choose another folder.
func explain(err error, elsewhere string) error {
	switch {
	case errors.Is(err, fs.ErrPermission) && os.Geteuid() != 0:
		return fmt.Errorf("%w; run the command again with sudo, or %s", err, elsewhere)
	case errors.Is(err, unix.ENOSPC), errors.Is(err, unix.EDQUOT):
		return fmt.Errorf("%w; make room, or %s", err, elsewhere)
	case errors.Is(err, unix.EROFS):
		return fmt.Errorf("%w; mount it for writing, or %s", err, elsewhere)
	}
	return err
}

// create writes a file that everyone can read through to the disk, and returns its size and SHA-256.
func create(path string, content io.Reader) (size int64, hash string, err error) {
	file, err := os.Create(path)
	if err != nil {
		return 0, "", err
	}
	_ = file.Chmod(0o644) // as in makeDir
	sum := sha256.New()
	if size, err = io.Copy(io.MultiWriter(file, sum), content); err == nil {
		err = file.Sync()
	}
	return size, hex.EncodeToString(sum.Sum(nil)), errors.Join(err, file.Close())
}

func writeFile(path string, data []byte) error {
	_, _, err := create(path, bytes.NewReader(data))
	return err
}

// flush writes a file or folder through to the disk.
func flush(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := file.Sync(); !errors.Is(err, unix.EINVAL) { // which is how some disks say that they cannot
		return err
	}
	return nil
}

// checkContent says how a file differs from what is expected. progress may be nil.
func checkContent(ctx context.Context, path string, size int64, hash string, progress *meter) error {
	switch info, err := os.Stat(path); {
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		return errors.New("it is not a file")
	case info.Size() != size:
		return fmt.Errorf("it has %d bytes and should have %d", info.Size(), size)
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	sum := sha256.New()
	if _, err := io.Copy(sum, watched{ctx, file, progress}); err != nil {
		return err
	}
	if found := hex.EncodeToString(sum.Sum(nil)); found != hash {
		return fmt.Errorf("its SHA-256 is %s and should be %s", found, hash)
	}
	return nil
}

func hasContent(ctx context.Context, path string, size int64, hash string) bool {
	return checkContent(ctx, path, size, hash, nil) == nil
}
