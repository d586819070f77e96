package repository

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"gantry/pipeline/infer"
)

// member returns the copy that a step runs. A version below 1 is the latest. A pin is the version of every step under it.
func (c *change) member(name string, version, pin int64) (*Model, error) {
	e := c.next[name]
	if version < 1 {
		if model := e.find(0); model != nil {
			return model, nil
		}
		return nil, c.next.whyNot(name, 0)
	}
	if slices.Contains(c.path, name) {
		return nil, fmt.Errorf("an ensemble cannot contain itself: %s -> %s", strings.Join(c.path, " -> "), name)
	}
	c.path = append(c.path, name)
	defer func() { c.path = c.path[:len(c.path)-1] }()
	f, err := c.folderFor(name, version)
	if err != nil {
		return nil, err
	}
	if err := c.checkHeld(f, version); err != nil {
		return nil, err
	}
	model, err := c.obtain(f, version, pin)
	if err != nil {
		return nil, err
	}
	if pin != 0 {
		model.pinned.Store(true)
	}
	c.shelve = append(c.shelve, model)
	return model, nil
}

// folderFor prefers the folder as it is served, so that a pinned version has the same config as the others.
func (c *change) folderFor(name string, version int64) (*folder, error) {
	if e := c.next[name]; e != nil && e.folder != nil && (e.folder.has(version) || e.folder.overridden) {
		return e.folder, nil
	}
	found, _ := c.scan(c.ctx, []string{name})
	if f := found[name]; f != nil {
		return f, f.err
	}
	return nil, c.next.unknown(name)
}

// obtain returns a copy of the version, held until the change ends: one that is loaded and up to date, or else a new one.
func (c *change) obtain(f *folder, version, pin int64) (*Model, error) {
	var steps []*Model
	for _, step := range f.steps() {
		member, err := c.member(step.GetModelName(), cmp.Or(pin, step.GetModelVersion()), pin)
		if err != nil {
			return nil, f.stepError(step.GetModelName(), err)
		}
		steps = append(steps, member)
	}
	for _, m := range c.Running() {
		if m.name == f.name && m.version == version && !m.Retired() && slices.Equal(m.steps, steps) &&
			f.sameVersion(m.folder, version) && m.retain() {
			c.held = append(c.held, m)
			return m, nil
		}
	}
	model, err := c.newModel(f, version, steps)
	for retry := 0; err != nil && retry < c.options.LoadRetries && c.ctx.Err() == nil; retry++ {
		model, err = c.newModel(f, version, steps)
	}
	if err != nil {
		return nil, err
	}
	for _, step := range model.config.GetEnsembleScheduling().GetStep() {
		step.ModelVersion = cmp.Or(pin, step.GetModelVersion())
	}
	for _, step := range steps {
		step.retain()
	}
	c.held = append(c.held, model)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.running = append(c.running, model)
	return model, nil
}

func (c *change) newModel(f *folder, version int64, steps []*Model) (*Model, error) {
	started := time.Now()
	if err := cmp.Or(c.ctx.Err(), f.checkVersion(version)); err != nil {
		return nil, err
	}
	m := &Model{name: f.name, version: version, folder: f, steps: steps, repository: c.Repository, closed: new(atomic.Bool)}
	m.holders.Store(1)
	m.trial.Store(c.trying)
	m.policy.Store(f.config.GetVersionPolicy())
	err := m.readLabels()
	if err != nil {
		return nil, err
	}
	m.built, err = f.config.build(c.ctx, &c.options, f.name, m.Dir(), func(string, int64) (infer.Scheduler, error) {
		member := steps[0]
		steps = steps[1:]
		return member.scheduler, nil
	})
	if err != nil {
		return nil, err
	}
	m.loadTime = time.Since(started)
	if c.options.Admit != nil {
		if err := c.options.Admit(m); err != nil {
			return nil, errors.Join(err, m.close())
		}
	}
	return m, nil
}
