package repository

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"gantry/pipeline/infer"
)

const configFile = "config.pbtxt"

// folder is a model as it lies on disk.
type folder struct {
	name, dir string
	config    *config
	served    []int64 // the versions that its policy chooses, ascending
	warnings  []string
	err       error // why no version can load
	// stray marks a folder such as lost+found, which has neither a config nor a version and so is no failed model.
	stray bool
}

func scan(dir string) (map[string]*folder, error) {
	names, err := subfolders(dir)
	if err != nil {
		return nil, err
	}
	folders := map[string]*folder{}
	for _, name := range names {
		f := &folder{name: name, dir: filepath.Join(dir, name)}
		f.err = f.read()
		folders[name] = f
	}
	return folders, nil
}

// subfolders follows links, and leaves out hidden names, under which `gantry model add` stages its work.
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

func (f *folder) read() error {
	path := filepath.Join(f.dir, configFile)
	versions, err := f.versions()
	if err == nil && len(versions) == 0 {
		err = fmt.Errorf("%s has no version folder; make one named 1 for the model's files, even if it stays empty", f.dir)
	}
	if err != nil {
		f.stray = !exists(path)
		return err
	}
	text, err := readText(path, maxConfigBytes)
	if errors.Is(err, fs.ErrNotExist) {
		if exists(path + ".txt") {
			return fmt.Errorf("%s.txt must be named %s; Windows hides the ending that Notepad added", path, configFile)
		}
	} else if err != nil {
		return err
	}
	if f.config, err = parseConfig(path, text); err != nil {
		return err
	}
	if f.warnings, err = f.config.check(f.name); err != nil {
		return err
	}
	return f.choose(versions)
}

// versions lists the subfolders that are named by a number from 1, with no zero or sign before it, ascending.
func (f *folder) versions() ([]int64, error) {
	names, err := subfolders(f.dir)
	var versions []int64
	for _, name := range names {
		if version, err := strconv.ParseInt(name, 10, 64); err == nil && version > 0 && name == strconv.FormatInt(version, 10) {
			versions = append(versions, version)
		}
	}
	slices.Sort(versions)
	return versions, err
}

func (f *folder) choose(versions []int64) error {
	policy := f.config.GetVersionPolicy()
	switch {
	case policy.GetAll() != nil:
		f.served = versions
	case policy.GetSpecific() != nil:
		wanted := policy.GetSpecific().GetVersions()
		f.served = slices.DeleteFunc(slices.Clone(versions), func(v int64) bool { return !slices.Contains(wanted, v) })
		for _, version := range wanted {
			if !slices.Contains(versions, version) {
				f.warnings = append(f.warnings, fmt.Sprintf("%s: version %d has no folder", f.config.place("version_policy"), version))
			}
		}
	case policy.GetLatest() != nil:
		f.served = versions[max(0, len(versions)-int(policy.GetLatest().GetNumVersions())):]
	default:
		f.served = versions[len(versions)-1:]
	}
	if len(f.served) == 0 {
		return fmt.Errorf("%s: version_policy chooses none of the versions %v", f.config.place("version_policy"), versions)
	}
	return nil
}

// latest is 0 if the folder could not be read.
func (f *folder) latest() int64 {
	if len(f.served) == 0 {
		return 0
	}
	return f.served[len(f.served)-1]
}

func (f *folder) versionDir(version int64) string {
	return filepath.Join(f.dir, strconv.FormatInt(version, 10))
}

func (f *folder) checkVersion(version int64) error {
	if isFolder(f.versionDir(version)) {
		return nil
	}
	versions, _ := f.versions() // only for the message
	return infer.Errorf(infer.ErrNotFound, "%s has no version %d; it has %v", f.dir, version, versions)
}
