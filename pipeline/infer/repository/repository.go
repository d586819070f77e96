// Package repository loads models from folders in Triton's layout: NAME/config.pbtxt, and NAME/VERSION/ for the files.
//
// Lookups read an immutable catalogue. One change at a time loads what it needs beside what is served, and then
// publishes the next catalogue. A copy of a model closes when its last holder releases it.
package repository

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"gantry/pipeline/infer"
)

// Repository is the loaded models of some folders. It is safe for concurrent use.
type Repository struct {
	options   Options
	catalogue atomic.Pointer[catalogue] // nil once closed
	turn      chan struct{}             // has a token while a change runs
	life      context.Context           // ends at Close
	stop      context.CancelFunc
	tasks     sync.WaitGroup

	mu        sync.Mutex // never held across a load
	closed    bool
	running   []*Model           // every copy that is not closed, members before their ensembles
	shelf     []*Model           // those asked for by version, which can be found for as long as they are held
	lingering []*Model           // replaced, but with sequences that may go on
	loading   map[string][]int64 // the versions that the running change has begun
	uploads   map[*upload]bool   // true until its Load has ended
}

var errClosed = infer.Errorf(infer.ErrUnavailable, "the model repository is closed")

// Open loads the first models. One that fails is logged and left not ready, and spares the rest.
// The context covers only this call.
func Open(ctx context.Context, options Options) (*Repository, error) {
	if err := options.complete(); err != nil {
		return nil, fmt.Errorf("model repository: %w", err)
	}
	r := &Repository{options: options, turn: make(chan struct{}, 1), loading: map[string][]int64{}, uploads: map[*upload]bool{}}
	r.options.call, r.options.describe = r.call, r.describe
	r.life, r.stop = context.WithCancel(context.WithoutCancel(ctx))
	r.catalogue.Store(&catalogue{})
	if err := r.start(ctx); err != nil {
		return nil, errors.Join(err, r.Close())
	}
	if options.Control == Poll {
		r.spawn(r.keepPolling)
	}
	return r, nil
}

func (r *Repository) start(ctx context.Context) error {
	if err := r.refresh(ctx); err != nil {
		r.options.Log.Error("model repository not refreshed; using the copy on disk", "err", err)
	}
	found, blind := r.scan(ctx, nil)
	if len(blind) > 0 {
		return fmt.Errorf("model repository: %w", errors.Join(slices.Collect(maps.Values(blind))...))
	}
	names := r.options.Load
	if r.options.Control != Explicit || slices.Contains(names, everyModel) {
		names = nil
		for _, name := range sortedKeys(found) {
			if f := found[name]; f.stray {
				r.options.Log.Warn("folder is not a model", "folder", name, "err", f.err)
			} else {
				names = append(names, name)
			}
		}
	}
	return r.apply(ctx, func(c *change) error {
		for _, name := range names {
			c.offerWithMembers(found.get(name), found)
			c.edit(name).asked = true
		}
		c.visitAll()
		return nil
	})
}

func (r *Repository) refresh(ctx context.Context) error {
	if r.options.Refresh == nil {
		return nil
	}
	return r.options.Refresh(ctx)
}

// spawn runs a task that Close waits for. It reports false, and runs nothing, after Close.
func (r *Repository) spawn(task func()) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.closed {
		r.tasks.Go(task)
	}
	return !r.closed
}

// Close fails the requests that wait, lets the running ones finish, and unloads every model, held or not.
func (r *Repository) Close() error {
	r.mu.Lock()
	r.closed = true
	r.mu.Unlock()
	r.stop()
	r.tasks.Wait()
	r.turn <- struct{}{}
	defer func() { <-r.turn }()
	r.catalogue.Store(nil)
	var failures []error
	for _, model := range slices.Backward(r.Running()) {
		failures = append(failures, model.shut())
	}
	r.sweepUploads()
	return errors.Join(failures...)
}
