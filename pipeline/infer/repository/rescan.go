package repository

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
)

// Rescan loads the models and versions that were added or changed on disk, in any control mode, and unloads nothing
// that they do not replace. If one of the needed models cannot be served as its folder says, nothing changes.
// Any other that fails is logged, and one that Unload has ended stays so.
func (r *Repository) Rescan(ctx context.Context, needed []string) error {
	ctx, discard := context.WithCancel(ctx)
	defer discard()
	var refusal error
	err := r.apply(ctx, func(c *change) error {
		if refusal = c.rescan(needed); refusal != nil {
			discard()
		}
		return nil
	})
	if refusal != nil {
		return refusal
	}
	return err
}

func (c *change) rescan(needed []string) error {
	found, blind := c.scan(c.ctx, nil)
	if len(blind) > 0 {
		return fmt.Errorf("model repository: %w", errors.Join(slices.Collect(maps.Values(blind))...))
	}
	c.polling = true
	for name, f := range found {
		e := c.next[name]
		if e == nil && !f.stray || e != nil && e.wanted != nil && e.wanted.upload == nil && c.next.isNews(f) {
			c.offered[name] = f
		}
	}
	for _, name := range needed {
		if e := c.next[name]; e == nil || e.wanted == nil || e.err != nil {
			c.offerWithMembers(found.get(name), found)
		}
	}
	c.visitAll()
	var failures []error
	for _, name := range needed {
		if err := c.visit(name); err != nil {
			failures = append(failures, fmt.Errorf("%s is not loaded: %w", name, err))
		}
	}
	return errors.Join(failures...)
}

// Prune unloads the models whose folders have gone, in any control mode. Uploaded ones stay.
func (r *Repository) Prune(ctx context.Context) error {
	return r.apply(ctx, func(c *change) error {
		c.polling = true
		found, blind := c.scan(c.ctx, nil)
		for name, e := range c.next {
			if e.wanted != nil && e.wanted.upload != nil {
				found[name] = e.wanted
			}
		}
		c.removeMissing(found, found, blind)
		return nil
	})
}
