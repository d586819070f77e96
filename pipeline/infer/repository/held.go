package repository

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// HoldFile keeps the version in whose folder it lies out of every version policy, whatever the file says.
// The one beside a network of `gantry model add` holds the rest of its ensemble too, so one removal frees them all.
const HoldFile = "canary.json"

// Held is a version that has a HoldFile.
type Held struct {
	Name    string
	Version int64
	File    string
}

// Held lists those in the folders now, by name and then by version.
func (r *Repository) Held() (held []Held) {
	for _, root := range r.options.Dirs {
		names, _ := subfolders(root) // a repository that cannot be read offers none
		for _, name := range names {
			folders, _ := subfolders(filepath.Join(root, name))
			for _, folder := range folders {
				if file := filepath.Join(root, name, folder, HoldFile); versionOf(folder) != 0 && holds(file) {
					held = append(held, Held{name, versionOf(folder), file})
				}
			}
		}
	}
	slices.SortFunc(held, func(a, b Held) int {
		if a.Name != b.Name {
			return strings.Compare(a.Name, b.Name)
		}
		return int(a.Version - b.Version)
	})
	return held
}

// holds is true too if the disk cannot tell, as a version must never go live by a fault. A folder that is closed to
// this user is left to fail its load, which names the cause.
func holds(file string) bool {
	_, err := os.Lstat(file)
	return !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR) && !errors.Is(err, fs.ErrPermission)
}

// isFamily knows the folder of a network of `gantry model add` by its neighbours.
func isFamily(network string) bool {
	return isFolder(network+"_decode") && isFolder(network+ensembleSuffix)
}

// holder is the folder whose hold files count for this one.
func (f *folder) holder() string {
	for _, suffix := range []string{ensembleSuffix, "_decode", "_letterbox", "_nms", "_preprocess", classifySuffix} {
		if network, found := strings.CutSuffix(f.dir, suffix); found && isFamily(network) {
			return network
		}
	}
	return f.dir
}

func (f *folder) holdFile(version int64) string {
	return filepath.Join(f.holder(), strconv.FormatInt(version, 10), HoldFile)
}

func (f *folder) heldNow() []int64 {
	return slices.DeleteFunc(slices.Clone(f.versions), func(version int64) bool { return !holds(f.holdFile(version)) })
}

// readHeld leaves the hold files out of the stamps: what one says, or its removal, is no change to a loaded copy.
func (f *folder) readHeld() {
	f.held = f.heldNow()
	for _, version := range f.versions {
		delete(f.files, filepath.Join(strconv.FormatInt(version, 10), HoldFile))
	}
}

// chooseFree applies the version policy to the versions that are not held.
func (f *folder) chooseFree() error {
	free := slices.DeleteFunc(slices.Clone(f.versions), func(version int64) bool { return slices.Contains(f.held, version) })
	if len(free) == 0 {
		return errors.New("every version is held back as a canary; to serve one, remove " + f.holdFile(slices.Max(f.held)))
	}
	return f.choose(free)
}
