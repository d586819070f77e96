package repository

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"gantry/pipeline/infer"
)

// Options says what to load, and with what.
type Options struct {
	Backends        map[string]infer.Backend
	Log             *slog.Logger
	NoAutoComplete  bool
	BackendSettings map[string]map[string]string
	RateLimiter     *infer.RateLimiter
	Cache           *infer.Cache
}

// loader loads one model and the members under it. No two run at once.
type loader struct {
	*Repository
	pin       int64    // the version of every member, or 0 to follow the configs
	ensembles []string // those being loaded, outermost first
}

// load returns the model if it is loaded, and otherwise loads it. A version below 1 is the latest.
func (l *loader) load(ctx context.Context, name string, version int64) (*Model, error) {
	f := l.folders[name]
	switch {
	case f == nil:
		return nil, l.unknownModel(name)
	case f.err != nil:
		return nil, f.err
	case slices.Contains(l.ensembles, name):
		return nil, fmt.Errorf("an ensemble cannot contain itself: %s -> %s", strings.Join(l.ensembles, " -> "), name)
	case version < 1:
		version = f.latest()
	}
	id, shelf := modelID{name, version}, l.models
	if model := shelf[id]; model != nil && (l.pin == 0 || model.wholly(l.pin)) {
		return model, nil
	}
	if l.pin != 0 && f.config.isEnsemble() {
		if shelf = l.pinned; shelf[id] != nil {
			return shelf[id], nil
		}
	} else if err := l.failed[id]; err != nil {
		return nil, err
	}
	model, err := l.build(ctx, f, version)
	l.mu.Lock()
	defer l.mu.Unlock()
	if err != nil {
		// A failed Pin is its caller's trouble, and must not make the server unready.
		if l.pin == 0 {
			l.failed[id] = err
		}
		return nil, err
	}
	shelf[id], l.loaded = model, append(l.loaded, model)
	return model, nil
}

func (l *loader) build(ctx context.Context, f *folder, version int64) (*Model, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	model := &Model{id: modelID{f.name, version}, dir: f.versionDir(version)}
	err := f.checkVersion(version)
	if err != nil {
		return nil, err
	}
	if model.labels, err = f.labels(version); err != nil {
		return nil, err
	}
	l.ensembles = append(l.ensembles, f.name)
	defer func() { l.ensembles = l.ensembles[:len(l.ensembles)-1] }()
	made, err := f.config.build(ctx, &Options{Backends: l.backends, Log: l.log}, f.name, model.dir,
		func(name string, version int64) (infer.Scheduler, error) {
			member, err := l.load(ctx, name, cmp.Or(l.pin, version))
			if err != nil {
				return nil, err
			}
			model.steps = append(model.steps, member)
			if model.labels == nil {
				model.labels = member.labels
			}
			return member.scheduler, nil
		})
	if err != nil {
		return nil, err
	}
	model.scheduler, model.config = made.scheduler, made.config
	for _, step := range model.config.GetEnsembleScheduling().GetStep() {
		step.ModelVersion = cmp.Or(l.pin, step.GetModelVersion())
	}
	l.log.Debug("model loaded", "model", f.name, "version", version)
	return model, nil
}
