package repository

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

const (
	// addStage is where `gantry model add` (pipeline/convert) keeps its journal, and under "files" what it has yet to move.
	addStage = ".gantry-add"
	// addWait is how long a scan waits for an add. After that it goes by the journal alone.
	addWait  = 10 * time.Second
	addCheck = 20 * time.Millisecond
)

var errTwoRepositories = errors.New("model appears in two or more repositories")

// folders are by name.
type folders map[string]*folder

// get returns a folder with an error for a name that was not found.
func (found folders) get(name string) *folder {
	if f := found[name]; f != nil {
		return f
	}
	return &folder{name: name, err: fmt.Errorf("failed to poll from model repository: '%s' is not found; no repository has a folder of that name", name)}
}

// scan reads the named models, or all for nil. It also returns, by folder, the errors of repositories that it cannot list.
func (r *Repository) scan(ctx context.Context, only []string) (found folders, blind map[string]error) {
	found, blind = folders{}, map[string]error{}
	for _, root := range r.options.Dirs {
		unlock := excludeAdd(ctx, root)
		if err := r.scanOne(root, only, found); err != nil {
			blind[root] = err
		}
		unlock()
	}
	return found, blind
}

func (r *Repository) scanOne(root string, only []string, found folders) error {
	names, err := subfolders(root)
	hidden := unfinishedAdd(root)
	for _, name := range names {
		if only != nil && !slices.Contains(only, name) || hidden[name] {
			continue
		}
		f := &folder{name: name, root: root, dir: filepath.Join(root, name)}
		f.read(r.options.ConfigName, nil, hidden)
		if other := found[name]; other == nil || other.stray {
			found[name] = f
		} else if !f.stray && other.dir != f.dir {
			found[name] = &folder{name: name, root: root, err: fmt.Errorf("%w: %s and %s; remove one", errTwoRepositories, other.root, root)}
		}
	}
	return err
}

// scanWithMembers reads models and the members under them, all in one scan.
func (r *Repository) scanWithMembers(ctx context.Context, names []string) folders {
	for {
		found, _ := r.scan(ctx, names)
		known := len(names)
		for _, f := range found {
			for _, member := range f.needs() {
				if !slices.Contains(names, member) {
					names = append(names, member)
				}
			}
		}
		if len(names) == known {
			return found
		}
	}
}

// excludeAdd shares the lock that `gantry model add` takes on a repository, where the file system has such locks.
func excludeAdd(ctx context.Context, root string) (unlock func()) {
	handle, err := os.OpenFile(root, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return func() {}
	}
	for end := time.Now().Add(addWait); time.Now().Before(end); {
		if err := syscall.Flock(int(handle.Fd()), syscall.LOCK_SH|syscall.LOCK_NB); !errors.Is(err, syscall.EWOULDBLOCK) || !pause(ctx, addCheck) {
			break
		}
	}
	return func() { _ = handle.Close() }
}

// unfinishedAdd returns the paths in the repository that belong to an add which has made only some of its moves.
func unfinishedAdd(root string) map[string]bool {
	var journal struct{ Moves []struct{ Path string } }
	text, err := readSettings(filepath.Join(root, addStage, "journal.json"))
	if err != nil || json.Unmarshal([]byte(text), &journal) != nil {
		return nil
	}
	paths, unfinished := map[string]bool{}, false
	for _, move := range journal.Moves {
		paths[move.Path] = true
		unfinished = unfinished || exists(filepath.Join(root, addStage, "files", move.Path))
	}
	if !unfinished {
		return nil
	}
	return paths
}

// subfolders follows links, and leaves out hidden names, under which tools stage their work.
func subfolders(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), ".") && isFolder(filepath.Join(dir, entry.Name())) {
			names = append(names, entry.Name())
		}
	}
	return names, nil
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
