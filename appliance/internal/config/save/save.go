// Package save replaces a config file so that neither a failure nor a crash loses the old one.
package save

import (
	"errors"
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"gantry/internal/textfile"
)

// maxBytes is the size limit of a config.
const maxBytes = 1 << 20

// File is a config, and the folder that holds its backups.
type File struct{ Path, StateDir string }

// Read refuses a pipe or a device, which could stall it.
func (f File) Read() ([]byte, error) {
	if info, err := os.Stat(f.Path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a plain file", f.Path)
	}
	return textfile.Bytes(f.Path, maxBytes)
}

// Writable says what stands in the way of a save. The file's own mode decides, even where root or a rename could get round it.
func (f File) Writable() error {
	info, err := os.Stat(f.Path)
	if err != nil {
		return err
	}
	switch err := unix.Access(f.Path, unix.W_OK); {
	case errors.Is(err, unix.EROFS):
		return fmt.Errorf("%s is on a read-only file system; under systemd, the unit needs its folder in ReadWritePaths=", f.Path)
	case err != nil || info.Mode().Perm()&0o222 == 0:
		return fmt.Errorf("the service may not write %s; to allow saving, run `%s` on the box, and load this page again",
			f.Path, commandToAllow(f.Path, info.Sys().(*syscall.Stat_t)))
	}
	if err := unix.Access(f.StateDir, unix.W_OK); err != nil {
		return fmt.Errorf("no backup can be kept in %s: %w", f.StateDir, err)
	}
	return nil
}
