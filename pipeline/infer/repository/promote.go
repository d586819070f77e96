package repository

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
)

// Promote makes a held version the one that serves, in any control mode, and removes its hold file.
// If it fails, both are as they were.
func (r *Repository) Promote(ctx context.Context, held Held) error {
	return r.applyWhole(ctx, func(c *change, commit func() error) error {
		name, pin := held.entry()
		model, err := c.reoffer(name, func(f *folder) {
			if f.err == nil && f.holdFile(held.Version) == held.File {
				f.held = slices.DeleteFunc(f.held, func(version int64) bool { return version == held.Version })
				f.err = f.chooseFree()
			}
		})
		if err != nil {
			return err
		}
		if model.version != held.Version || pin != 0 && !model.wholly(pin) {
			return errors.New("another version would serve: remove any later one, and any version_policy or model_version that names another")
		}
		if err := commit(); err != nil {
			return err
		}
		return syncAfter(os.Remove, held.File)
	})
}

// Demote undoes a promotion: it gives the version that serves an empty hold file, and serves the one before.
// If it fails, both are as they were.
func (r *Repository) Demote(ctx context.Context, held Held) error {
	return r.applyWhole(ctx, func(c *change, commit func() error) (err error) {
		name, _ := held.entry()
		serving := c.next[name].find(0)
		if serving == nil || serving.version != held.Version || serving.folder.holdFile(held.Version) != held.File || holds(held.File) {
			return errors.New("it does not serve as a model of its own; name the network, and the version that serves")
		}
		if !slices.ContainsFunc(serving.folder.versions, func(v int64) bool { return v < held.Version && !holds(serving.folder.holdFile(v)) }) {
			return errors.New("there is no earlier version to go back to")
		}
		if err := syncAfter(func(file string) error { return os.WriteFile(file, nil, 0o644) }, held.File); err != nil {
			return err
		}
		defer func() {
			if err != nil {
				err = errors.Join(err, syncAfter(os.Remove, held.File))
			}
		}()
		model, err := c.reoffer(name, func(*folder) {})
		if err == nil && model.version > held.Version {
			err = fmt.Errorf("version %d would serve, which is later; remove it first", model.version)
		}
		if err != nil {
			return err
		}
		return commit()
	})
}

// applyWhole publishes nothing if the work fails. ctx counts only until the work calls commit, as the disk may then
// say that the change is made.
func (r *Repository) applyWhole(ctx context.Context, work func(c *change, commit func() error) error) error {
	lasting, discard := context.WithCancel(context.WithoutCancel(ctx))
	defer discard()
	detach := context.AfterFunc(ctx, discard)
	defer detach()
	commit := func() error {
		if detach() {
			return nil
		}
		return ctx.Err()
	}
	var failure error
	err := r.apply(lasting, func(c *change) error {
		if failure = work(c, commit); failure != nil {
			discard()
		}
		return nil
	})
	if failure != nil {
		return failure
	}
	return err
}

// reoffer loads a model and its members from their folders, each as adjusted. It returns the copy that would serve,
// if all that use the model can go on with that.
func (c *change) reoffer(name string, adjust func(*folder)) (*Model, error) {
	c.byRequest = true
	found := c.scanWithMembers(c.ctx, []string{name})
	for _, f := range found {
		adjust(f)
	}
	c.offerWithMembers(found.get(name), found)
	before := *c.catalogue.Load()
	c.visitAll()
	if err := c.results[name]; err != nil {
		return nil, err
	}
	for _, user := range sortedKeys(before) {
		if err := c.results[user]; err != nil && before[user].err == nil && before[user].wanted != nil {
			return nil, fmt.Errorf("%s could not go on with it: %w", user, err)
		}
	}
	model := c.next[name].find(0)
	if c.options.Admit == nil {
		return model, nil
	}
	return model, c.options.Admit(model) // again, as what is asked of it may have changed since it loaded
}

// syncAfter makes or removes a file for good.
func syncAfter(act func(file string) error, file string) error {
	folder, err := os.Open(filepath.Dir(file))
	if err != nil {
		return err
	}
	defer folder.Close()
	if err := act(file); err != nil {
		return err
	}
	_ = folder.Sync() // some shares cannot, and the act stands
	return nil
}
