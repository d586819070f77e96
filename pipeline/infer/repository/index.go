package repository

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
)

// Triton's words for the state of a version.
const (
	stateReady       = "READY"
	stateUnavailable = "UNAVAILABLE"
	stateLoading     = "LOADING"
	stateUnloading   = "UNLOADING"
	reasonUnloaded   = "unloaded"
)

// Entry is a line of the index. A model that was never loaded has only a name, and one that failed before its versions
// were known has version 0.
type Entry struct {
	Name          string
	Version       int64
	State, Reason string
}

// Index lists the models in the folders now, and any others that are loaded, by name and then by version.
func (r *Repository) Index(readyOnly bool) ([]Entry, error) {
	loading := r.nowLoading()
	c := r.catalogue.Load()
	if c == nil {
		return nil, errClosed
	}
	index := []Entry{}
	for _, model := range r.Models() {
		index = append(index, Entry{Name: model.name, Version: model.version, State: stateReady})
	}
	if readyOnly {
		return index, nil
	}
	for name, versions := range loading {
		for _, version := range versions {
			index = append(index, Entry{Name: name, Version: version, State: stateLoading})
		}
	}
	for name, e := range *c {
		index = append(index, e.notReady(name)...)
	}
	listed, copies := map[string]bool{}, map[string]int{}
	for _, entry := range index {
		listed[entry.Name] = true
	}
	for _, dir := range r.options.Dirs {
		names, _ := subfolders(dir) // a folder that is away for a moment must not hide what is served
		for _, name := range names {
			copies[name]++
		}
	}
	for name, count := range copies {
		if !listed[name] && count > 1 {
			index = append(index, Entry{Name: name, State: stateUnavailable, Reason: errTwoRepositories.Error()})
		} else if !listed[name] {
			index = append(index, Entry{Name: name})
		}
	}
	// Of several entries for a version, the first one added counts.
	order := func(a, b Entry) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Version, b.Version)) }
	slices.SortStableFunc(index, order)
	return slices.CompactFunc(index, func(a, b Entry) bool { return order(a, b) == 0 }), nil
}

func (e *record) notReady(name string) (entries []Entry) {
	if e.err != nil {
		versions := e.wanted.served
		if len(versions) == 0 && len(e.models) == 0 {
			versions = []int64{0}
		}
		for _, version := range versions {
			entries = append(entries, Entry{name, version, stateUnavailable, e.err.Error()})
		}
	}
	for _, d := range e.departed {
		if d.closed.Load() {
			entries = append(entries, Entry{name, d.version, stateUnavailable, reasonUnloaded})
		} else {
			entries = append(entries, Entry{name, d.version, stateUnloading, ""})
		}
	}
	return entries
}

func (r *Repository) nowLoading() map[string][]int64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return maps.Clone(r.loading)
}

// Err is strict readiness: nil if each model that is wanted has a copy that serves. Otherwise it has a line for each
// that failed or is loading for the first time. A failed reload, with the old copy serving, is not among them.
func (r *Repository) Err() error {
	loading := r.nowLoading()
	c := r.catalogue.Load()
	if c == nil {
		return errClosed
	}
	var failures []error
	for _, name := range sortedKeys(*c) {
		if e := (*c)[name]; e.err != nil && len(e.models) == 0 && !e.orphan {
			failures = append(failures, fmt.Errorf("model '%s': %w", name, e.err))
		}
	}
	for _, name := range sortedKeys(loading) {
		if (*c)[name].find(0) == nil {
			failures = append(failures, fmt.Errorf("model '%s' is loading", name))
		}
	}
	return errors.Join(failures...)
}
