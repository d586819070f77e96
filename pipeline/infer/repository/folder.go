package repository

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"gantry/internal/tritonpb/configpb"
	"gantry/pipeline/infer"
)

const (
	configFile    = "config.pbtxt"
	configsFolder = "configs"
)

// folder is a model as it lay on disk at one moment. It does not change once read.
type folder struct {
	name, dir  string
	root       string           // its repository
	upload     *upload          // nil for a folder in a repository
	files      map[string]stamp // by path in dir
	config     *config
	overridden bool    // the config came with a Load
	versions   []int64 // ascending
	held       []int64 // those of them that have a HoldFile
	served     []int64 // the versions that its policy chooses, ascending
	warnings   []string
	err        error // why no version can load
	// stray marks a folder such as lost+found, which has no config, version or model file and so is no failed model.
	stray bool
}

// read fills in the folder, or its err. The override, unless nil, stands for its config. Hidden paths count as absent.
func (f *folder) read(configName string, override *config, hidden map[string]bool) {
	f.files, f.config = map[string]stamp{}, override
	if f.err = f.stampFiles(".", nil, hidden); f.err != nil {
		f.stray = !exists(filepath.Join(f.dir, configFile))
		return
	}
	modelLike := false
	for path, s := range f.files {
		if version := versionOf(path); version != 0 && s == (stamp{}) {
			f.versions = append(f.versions, version)
		}
		modelLike = modelLike || path == configFile || strings.HasPrefix(filepath.Base(path), "model.")
	}
	slices.Sort(f.versions)
	f.stampBorrowedLabels()
	f.readHeld()
	if len(f.versions) == 0 {
		f.stray = !modelLike
		f.err = fmt.Errorf("%s has no version folder, and at least one version must be available under the version policy; "+
			"make one named 1 for the model's files, even if it stays empty", f.dir)
		return
	}
	if override == nil {
		f.config, f.err = f.readConfig(configName)
	}
	if f.err == nil {
		f.warnings, f.err = f.config.check(f.name)
	}
	if f.err == nil {
		f.err = f.chooseFree()
	}
}

func (f *folder) readConfig(configName string) (*config, error) {
	path := filepath.Join(f.dir, configsFolder, configName+".pbtxt")
	if configName == "" || !exists(path) {
		path = filepath.Join(f.dir, configFile)
	}
	text, err := readSettings(path)
	if errors.Is(err, fs.ErrNotExist) {
		if exists(path + ".txt") {
			return nil, fmt.Errorf("%s.txt must be named %s; Windows hides the ending that Notepad added", path, configFile)
		}
	} else if err != nil {
		return nil, err
	}
	return parseConfig(path, text)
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
		return fmt.Errorf("%s: version_policy chooses none of the versions %v, and at least one version must be available", f.config.place("version_policy"), versions)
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
	if isFolder(f.versionDir(version)) && f.has(version) {
		return nil
	}
	return infer.Errorf(infer.ErrNotFound, "%s has no version %d; it has %v", f.dir, version, f.versions)
}

func (f *folder) has(version int64) bool { return slices.Contains(f.versions, version) }

// steps are those of an ensemble. A nil or unreadable folder has none.
func (f *folder) steps() []*configpb.ModelEnsembling_Step {
	if f == nil || f.err != nil || f.config == nil {
		return nil
	}
	return f.config.GetEnsembleScheduling().GetStep()
}

func (f *folder) members() (names []string) {
	for _, step := range f.steps() {
		names = append(names, step.GetModelName())
	}
	return names
}

func (f *folder) stepError(member string, cause error) error {
	return fmt.Errorf("%s: step '%s': %w", f.config.place("ensemble_scheduling", member), member, cause)
}
