package convert

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// The service runs as another user than the installer, so these bits are set whatever the umask.
const (
	readableFolder = 0o755
	readableFile   = 0o644
)

func makeFolder(path string) error {
	if err := os.Mkdir(path, 0o775); err != nil {
		return err
	}
	return allow(path, readableFolder)
}

// writeFile writes a new file through to the disk.
func writeFile(path string, data []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o664)
	if err != nil {
		return err
	}
	if _, err = file.Write(data); err == nil {
		err = file.Sync()
	}
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	return allow(path, readableFile)
}

// allow adds permissions, and keeps those that the umask and a setgid parent gave.
func allow(path string, bits fs.FileMode) error {
	info, err := os.Stat(path)
	if err != nil || info.Mode()&bits == bits {
		return err
	}
	err = os.Chmod(path, info.Mode()|bits)
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, errors.ErrUnsupported) {
		return nil // FAT and some shares take their permissions from the mount
	}
	return err
}

func syncFolder(path string) error {
	folder, err := os.Open(path)
	if err != nil {
		return err
	}
	defer folder.Close()
	if err := folder.Sync(); !errors.Is(err, syscall.EINVAL) { // some shares cannot sync a folder
		return err
	}
	return nil
}

// exists is true of anything at the path, a broken link too.
func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// digest is a SHA-256 over the names and contents of a file, or of everything in a folder.
func digest(root string) (string, error) {
	hash := sha256.New()
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		fmt.Fprintf(hash, "%s\x00", path[len(root):])
		if !entry.Type().IsRegular() {
			return nil
		}
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		_, err = io.Copy(hash, file)
		return err
	})
	return hex.EncodeToString(hash.Sum(nil)), err
}
