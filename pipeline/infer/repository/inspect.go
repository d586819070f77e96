package repository

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
)

// ReadLabels checks the configs and versions of a model and its steps as Pin would, and returns what Model.Labels
// then gives. It loads nothing. Version 0 is the latest.
func ReadLabels(dir, name string, version int64) ([]string, error) {
	return inspect(dir, []string{name}, version, version)
}

// inspect reads the last model of a path that leads down through ensembles.
func inspect(dir string, path []string, version, pin int64) ([]string, error) {
	name := path[len(path)-1]
	if slices.Contains(path[:len(path)-1], name) {
		return nil, fmt.Errorf("an ensemble cannot contain itself: %s", strings.Join(path, " -> "))
	}
	if err := checkName(name); err != nil {
		return nil, err
	}
	f := &folder{name: name, dir: filepath.Join(dir, name)}
	if f.read("", nil, unfinishedAdd(dir)); f.err != nil {
		return nil, f.err
	}
	if version < 1 {
		version = f.latest()
	}
	if err := f.checkVersion(version); err != nil {
		return nil, err
	}
	labels, err := f.labels(version)
	if err != nil {
		return nil, err
	}
	for _, step := range f.config.GetEnsembleScheduling().GetStep() {
		member := step.GetModelName()
		theirs, err := inspect(dir, append(path, member), cmp.Or(pin, step.GetModelVersion()), pin)
		if err != nil {
			return nil, f.stepError(member, err)
		}
		if labels == nil {
			labels = theirs
		}
	}
	return labels, nil
}
