// Package remote is the backend that forwards a model's requests to other KServe v2 servers.
package remote

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"

	"gantry/pipeline/infer"
)

// Name is the backend's in config.pbtxt, and the engine's in a status.
const Name = "remote"

// Backend loads remote models, and reports on those that are open. Do not copy it once it is in use.
type Backend struct {
	// Networks runs a fallback that is an ONNX file. Reader, unless nil, opens one only to learn its tensors.
	Networks, Reader infer.Backend
	Log              *slog.Logger

	mu   sync.Mutex
	open []*executor // oldest first
}

// Among returns the remote backend of a set, or one with no models.
func Among(backends map[string]infer.Backend) *Backend {
	if b, found := backends[Name].(*Backend); found {
		return b
	}
	return &Backend{}
}

// Load implements infer.Backend. It waits for each server's first check, and needs none of them to pass.
func (b *Backend) Load(ctx context.Context, spec infer.Spec) (infer.Executor, error) {
	settings, err := readSettings(spec)
	if err != nil {
		return nil, err
	}
	e, err := newExecutor(b, spec, settings)
	if err != nil {
		return nil, err
	}
	if err := e.start(ctx, spec); err != nil {
		return nil, errors.Join(err, e.Close())
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.open = append(b.open, e)
	return e, nil
}

func (b *Backend) forget(e *executor) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.open = slices.DeleteFunc(b.open, func(other *executor) bool { return other == e })
}

// newest has one copy of each version, though a reload has two open for a while.
func (b *Backend) newest() []*executor {
	b.mu.Lock()
	all := slices.Clone(b.open)
	b.mu.Unlock()
	compare := func(x, y *executor) int {
		return cmp.Or(cmp.Compare(x.name, y.name), cmp.Compare(x.version, y.version))
	}
	slices.Reverse(all)
	slices.SortStableFunc(all, compare)
	return slices.CompactFunc(all, func(x, y *executor) bool { return compare(x, y) == 0 })
}

// Outage is a model that its servers do not serve.
type Outage struct {
	Model   string
	Version int64
	Reason  string
	// Engine and Precision are those of the fallback, and empty if there is none.
	Engine, Precision string
}

// Outages lists, by name, the models that have no server in use, or that are spilling over to their fallback.
func (b *Backend) Outages() (outages []Outage) {
	for _, e := range b.newest() {
		if reason := e.outage(); reason != "" {
			outage := Outage{Model: e.name, Version: e.version, Reason: reason}
			if e.fallback != nil {
				outage.Engine, outage.Precision = e.fallback.description.Engine, e.fallback.description.Precision
			}
			outages = append(outages, outage)
		}
	}
	return outages
}
