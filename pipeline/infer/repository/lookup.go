package repository

import (
	"context"
	"fmt"
	"slices"
)

// Model returns a loaded model, to read about. Version 0 is the latest. For one that failed to load, the error has the
// reason: as in Triton, it is an infer.ErrUnavailable if the version was named, and an infer.ErrNotFound otherwise.
// The model may close at any time, unless the control mode is None; Acquire prevents that.
func (r *Repository) Model(name string, version int64) (*Model, error) {
	c := r.catalogue.Load()
	if c == nil {
		return nil, errClosed
	}
	if model := (*c)[name].find(version); model != nil {
		return model, nil
	}
	for _, model := range r.shelved() {
		if model.name == name && model.version == version {
			return model, nil
		}
	}
	return nil, c.whyNot(name, version)
}

// Acquire is Model for inference: the model and its members stay open until Release, even if replaced or unloaded.
func (r *Repository) Acquire(name string, version int64) (*Model, error) {
	for {
		// A model loses its last holder only once it can no longer be found, so the next round finds its successor.
		if model, err := r.Model(name, version); err != nil || model.retain() {
			return model, err
		}
	}
}

// Pin acquires a version of an ensemble with every member at that same version, and loads whatever that needs.
// They stay loaded while held, whatever the version policy says. If the ensemble is retired, pin it again before
// releasing it: only what has changed is loaded anew.
// Version 0 is the same as for Acquire.
func (r *Repository) Pin(ctx context.Context, ensemble string, version int64) (*Model, error) {
	if version == 0 {
		return r.Acquire(ensemble, 0)
	}
	for _, model := range r.shelved() {
		if model.name == ensemble && model.wholly(version) && model.pinned.Load() && !model.OnTrial() && model.retain() {
			return model, nil
		}
	}
	var model *Model
	err := r.apply(ctx, func(c *change) (err error) {
		if model, err = c.member(ensemble, version, version); err == nil {
			model.retain()
		}
		return err
	})
	if err != nil {
		if model != nil {
			model.Release()
		}
		return nil, fmt.Errorf("model '%s' version %d: %w", ensemble, version, err)
	}
	return model, nil
}

func (r *Repository) shelved() []*Model {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(r.shelf), func(m *Model) bool { return m.holders.Load() == 0 })
}

// Models lists what Model can return, by name and then by version.
func (r *Repository) Models() []*Model {
	c := r.catalogue.Load()
	if c == nil {
		return nil
	}
	all := append(c.models(), r.shelved()...)
	slices.SortStableFunc(all, compareModels)
	return slices.CompactFunc(all, func(a, b *Model) bool { return compareModels(a, b) == 0 })
}

// Running lists every copy that has not closed, the replaced ones too. Members come before their ensembles.
func (r *Repository) Running() []*Model {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.running)
}
