package save

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"time"
)

const (
	// HistoryFolder is in state_dir.
	HistoryFolder = "config-history"
	maxBackups    = 20
)

// backupName starts with a count, as a box's clock may be wrong.
var backupName = regexp.MustCompile(`^(\d{6})-\d{8}T\d{6}Z\.yaml$`)

// backups lists names, the oldest first.
func (f File) backups() (names []string) {
	entries, _ := os.ReadDir(filepath.Join(f.StateDir, HistoryFolder)) // the next write reports what is wrong with it
	for _, entry := range entries {
		if backupName.MatchString(entry.Name()) {
			names = append(names, entry.Name())
		}
	}
	return names
}

func (f File) backUp(content []byte) (path string, err error) {
	folder := filepath.Join(f.StateDir, HistoryFolder)
	if err := os.Mkdir(folder, 0o700); err != nil && !errors.Is(err, os.ErrExist) {
		return "", err
	}
	last := 0
	for _, name := range f.backups() {
		last, _ = strconv.Atoi(backupName.FindStringSubmatch(name)[1]) // six digits
	}
	path = filepath.Join(folder, fmt.Sprintf("%06d-%s.yaml", last+1, time.Now().UTC().Format("20060102T150405Z")))
	return path, writeByRename(path, content, nil)
}

func (f File) prune() {
	names := f.backups()
	for _, name := range names[:max(len(names)-maxBackups, 0)] {
		_ = os.Remove(filepath.Join(f.StateDir, HistoryFolder, name)) // the next save tries again
	}
}
