package repository

import "slices"

// publish swaps the catalogue, and retires what can no longer be found.
func (c *change) publish() {
	before, after := c.catalogue.Load().models(), c.next.models()
	for _, e := range c.next {
		for _, model := range e.models {
			model.retain()
			model.trial.Store(false)
			model.policy.Store(e.folder.config.GetVersionPolicy())
		}
	}
	for _, model := range before {
		if !slices.Contains(after, model) && c.next[model.name].find(0) != nil {
			c.linger(model)
		}
	}
	c.mu.Lock()
	for _, model := range c.shelve {
		c.shelf = append(without(c.shelf, model), model)
	}
	shelved := slices.Clone(c.shelf)
	c.shelf = slices.DeleteFunc(c.shelf, func(m *Model) bool {
		// Those who hold an ensemble as the latest must learn that it no longer is. To pin it anew loads nothing.
		return c.outdated(m) || len(m.steps) > 0 && slices.Contains(before, m) && !slices.Contains(after, m)
	})
	found := slices.Concat(after, c.shelf)
	c.catalogue.Store(&c.next)
	c.mu.Unlock()
	for _, model := range slices.Concat(before, shelved) {
		if !slices.Contains(found, model) {
			model.retired.Store(true)
		}
	}
	releaseAll(before)
	c.report("model loaded", after, before)
	c.report("model unloaded", before, after)
}

// outdated reports whether a copy that was asked for by version must make way for another.
// One whose folder is gone has no successor, and a pinned one outlasts an unload.
func (c *change) outdated(m *Model) bool {
	e := c.next[m.name]
	if e == nil || e.folder == nil {
		return !m.pinned.Load()
	}
	return e.folder.has(m.version) && !e.folder.sameVersion(m.folder, m.version) || slices.ContainsFunc(m.steps, c.outdated)
}

// report logs the models that are not among the others. The first loads are no news.
func (c *change) report(message string, models, others []*Model) {
	log := c.options.Log.Debug
	if c.byRequest || c.polling {
		log = c.options.Log.Info
	}
	for _, model := range models {
		if !slices.Contains(others, model) {
			log(message, "model", model.name, "version", model.version)
		}
	}
}
