package hub

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"
)

const (
	partSuffix = ".part"
	// A part file untouched for this long belongs to a download that was killed.
	abandonedAfter = time.Hour
)

// missingFiles hashes the cached files on every use, so that a damaged one is fetched again.
func missingFiles(dir string, files []file, progress io.Writer) []file {
	var missing []file
	for _, f := range files {
		path := filepath.Join(dir, f.name)
		err := f.verify(path)
		if err == nil {
			continue
		}
		if !errors.Is(err, fs.ErrNotExist) {
			fmt.Fprintf(progress, "The cached %s cannot be used (%v), so it is fetched again.\n", path, err)
		}
		missing = append(missing, f)
	}
	return missing
}

func (f file) verify(path string) error {
	content, err := os.Open(path)
	if err != nil {
		return err
	}
	defer content.Close()
	hash := sha256.New()
	if _, err := io.Copy(hash, content); err != nil {
		return err
	}
	if sum := hex.EncodeToString(hash.Sum(nil)); sum != f.sha256 {
		return fmt.Errorf("its SHA-256 is %s, not %s", sum, f.sha256)
	}
	return nil
}

// store lets fill write a part file, and gives that the file's name only if it has the right hash.
// Each download has its own part file, so several can run at once.
func (f file) store(dir string, fill func(part *os.File) error) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	removeAbandoned(dir)
	part, err := os.CreateTemp(dir, f.name+".*"+partSuffix)
	if err != nil {
		return err
	}
	defer os.Remove(part.Name())
	defer part.Close()
	if err := fill(part); err != nil {
		return err
	}
	if err := f.verify(part.Name()); err != nil {
		return fmt.Errorf("what arrived is not the published file: %w", err)
	}
	_ = part.Chmod(0o644) // only a convenience to whoever copies the file, and some file systems refuse
	if err := part.Sync(); err != nil {
		return err
	}
	return os.Rename(part.Name(), filepath.Join(dir, f.name))
}

// removeAbandoned only frees space, so it ignores failures.
func removeAbandoned(dir string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		info, err := entry.Info()
		if err == nil && strings.HasSuffix(entry.Name(), partSuffix) && time.Since(info.ModTime()) > abandonedAfter {
			_ = os.Remove(filepath.Join(dir, entry.Name()))
		}
	}
}
