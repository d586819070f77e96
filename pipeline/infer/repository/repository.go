// Package repository loads models from a folder in Triton's layout: NAME/config.pbtxt, and NAME/VERSION/ for the files.
package repository

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"

	"gantry/pipeline/infer"
)

// Repository is the loaded models of one folder. It is safe for concurrent use.
type Repository struct {
	backends map[string]infer.Backend
	log      *slog.Logger
	folders  map[string]*folder // fixed by Open

	loading sync.Mutex // held for a whole load, so that lookups need not wait for one
	loaded  []*Model   // members before their ensembles

	mu     sync.RWMutex // written only while loading is held too
	models map[modelID]*Model
	pinned map[modelID]*Model
	failed map[modelID]error
	closed bool
}

type modelID struct {
	name    string
	version int64
}

// Open loads every model in dir: the latest version, unless its version_policy says otherwise.
// A model that fails to load is logged and left not ready, and spares the rest. The backends are by name.
func Open(ctx context.Context, dir string, backends map[string]infer.Backend, log *slog.Logger) (*Repository, error) {
	folders, err := scan(dir)
	if err != nil {
		return nil, fmt.Errorf("model repository: %w", err)
	}
	r := &Repository{
		backends: backends, log: log, folders: folders,
		models: map[modelID]*Model{}, pinned: map[modelID]*Model{}, failed: map[modelID]error{},
	}
	for _, name := range slices.Sorted(maps.Keys(folders)) {
		r.loadFolder(ctx, folders[name])
	}
	if err := ctx.Err(); err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

func (r *Repository) loadFolder(ctx context.Context, f *folder) {
	switch {
	case f.stray:
		r.log.Warn("folder is not a model", "folder", f.name, "err", f.err)
		return
	case f.err != nil:
		r.log.Error("model not loaded", "model", f.name, "err", f.err)
		return
	}
	for _, warning := range f.warnings {
		r.log.Warn("setting has no effect", "model", f.name, "setting", warning)
	}
	for _, version := range f.served {
		l := loader{Repository: r}
		if _, err := l.load(ctx, f.name, version); err != nil && ctx.Err() == nil {
			r.log.Error("model not loaded", "model", f.name, "version", version, "err", err)
		}
	}
}

// Model returns a loaded model. Version 0 is the latest. For one that failed to load, the error has the reason:
// as in Triton, it is an infer.ErrUnavailable if the version was named, and an infer.ErrNotFound otherwise.
func (r *Repository) Model(name string, version int64) (*Model, error) {
	f := r.folders[name]
	if f == nil {
		return nil, r.unknownModel(name)
	}
	kind := infer.ErrUnavailable
	if version == 0 {
		kind, version = infer.ErrNotFound, f.latest()
	}
	r.mu.RLock()
	defer r.mu.RUnlock()
	id := modelID{name, version}
	switch {
	case r.closed:
		return nil, errClosed
	case r.models[id] != nil:
		return r.models[id], nil
	case r.pinned[id] != nil:
		return r.pinned[id], nil
	case f.err != nil:
		return nil, infer.Errorf(kind, "model '%s' is not ready: %w", name, f.err)
	case r.failed[id] != nil:
		return nil, infer.Errorf(kind, "model '%s' version %d is not ready: %w", name, version, r.failed[id])
	}
	return nil, infer.Errorf(infer.ErrNotFound,
		"Request for unknown model: '%s' version %d is not loaded; the latest is %d", name, version, f.latest())
}

var errClosed = infer.Errorf(infer.ErrUnavailable, "the model repository is closed")

func (r *Repository) unknownModel(name string) error {
	const shown = 20
	names := slices.Sorted(maps.Keys(r.folders))
	if len(names) > shown {
		names = append(names[:shown], "...")
	} else if len(names) == 0 {
		names = []string{"no models"}
	}
	return infer.Errorf(infer.ErrNotFound, "Request for unknown model: '%s' is not found; the repository has %s",
		name, strings.Join(names, ", "))
}

// Pin returns a version of an ensemble with every member at that same version, and loads whatever that needs.
// Model finds those versions afterwards. Version 0 is the same as for Model.
func (r *Repository) Pin(ctx context.Context, ensemble string, version int64) (*Model, error) {
	if version == 0 {
		return r.Model(ensemble, 0)
	}
	r.loading.Lock()
	defer r.loading.Unlock()
	if r.closed {
		return nil, errClosed
	}
	l := loader{Repository: r, pin: version}
	model, err := l.load(ctx, ensemble, version)
	if err != nil {
		return nil, fmt.Errorf("model '%s' version %d: %w", ensemble, version, err)
	}
	return model, nil
}

// Models lists what Model can return, by name and then by version.
func (r *Repository) Models() []*Model {
	r.mu.RLock()
	all := maps.Clone(r.pinned)
	maps.Copy(all, r.models)
	r.mu.RUnlock()
	return slices.SortedFunc(maps.Values(all), compareModels)
}

// Err is nil if every model loaded and the repository is open. Otherwise it has a line for each failure.
func (r *Repository) Err() error {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if r.closed {
		return errClosed
	}
	var failures []error
	for _, f := range r.folders {
		if f.err != nil && !f.stray {
			failures = append(failures, fmt.Errorf("model '%s': %w", f.name, f.err))
		}
	}
	for id, err := range r.failed {
		failures = append(failures, fmt.Errorf("model '%s' version %d: %w", id.name, id.version, err))
	}
	slices.SortFunc(failures, func(a, b error) int { return strings.Compare(a.Error(), b.Error()) })
	return errors.Join(failures...)
}

// Close fails the requests that wait, lets the running ones finish, and unloads every model.
func (r *Repository) Close() error {
	r.loading.Lock()
	defer r.loading.Unlock()
	r.mu.Lock()
	r.closed = true
	r.mu.Unlock()
	var failures []error
	for _, model := range slices.Backward(r.loaded) {
		if batcher, ok := model.scheduler.(*infer.Batcher); ok {
			failures = append(failures, batcher.Close())
		}
	}
	r.loaded = nil
	return errors.Join(failures...)
}
