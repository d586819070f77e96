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

// poller follows the folders.
type poller struct {
	*Repository
	missing map[string]bool // the models that the poll before did not find
	trouble string          // what was last logged
}

func (r *Repository) keepPolling() {
	p := poller{Repository: r}
	for pause(r.life, r.options.PollInterval) {
		err := p.poll(r.life)
		if err == nil {
			p.trouble = ""
		} else if err.Error() != p.trouble && r.life.Err() == nil {
			p.trouble = err.Error()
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
func (p *poller) poll(ctx context.Context) error {
	if err := p.refresh(ctx); err != nil {
		return err
	}
	first, blind := p.scan(ctx, nil)
	missingBefore := p.missing
	p.missing = map[string]bool{}
	if p.hasNews(first, blind) && pause(ctx, min(settleTime, p.options.PollInterval)) {
		second, blindNow := p.scan(ctx, nil)
		maps.Copy(blind, blindNow)
		if err := p.apply(ctx, func(c *change) error {
			c.polling = true
			p.removeMissing(c, first, second, blind, missingBefore)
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

func (p *poller) hasNews(found folders, blind map[string]error) bool {
	c := *p.catalogue.Load()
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

// removeMissing unloads a model only at the second poll that misses it, as it may be removed just to be copied anew.
func (p *poller) removeMissing(c *change, first, second folders, blind map[string]error, missingBefore map[string]bool) {
	for _, name := range sortedKeys(c.next) {
		e := c.next[name]
		if e.wanted == nil || second[name] != nil {
			continue
		}
		p.missing[name] = first[name] == nil && blind[e.wanted.root] == nil
		if p.missing[name] && missingBefore[name] {
			c.drop(name)
			delete(c.next, name)
		} else {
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
