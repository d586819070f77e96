package save

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"gantry/internal/textfile"
)

const (
	// recordFile is hidden, which keeps it out of `gantry backup`.
	recordFile    = ".config-save"
	recordVersion = 1
)

// record is in state_dir from before a save touches the config until the save is kept or undone.
type record struct {
	Version int    `json:"version"`
	Path    string `json:"path"`
	Old     []byte `json:"old"`
	New     []byte `json:"new"`
}

func (r record) write(stateDir string) error {
	content, err := json.Marshal(r)
	if err != nil {
		return err
	}
	return writeByRename(filepath.Join(stateDir, recordFile), content, nil)
}

func removeRecord(stateDir string) error {
	path := filepath.Join(stateDir, recordFile)
	if err := os.Remove(path); err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return syncFolderOf(path)
}

// Recover undoes a save that a crash or a power cut interrupted, and reports whether it changed the file.
// It leaves a file that someone has edited since, and returns ErrChanged.
func (f File) Recover() (restored bool, err error) {
	path := filepath.Join(f.StateDir, recordFile)
	if _, err := os.Stat(path); err != nil {
		return false, nil // a state_dir that cannot be read is reported when it is opened
	}
	folder, err := os.Open(f.StateDir)
	if err != nil {
		return false, err
	}
	defer folder.Close()
	// A service that runs holds this lock, and the save is still its own.
	if errors.Is(unix.Flock(int(folder.Fd()), unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK) {
		return false, nil
	}
	content, err := textfile.Bytes(path, 4*maxBytes)
	if err != nil {
		return false, err
	}
	var r record
	if err := json.Unmarshal(content, &r); err != nil || r.Version != recordVersion {
		return false, fmt.Errorf("%s is damaged or from a later version; check the config, and delete that file", path)
	}
	if !sameFile(r.Path, f.Path) {
		return false, nil
	}
	if restored, err = r.undo(); err != nil && !errors.Is(err, ErrChanged) {
		return false, err
	}
	return restored, errors.Join(err, removeRecord(f.StateDir))
}

func sameFile(a, b string) bool {
	first, errA := os.Stat(a)
	second, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(first, second)
}

func (r record) undo() (restored bool, err error) {
	switch now, err := (File{Path: r.Path}).Read(); {
	case err != nil:
		return false, err
	case bytes.Equal(now, r.Old):
		return false, nil
	case !r.explains(now):
		return false, ErrChanged
	}
	err = overwrite(r.Path, r.Old)
	return err == nil, err
}

// explains reports whether writing one content over the other could have left this. A power cut may leave zeros, or nothing.
func (r record) explains(content []byte) bool {
	if len(content) > 0 && len(content) < min(len(r.Old), len(r.New)) || len(content) > max(len(r.Old), len(r.New)) {
		return false
	}
	for i, c := range content {
		if c != 0 && (i >= len(r.Old) || c != r.Old[i]) && (i >= len(r.New) || c != r.New[i]) {
			return false
		}
	}
	return true
}
