package repository

import (
	"context"
	"errors"
	"slices"

	"gantry/pipeline/infer"
)

// Override is what a Load uses in place of the model's folder.
type Override struct {
	// Config is a ModelConfig in JSON. It lasts until the model is unloaded or its files change.
	Config string
	// Files, by a path such as "1/model.onnx", replace the whole folder. They need a Config, and Options.AllowUpload.
	Files map[string][]byte
}

var errNotExplicit = infer.Errorf(infer.ErrUnavailable,
	"explicit model load / unload is not allowed if polling is enabled or the control mode is none; start with --model-control-mode=explicit")

// Load loads a model and its members, or reloads what has changed of them. If that fails, what was served stays,
// and the error is an infer.ErrInvalid. A load that has begun goes on if ctx ends, as it may take longer than clients wait.
func (r *Repository) Load(ctx context.Context, name string, override Override) error {
	if r.options.Control != Explicit {
		return errNotExplicit
	}
	config, files, err := r.accept(name, override)
	if err != nil {
		return loadError(name, err)
	}
	begun, result := make(chan struct{}), make(chan error, 1)
	queued, giveUp := context.WithCancel(r.life)
	defer context.AfterFunc(ctx, func() {
		select {
		case <-begun:
		default:
			giveUp()
		}
	})()
	load := func() {
		defer giveUp()
		err := r.apply(queued, func(c *change) error {
			close(begun)
			return loadError(name, c.loadByRequest(name, config, files))
		})
		r.endUpload(files)
		if r.life.Err() != nil {
			err = errClosed
		}
		result <- err
	}
	if !r.spawn(load) {
		load() // fails at once, and clears the upload
	}
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// loadError keeps only the text of a cause, whose kind may be that of a lookup.
func loadError(name string, cause error) error {
	if cause == nil {
		return nil
	}
	kind := infer.ErrInvalid
	if errors.Is(cause, errRefresh) || errors.Is(cause, errUploadsFull) {
		kind = infer.ErrUnavailable
	}
	return infer.Errorf(kind, "failed to load '%.255s', %s", name, cause.Error())
}

var errRefresh = errors.New("failed to poll from model repository")

func (c *change) loadByRequest(name string, config *config, files *upload) error {
	c.byRequest = true
	if err := c.refresh(c.ctx); err != nil {
		return errors.Join(errRefresh, err)
	}
	families := c.next.families(name)
	found := c.scanWithMembers(c.ctx, slices.Concat([]string{name}, families, (&folder{config: config}).needs()))
	f := c.keepOverride(found.get(name))
	switch {
	case files != nil:
		f = &folder{name: name, dir: files.dir, upload: files, overridden: true}
		f.read("", config, nil)
	case config != nil && f.files != nil:
		f = &folder{name: name, root: f.root, dir: f.dir, overridden: true}
		f.read("", config, unfinishedAdd(f.root))
	}
	c.offerWithMembers(f, found)
	for _, ensemble := range families {
		if f.err == nil && found[ensemble] != nil && c.offered[ensemble] == nil {
			c.offerWithMembers(c.keepOverride(found[ensemble]), found)
		}
	}
	c.visitAll()
	if e := c.next[name]; e != nil && e.wanted != nil {
		c.edit(name).asked = true
	}
	return c.results[name]
}

// Unload stops serving a model, and any ensemble that uses it. It does not wait for their requests, and an unknown name
// is no error. With dependents, it also unloads the members that were loaded only for this model.
func (r *Repository) Unload(name string, dependents bool) error {
	if r.options.Control != Explicit {
		return errNotExplicit
	}
	return r.apply(context.Background(), func(c *change) error {
		c.byRequest = true
		c.unload(name, dependents)
		return nil
	})
}

func (c *change) unload(name string, dependents bool) {
	e := c.next[name]
	if e == nil || e.wanted == nil {
		return
	}
	c.drop(name)
	if !isFolder(e.wanted.dir) || e.wanted.upload != nil {
		delete(c.next, name) // nothing is left to list
	}
	if dependents {
		for _, member := range slices.Concat(e.wanted.members(), e.folder.members()) {
			if m := c.next[member]; m != nil && !m.asked && !c.inUse(member) {
				c.unload(member, true)
			}
		}
	}
}

func (c *change) inUse(member string) bool {
	for _, e := range c.next {
		if slices.Contains(e.wanted.members(), member) || slices.Contains(e.folder.members(), member) {
			return true
		}
	}
	return false
}
