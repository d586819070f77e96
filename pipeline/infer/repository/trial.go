package repository

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
)

// Try loads a held version beside the one that serves, and acquires it. For a network of `gantry model add` that is its
// whole ensemble. It can be found by its version until Withdraw.
func (r *Repository) Try(ctx context.Context, held Held) (*Model, error) {
	var model *Model
	err := r.apply(ctx, func(c *change) (err error) {
		c.trying = true
		name, pin := held.entry()
		if c.next[name].find(0) == nil {
			return fmt.Errorf("no version serves beside which to try it: %w", c.next.whyNot(name, 0))
		}
		if model, err = c.member(name, held.Version, pin); err == nil {
			model.retain()
		}
		return err
	})
	if err != nil && model != nil {
		model.Release()
		return nil, err
	}
	return model, err
}

// entry is the model that stands for the held version, and the version of all its steps if they share one.
func (h Held) entry() (name string, pin int64) {
	if isFamily(filepath.Dir(filepath.Dir(h.File))) {
		return h.Name + ensembleSuffix, h.Version
	}
	return h.Name, 0
}

// OnTrial reports whether this copy came from Try and has never been in service, so that nothing depends on it.
func (m *Model) OnTrial() bool { return m.trial.Load() }

// Withdraw keeps a copy that is OnTrial from being found again. It must still be released.
func (m *Model) Withdraw() {
	if !m.OnTrial() {
		return
	}
	m.retired.Store(true)
	m.repository.mu.Lock()
	m.repository.shelf = without(m.repository.shelf, m)
	m.repository.mu.Unlock()
	for _, step := range m.steps {
		step.Withdraw()
	}
}

// Promote makes a held version the one that serves, in any control mode, and removes its hold file.
// If it fails, both are as they were.
func (r *Repository) Promote(ctx context.Context, held Held) error {
	// Once the file has gone the change must be published, so ctx counts only until then.
	lasting, discard := context.WithCancel(context.WithoutCancel(ctx))
	defer discard()
	detach := context.AfterFunc(ctx, discard)
	defer detach()
	var failure error
	err := r.apply(lasting, func(c *change) error {
		if failure = c.promote(held); failure == nil && !detach() {
			failure = ctx.Err()
		}
		if failure == nil {
			failure = removeForGood(held.File)
		}
		if failure != nil {
			discard()
		}
		return nil
	})
	if failure != nil {
		return failure
	}
	return err
}

func (c *change) promote(held Held) error {
	c.byRequest = true
	name, pin := held.entry()
	found := c.scanWithMembers(c.ctx, []string{name})
	for _, f := range found {
		if f.err == nil && f.holdFile(held.Version) == held.File {
			f.held = slices.DeleteFunc(f.held, func(version int64) bool { return version == held.Version })
			f.err = f.chooseFree()
		}
	}
	c.offerWithMembers(found.get(name), found)
	before := *c.catalogue.Load()
	c.visitAll()
	if err := c.results[name]; err != nil {
		return err
	}
	for _, user := range sortedKeys(before) {
		if err := c.results[user]; err != nil && before[user].err == nil && before[user].wanted != nil {
			return fmt.Errorf("%s could not go on with it: %w", user, err)
		}
	}
	model := c.next[name].find(0)
	if model.version != held.Version || pin != 0 && !model.wholly(pin) {
		return errors.New("another version would serve: remove any later one, and any version_policy or model_version that names another")
	}
	if c.options.Admit == nil {
		return nil
	}
	return c.options.Admit(model) // again, as what is asked of it may have changed since it loaded
}

func removeForGood(file string) error {
	folder, err := os.Open(filepath.Dir(file))
	if err != nil {
		return err
	}
	defer folder.Close()
	if err := os.Remove(file); err != nil {
		return err
	}
	_ = folder.Sync() // some shares cannot, and the removal stands
	return nil
}

// checkHeld refuses a held version to a pin or a step.
func (c *change) checkHeld(f *folder, version int64) error {
	if c.trying || !c.options.RefuseHeld || !holds(f.holdFile(version)) {
		return nil
	}
	return fmt.Errorf("version %d is held back as a canary; name another, or first run `gantry canary promote`", version)
}
