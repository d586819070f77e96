// Package scratch makes temporary folders that do not pile up when their process is killed.
package scratch

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// ownerFile is locked for as long as the folder's process lives. A file, since NFS shares no lock on a folder.
const ownerFile = ".gantry-owner"

// Folder is a temporary folder.
type Folder struct {
	Path  string
	owner *os.File
}

// New makes a folder in parent, or in the system's temporary folder if that is empty.
// It first deletes those of the same prefix whose process has ended.
func New(parent, prefix string) (*Folder, error) {
	sweep(cmp.Or(parent, os.TempDir()), prefix)
	path, err := os.MkdirTemp(parent, prefix)
	if err != nil {
		return nil, err
	}
	f := &Folder{Path: path}
	// The file gets its name only once it is locked, so that no other process takes the folder for abandoned.
	if f.owner, err = os.CreateTemp(path, ownerFile); err == nil && lock(f.owner) {
		err = os.Rename(f.owner.Name(), filepath.Join(path, ownerFile))
	}
	if err != nil {
		return nil, errors.Join(err, f.Remove())
	}
	return f, nil
}

// Remove deletes the folder and all that is in it.
func (f *Folder) Remove() error {
	_ = f.owner.Close() // first, as NFS cannot delete the folder of an open file
	return os.RemoveAll(f.Path)
}

func lock(file *os.File) bool {
	return syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) == nil
}

// sweep leaves what it cannot delete for the next start.
func sweep(parent, prefix string) {
	entries, _ := os.ReadDir(parent)
	for _, entry := range entries {
		if !entry.IsDir() || !strings.HasPrefix(entry.Name(), prefix) || !isOurs(entry) {
			continue
		}
		f := &Folder{Path: filepath.Join(parent, entry.Name())}
		var err error
		if f.owner, err = os.OpenFile(filepath.Join(f.Path, ownerFile), os.O_RDWR, 0); err != nil {
			continue
		}
		if lock(f.owner) {
			_ = f.Remove()
		} else {
			_ = f.owner.Close()
		}
	}
}

func isOurs(entry os.DirEntry) bool {
	info, err := entry.Info()
	if err != nil {
		return false
	}
	raw, ok := info.Sys().(*syscall.Stat_t)
	return ok && int(raw.Uid) == os.Geteuid()
}
