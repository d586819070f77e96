package save

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// ErrChanged says that someone else has written the file.
var ErrChanged = errors.New("the config file was changed meanwhile")

// Change is a save that has been written, and that the next start undoes unless it is kept.
type Change struct {
	file   File
	record record
	// Backup is the path of the old content.
	Backup string
}

// Replace puts next in the place of old, which the file must still hold. After an error the file is as it was.
func (f File) Replace(old, next []byte) (*Change, error) {
	c := &Change{file: f, record: record{Version: recordVersion, Path: f.Path, Old: old, New: next}}
	var err error
	if c.Backup, err = f.backUp(old); err != nil {
		return nil, fmt.Errorf("keep a backup: %w", err)
	}
	if err := c.record.write(f.StateDir); err != nil {
		return nil, errors.Join(fmt.Errorf("note the save in state_dir: %w", err), c.forget())
	}
	if now, err := f.Read(); err != nil || !bytes.Equal(now, old) {
		return nil, errors.Join(ErrChanged, err, c.forget())
	}
	if err := overwrite(f.Path, next); err != nil {
		return nil, errors.Join(fmt.Errorf("write the config: %w", err), c.Undo())
	}
	return c, nil
}

// Keep makes the change last.
func (c *Change) Keep() error {
	if err := removeRecord(c.file.StateDir); err != nil {
		return err
	}
	c.file.prune()
	return nil
}

// Undo puts the old content back, unless someone else has written the file since.
func (c *Change) Undo() error {
	switch _, err := c.record.undo(); {
	case errors.Is(err, ErrChanged):
		return errors.Join(err, c.Keep())
	case err != nil:
		return fmt.Errorf("the old config could not be put back: %w; the next start tries again, and a copy is in %s", err, c.Backup)
	}
	return c.forget()
}

// forget leaves no trace of a save that did not happen.
func (c *Change) forget() error {
	if err := os.Remove(c.Backup); err != nil && !errors.Is(err, os.ErrNotExist) {
		return errors.Join(err, removeRecord(c.file.StateDir))
	}
	return removeRecord(c.file.StateDir)
}

func syncFolderOf(path string) error {
	folder, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}
