package repository

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// The models that `gantry model add` writes under one name depend on each other in ways that their configs do not say.
const (
	stepsBackend   = "gantry"
	classifySuffix = "_classify"
	ensembleSuffix = "_pipeline"
)

// families are the wanted ensembles that use the model and have built-in steps, whose files suit one version of the
// network only. One with another member unloaded is left out, as to load it would undo that.
func (c catalogue) families(member string) (names []string) {
	isStep := func(name string) bool {
		e := c[name]
		return e != nil && e.wanted != nil && e.wanted.config != nil && e.wanted.config.GetBackend() == stepsBackend
	}
	isUnloaded := func(name string) bool { return name != member && (c[name] == nil || c[name].wanted == nil) }
	for _, name := range sortedKeys(c) {
		members := c[name].wanted.members()
		if slices.Contains(members, member) && c[name].wanted.upload == nil &&
			slices.ContainsFunc(members, isStep) && !slices.ContainsFunc(members, isUnloaded) {
			names = append(names, name)
		}
	}
	return names
}

// stampBorrowedLabels notes the labels of NAME as files of NAME_classify, which reads them.
func (f *folder) stampBorrowedLabels() {
	network, found := strings.CutSuffix(f.name, classifySuffix)
	if !found || f.upload != nil {
		return
	}
	paths := []string{"../" + network + "/labels.txt"}
	for _, version := range f.versions {
		// The path begins with the version, so that only that one reloads.
		v := strconv.FormatInt(version, 10)
		paths = append(paths, v+"/../../"+network+"/"+v+"/labels.txt")
	}
	for _, path := range paths {
		if info, err := os.Stat(filepath.Join(f.dir, path)); err == nil {
			f.files[path] = stampOf(info)
		}
	}
}
