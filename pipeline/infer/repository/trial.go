package repository

import (
	"context"
	"fmt"
	"path/filepath"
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

// checkHeld refuses a held version to a pin or a step.
func (c *change) checkHeld(f *folder, version int64) error {
	if c.trying || !c.options.RefuseHeld || !holds(f.holdFile(version)) {
		return nil
	}
	return fmt.Errorf("version %d is held back as a canary; name another, or first run `gantry canary promote`", version)
}
