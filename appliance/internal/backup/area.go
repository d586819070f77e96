package backup

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"gantry/appliance/internal/spool"
)

// area is a folder that a restore fills. Each may be a disk of its own, so files are staged and kept within it.
// All goes through root, so that no link found there leads a write elsewhere.
type area struct {
	dir string
	// stage and keep are the folders for what is to come, and for what it replaces.
	stage, keep string
	rights      func(name string) rights
	// whole has each top folder replace its namesake, rather than each file.
	whole bool

	root *os.Root
	// made holds the folders down to dir that were missing, and units what is to be moved into place.
	made, units []string
	moves       []move
	committed   bool
}

type move struct{ from, to string }

func newStamp() string {
	return time.Now().UTC().Format("20060102T150405Z-") + strings.ToLower(rand.Text()[:4])
}

func (a *area) open() (err error) {
	if a.root != nil {
		return nil
	}
	if err := a.makeWay(a.dir); err != nil {
		return err
	}
	a.root, err = os.OpenRoot(a.dir)
	return err
}

// makeWay makes folders that anyone can pass through, whatever the umask.
func (a *area) makeWay(dir string) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := a.makeWay(filepath.Dir(dir)); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o755); err != nil {
		return err
	}
	a.made = append(a.made, dir)
	return os.Chmod(dir, 0o755)
}

// prepare makes the stage, if the disk has room for that many bytes.
func (a *area) prepare(bytes int64) error {
	if err := a.open(); err != nil {
		return err
	}
	var disk syscall.Statfs_t
	if syscall.Statfs(a.dir, &disk) == nil && disk.Blocks > 0 && uint64(bytes) > disk.Bavail*uint64(disk.Bsize) {
		return fmt.Errorf("%s needs %d MB, and has %d MB free", a.dir, bytes/1e6+1, disk.Bavail*uint64(disk.Bsize)/1e6)
	}
	stage := ".restoring-" + rand.Text()
	if err := a.root.Mkdir(stage, 0o700); err != nil {
		return fmt.Errorf("cannot write in %s: %w", a.dir, cause(err))
	}
	a.stage = stage
	return nil
}

// put stages a file, or a folder if content is nil.
func (a *area) put(name string, content io.Reader) error {
	unit := name
	if a.whole {
		unit, _, _ = strings.Cut(name, "/")
	}
	if !a.whole || !slices.Contains(a.units, unit) {
		a.units = append(a.units, unit)
	}
	if content == nil {
		return a.makeFolders(a.stage, name)
	}
	if err := a.makeFolders(a.stage, filepath.Dir(name)); err != nil {
		return err
	}
	file, err := a.root.OpenFile(filepath.Join(a.stage, name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return fmt.Errorf("%s: %w", filepath.Join(a.dir, name), cause(err))
	}
	r := a.rights(name)
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Chown(r.uid, r.gid), file.Chmod(r.mode), file.Sync(), file.Close())
}

// makeFolders makes those of name that are missing below base.
func (a *area) makeFolders(base, name string) error {
	path := filepath.Join(base, name)
	if _, err := a.root.Stat(path); !errors.Is(err, fs.ErrNotExist) || name == "." {
		return err
	}
	if err := a.makeFolders(base, filepath.Dir(name)); err != nil {
		return err
	}
	if err := a.root.Mkdir(path, 0o700); err != nil {
		return err
	}
	return a.give(path, a.rights(name))
}

func (a *area) give(folder string, r rights) error {
	return errors.Join(a.root.Chown(folder, r.uid, r.gid), a.root.Chmod(folder, r.folderMode()))
}

func (a *area) commit() error {
	if a.root == nil {
		return nil
	}
	// A folder that holds other things may be a shared one, and keeps its owner.
	if r := a.rights("."); r.uid >= 0 && (len(a.made) > 0 || a.onlyHoldsOurs()) {
		if err := a.give(".", r); err != nil {
			return err
		}
	}
	for _, unit := range a.units {
		if err := a.place(unit); err != nil {
			return fmt.Errorf("%s: %w", filepath.Join(a.dir, unit), err)
		}
	}
	a.committed = true
	return nil
}

func (a *area) onlyHoldsOurs() bool {
	entries, err := os.ReadDir(a.dir)
	return err == nil && !slices.ContainsFunc(entries, func(entry fs.DirEntry) bool {
		return !slices.Contains([]string{a.stage, modelsFolder, evidenceFolder, "lost+found"}, entry.Name())
	})
}

func (a *area) place(unit string) error {
	if _, err := a.root.Lstat(unit); err == nil {
		kept := filepath.Join(a.keep, unit)
		if err := a.root.MkdirAll(filepath.Dir(kept), 0o700); err != nil {
			return err
		}
		if err := a.move(unit, kept); err != nil {
			return err
		}
	}
	if err := a.makeFolders(".", filepath.Dir(unit)); err != nil {
		return err
	}
	return a.move(filepath.Join(a.stage, unit), unit)
}

func (a *area) move(from, to string) error {
	if err := a.root.Rename(from, to); err != nil {
		return err
	}
	a.moves = append(a.moves, move{from, to})
	spool.SyncFolder(filepath.Join(a.dir, to))
	return nil
}

func (a *area) undo() error {
	if a.committed = false; len(a.moves) == 0 {
		return nil
	}
	for _, m := range slices.Backward(a.moves) {
		if err := a.root.Rename(m.to, m.from); err != nil {
			return err
		}
	}
	return a.root.RemoveAll(a.keep)
}

func (a *area) close() {
	if a.stage != "" {
		_ = a.root.RemoveAll(a.stage) // hidden, and harmless if it stays
	}
	if a.root != nil {
		a.root.Close()
	}
}

// removeUnused takes back the folders that were made for a restore that failed, if they are empty.
func (a *area) removeUnused() {
	for _, dir := range slices.Backward(a.made) {
		if !a.committed {
			os.Remove(dir)
		}
	}
}
