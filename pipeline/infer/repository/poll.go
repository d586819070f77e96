package repository

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"
)

// settleTime is how long a folder must stay the same to count as copied.
const settleTime = time.Second

func (r *Repository) keepPolling() {
	var trouble string // what was last logged
	for pause(r.life, r.options.PollInterval) {
		err := r.poll(r.life)
		if err == nil {
			trouble = ""
		} else if err.Error() != trouble && r.life.Err() == nil {
			trouble = err.Error()
			r.options.Log.Error("model repository not read; its models keep serving", "err", err)
		}
	}
}

// pause reports false if ctx ends first.
func pause(ctx context.Context, length time.Duration) bool {
	timer := time.NewTimer(length)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-ctx.Done():
		return false
	}
}

// poll reads the folders, and if they have changed reads them again a moment later, to act on those that are at rest.
func (r *Repository) poll(ctx context.Context) error {
	if err := r.refresh(ctx); err != nil {
		return err
	}
	first, blind := r.scan(ctx, nil)
	if r.hasNews(first, blind) && pause(ctx, min(settleTime, r.options.PollInterval)) {
		second, blindNow := r.scan(ctx, nil)
		maps.Copy(blind, blindNow)
		if err := r.apply(ctx, func(c *change) error {
			c.polling = true
			c.removeMissing(first, second, blind)
			c.offerSettled(first, second)
			c.visitAll()
			return nil
		}); err != nil {
			return err
		}
	}
	var failures []error
	for _, dir := range sortedKeys(blind) {
		failures = append(failures, blind[dir])
	}
	return errors.Join(failures...)
}

func (r *Repository) hasNews(found folders, blind map[string]error) bool {
	c := *r.catalogue.Load()
	for name, e := range c {
		if e.waiting || e.wanted != nil && found[name] == nil && blind[e.wanted.root] == nil {
			return true
		}
	}
	return slices.ContainsFunc(slices.Collect(maps.Values(found)), c.isNews)
}

// isNews is false for a folder that failed and has not changed since.
func (c catalogue) isNews(f *folder) bool {
	if e := c[f.name]; e != nil && e.wanted != nil {
		return !e.wanted.sameFiles(f)
	}
	return !f.stray
}

// removeMissing unloads a model only if both scans miss it, as it may be removed just to be copied anew.
func (c *change) removeMissing(first, second folders, blind map[string]error) {
	for _, name := range sortedKeys(c.next) {
		switch e := c.next[name]; {
		case e.wanted == nil || second[name] != nil:
		case first[name] == nil && blind[e.wanted.root] == nil:
			c.drop(name)
			delete(c.next, name)
		default:
			c.results[name] = errUnsettled
		}
	}
}

func (c *change) offerSettled(first, second folders) {
	for name, f := range second {
		switch {
		case !c.next.isNews(f):
		case first[name] == nil || !first[name].sameFiles(f):
			c.results[name] = errUnsettled
		default:
			if errors.Is(f.err, errTwoRepositories) {
				c.drop(name)
			}
			c.offered[name] = f
		}
	}
}
