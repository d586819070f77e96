package repository

import (
	"fmt"
	"path/filepath"
	"slices"
)

// ReadLabels checks a model's config and version as Open would, and returns its own labels, or nil. It loads nothing.
// Version 0 is the latest.
func ReadLabels(dir, name string, version int64) ([]string, error) {
	f := &folder{name: name, dir: filepath.Join(dir, name)}
	if err := f.read(); err != nil {
		return nil, err
	}
	if version == 0 {
		return f.labels(f.latest())
	}
	versions, err := f.versions()
	if err != nil {
		return nil, err
	}
	if !slices.Contains(versions, version) {
		return nil, fmt.Errorf("%s has no version %d; it has %v", f.dir, version, versions)
	}
	return f.labels(version)
}
