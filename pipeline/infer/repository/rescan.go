package repository

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
)

// Rescan loads the models and versions that were added or changed on disk, in any control mode, and unloads nothing
// that they do not replace. A needed model that cannot be served as its folder says stays as it is, with its members,
// and refused has the reason by its name. If it has no copy to stay with, that is an error, and nothing changes.
// Any other model that fails is logged, and one that Unload has ended stays so.
func (r *Repository) Rescan(ctx context.Context, needed []string) (refused map[string]error, err error) {
	ctx, discard := context.WithCancel(ctx)
	defer discard()
	var failure error
	err = r.apply(ctx, func(c *change) error {
		if refused, failure = c.rescan(needed); failure != nil {
			discard()
		}
		return nil
	})
	if failure != nil {
		return nil, failure
	}
	return refused, err
}

func (c *change) rescan(needed []string) (refused map[string]error, err error) {
	before := *c.catalogue.Load()
	found, blind := c.scan(c.ctx, nil)
	if len(blind) > 0 {
		return nil, fmt.Errorf("model repository: %w", errors.Join(slices.Collect(maps.Values(blind))...))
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
		for _, part := range before.parts(name) {
			if found[part] == nil && before[part].folder.upload == nil {
				c.offered[part] = found.get(part)
			}
		}
	}
	c.visitAll()
	refused = map[string]error{}
	for _, name := range needed {
		switch cause := c.visit(name); {
		case cause == nil:
		case before[name].find(0) == nil:
			err = errors.Join(err, fmt.Errorf("%s is not loaded: %w", name, cause))
		default:
			refused[name] = cause
		}
	}
	// Members that did load would be half of an update, and a second copy in memory.
	for name := range refused {
		for _, part := range before.parts(name) {
			c.next[part] = before[part]
		}
	}
	return refused, err
}

// parts names a model that is served, and its members at any depth.
func (c catalogue) parts(name string) []string {
	var parts []string
	for waiting := []string{name}; len(waiting) > 0; waiting = waiting[1:] {
		if e := c[waiting[0]]; e.find(0) != nil && !slices.Contains(parts, waiting[0]) {
			parts, waiting = append(parts, waiting[0]), append(waiting, e.folder.members()...)
		}
	}
	return parts
}

// Prune unloads the models whose folders have gone, in any control mode. Uploaded ones stay, and so do the needed
// ones and their members.
func (r *Repository) Prune(ctx context.Context, needed []string) error {
	return r.apply(ctx, func(c *change) error {
		c.polling = true
		found, blind := c.scan(c.ctx, nil)
		for name, e := range c.next {
			if e.wanted != nil && e.wanted.upload != nil {
				found[name] = e.wanted
			}
		}
		for _, name := range needed {
			for _, part := range c.next.parts(name) {
				found[part] = c.next[part].folder
			}
		}
		c.removeMissing(found, found, blind)
		return nil
	})
}
