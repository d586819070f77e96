package s3mirror

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"gantry/internal/textfile"
)

const maxConfigBytes = 1 << 20

// show puts in Dir every change on which the two listings agree. It builds all the folders before it moves any,
// so that an ensemble and its members change together.
func (m *Mirror) show(fetched, latest listing) error {
	stage, err := os.MkdirTemp(m.root.Path, "stage-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(stage)
	var changed []string
	for name, files := range latest {
		shown, present := m.shown[name]
		if earlier, listed := fetched[name]; !listed || !files.equal(earlier) {
			m.log.Warn("a model is still changing in S3, and waits for the next look", "repository", m.url, "model", name)
		} else if !present || !files.equal(shown) {
			if err := m.build(filepath.Join(stage, name), files); err != nil {
				return fmt.Errorf("model %q: %w", name, err)
			}
			changed = append(changed, name)
		}
	}
	for _, name := range changed {
		if err := exchange(filepath.Join(stage, name), filepath.Join(m.Dir(), name)); err != nil {
			return err
		}
		m.shown[name] = latest[name]
		m.log.Debug("copied a model from S3", "repository", m.url, "model", name)
	}
	for name := range m.shown {
		if latest[name] == nil && fetched[name] == nil {
			if err := os.Rename(filepath.Join(m.Dir(), name), filepath.Join(stage, name)); err != nil {
				return err
			}
			delete(m.shown, name)
		}
	}
	return nil
}

func (m *Mirror) build(dir string, files folder) error {
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	versioned := false
	for _, name := range slices.Sorted(maps.Keys(files)) { // a folder sorts before what it holds
		var err error
		switch o := files[name]; {
		case o.isFolder():
			_, notVersion := strconv.ParseUint(name, 10, 63)
			versioned = versioned || notVersion == nil
			err = os.Mkdir(filepath.Join(dir, name), 0o700)
		case m.has(o):
			err = os.Link(m.stored(o), filepath.Join(dir, name))
		default:
			err = fmt.Errorf("the server lists %q, but does not send it as listed", o.key)
		}
		if err != nil {
			return err
		}
	}
	// `aws s3 sync` and its kind skip empty folders, and an ensemble's version is nothing else.
	if config, err := textfile.Read(filepath.Join(dir, "config.pbtxt"), maxConfigBytes); err == nil && !versioned &&
		strings.Contains(config, "ensemble_scheduling") {
		return os.MkdirAll(filepath.Join(dir, "1"), 0o700)
	}
	return nil
}

// exchange puts a folder in another's place in one step. The old one is left beside the staged one, or in its place.
func exchange(staged, place string) error {
	if unix.Renameat2(unix.AT_FDCWD, staged, unix.AT_FDCWD, place, unix.RENAME_EXCHANGE) == nil {
		return nil
	}
	// Either the model is new, or the file system cannot exchange, as NFS cannot. It is then missing for a moment.
	aside, err := os.MkdirTemp(filepath.Dir(staged), ".old-")
	if err != nil {
		return err
	}
	if err := os.Rename(place, filepath.Join(aside, "model")); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return os.Rename(staged, place)
}
