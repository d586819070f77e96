package repository

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// errUnsettled is no failure: the next poll looks again.
var errUnsettled = errors.New("its files are still changing")

// change makes the next catalogue. No two run at once, and nothing of it is seen until it is published whole.
type change struct {
	*Repository
	ctx     context.Context
	next    catalogue
	offered map[string]*folder // newly read, and to be loaded
	results map[string]error   // of the models visited
	touched map[string]bool    // the models whose ensembles must be looked at
	path    []string           // the ensembles being visited, outermost first
	held    []*Model           // released at the end, which closes those that nothing took
	shelve  []*Model
	// byRequest marks a Load, whose caller gets the errors. polling marks a poll.
	byRequest, polling bool
	trying             bool // marks a Try
}

// apply waits for its turn, and publishes what the work has done, even if that returns an error, unless ctx has ended.
func (r *Repository) apply(ctx context.Context, work func(*change) error) error {
	select {
	case r.turn <- struct{}{}:
		defer func() { <-r.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if r.life.Err() != nil {
		return errClosed
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(r.life, cancel)()
	c := &change{
		Repository: r, ctx: ctx, next: maps.Clone(*r.catalogue.Load()),
		offered: map[string]*folder{}, results: map[string]error{}, touched: map[string]bool{},
	}
	err := work(c)
	if ctx.Err() == nil {
		c.publish()
	} else {
		err = ctx.Err()
	}
	r.mu.Lock()
	clear(r.loading)
	r.mu.Unlock()
	releaseAll(c.held)
	r.sweepUploads()
	return err
}

// edit returns a record that may be changed.
func (c *change) edit(name string) *record {
	var e record
	if old := c.next[name]; old != nil {
		e = *old
	}
	c.next[name] = &e
	return &e
}

// offerWithMembers leaves an uploaded member as it is, and keeps a member's override unless its files have changed.
func (c *change) offerWithMembers(f *folder, found folders) {
	c.offered[f.name] = f
	for _, name := range f.needs() {
		if e := c.next[name]; c.offered[name] == nil && (e == nil || e.folder == nil || e.folder.upload == nil) {
			c.offerWithMembers(c.keepOverride(found.get(name)), found)
		}
	}
}

func (c *change) keepOverride(f *folder) *folder {
	if e := c.next[f.name]; e != nil && e.folder != nil && e.folder.overridden && e.folder.sameFiles(f) {
		return e.folder
	}
	return f
}

// visitAll loads what is offered, and makes every ensemble follow its members.
func (c *change) visitAll() {
	for _, name := range slices.Concat(sortedKeys(c.offered), sortedKeys(c.next)) {
		_ = c.visit(name) // kept in results
	}
}

// visit brings a model up to date, after its members. It returns why the model is not as it is wanted.
func (c *change) visit(name string) error {
	if slices.Contains(c.path, name) {
		return fmt.Errorf("an ensemble cannot contain itself: %s -> %s", strings.Join(c.path, " -> "), name)
	}
	if err, done := c.results[name]; done {
		return err
	}
	c.path = append(c.path, name)
	err := c.update(name)
	c.path, c.results[name] = c.path[:len(c.path)-1], err
	return err
}

func (c *change) update(name string) error {
	e, f := c.next[name], c.offered[name]
	due := f != nil
	if !due {
		if e == nil || e.wanted == nil {
			return c.next.unknown(name)
		}
		f, due = e.wanted, e.waiting
	}
	// An ensemble follows its members only if all of them are as wanted, so that it never runs half of an update.
	err := f.err
	for _, step := range f.steps() {
		member := step.GetModelName()
		if failure := c.visit(member); failure != nil && err == nil && !c.usable(member, step.GetModelVersion()) {
			err = f.stepError(member, failure)
		}
		due = due || c.touched[member]
	}
	if fallback := f.fallback(); fallback != "" {
		_ = c.visit(fallback) // the backend says so if it is not there
		due = due || c.touched[fallback] && e.err != nil
	}
	if !due {
		return e.err
	}
	if err == nil {
		err = c.load(f)
	}
	if err != nil {
		c.fail(f, err)
	}
	return err
}

// usable reports whether a step can do without the update that its member failed: it names a version that serves.
func (c *change) usable(member string, version int64) bool {
	return version > 0 && c.next[member].find(version) != nil && !slices.Contains(c.path, member)
}

// load serves all the versions that the folder's policy chooses, or changes nothing.
func (c *change) load(f *folder) error {
	c.mu.Lock()
	c.loading[f.name] = f.served
	c.mu.Unlock()
	if c.offered[f.name] != nil {
		for _, warning := range f.warnings {
			c.options.Log.Warn("setting has no effect", "model", f.name, "setting", warning)
		}
	}
	var models []*Model
	var err error
	for i := 0; i < len(f.served) && err == nil; i++ {
		var model *Model
		model, err = c.obtain(f, f.served[i], 0)
		models = append(models, model)
	}
	if c.polling && c.offered[f.name] != nil && !f.stillOnDisk() {
		return errUnsettled
	}
	if err != nil {
		return err
	}
	e := c.edit(f.name)
	e.serve(f, models)
	e.wanted, e.err, e.orphan, e.waiting = f, nil, false, false
	c.touched[f.name] = true
	return nil
}

func (c *change) fail(f *folder, err error) {
	if c.ctx.Err() != nil {
		return
	}
	if errors.Is(err, errUnsettled) {
		if c.offered[f.name] == nil {
			c.edit(f.name).waiting = true
		}
		return
	}
	serving := c.next[f.name].find(0) != nil
	c.options.Log.Error("model not loaded", "model", f.name, "old_copy_serves", serving, "err", err)
	if c.byRequest && (f.err != nil || f.upload != nil || f.overridden && serving) && c.offered[f.name] != nil {
		return // a request that was wrong in itself leaves no trace
	}
	e := c.edit(f.name)
	e.wanted, e.err, e.waiting = f, err, false
	e.orphan = e.orphan && c.offered[f.name] == nil
}

// drop unloads a model, and with it the ensembles that use it. Those come back when it does.
func (c *change) drop(name string) {
	e := c.edit(name)
	e.serve(nil, nil)
	e.wanted, e.err, e.orphan, e.waiting, e.asked = nil, nil, false, false, false
	c.orphanUsers(name)
}

func (c *change) orphanUsers(member string) {
	for name, e := range c.next {
		if e.folder != nil && slices.Contains(e.folder.members(), member) {
			e = c.edit(name)
			e.err, e.orphan = e.folder.stepError(member, errors.New("it was unloaded; load it again")), true
			e.serve(nil, nil)
			c.orphanUsers(name)
		}
	}
}
