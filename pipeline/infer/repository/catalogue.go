package repository

import (
	"maps"
	"slices"
	"strings"
	"sync/atomic"

	"gantry/pipeline/infer"
)

// maxDeparted is how many unloaded versions of a model the index remembers.
const maxDeparted = 32

// catalogue has a record for each model that was ever wanted. Once published, neither it nor its records change.
type catalogue map[string]*record

type record struct {
	models []*Model // what is served, ascending; the catalogue holds each
	folder *folder  // what they were loaded from; nil if there are none
	wanted *folder  // what was last tried; nil once unloaded
	err    error    // why wanted is not served
	// orphan marks an ensemble that lost a member by an unload. That was deliberate, so the server stays ready.
	orphan bool
	// waiting marks an ensemble that the next poll must look at again, as a member's files were still changing.
	waiting bool
	// asked is false for a model that was loaded only as a member.
	asked    bool
	departed []departure
}

// departure is a version that was unloaded.
type departure struct {
	version int64
	closed  *atomic.Bool
}

// find returns the served version, or nil. Version 0 is the latest.
func (e *record) find(version int64) *Model {
	if e == nil {
		return nil
	}
	for _, model := range slices.Backward(e.models) {
		if version == 0 || model.version == version {
			return model
		}
	}
	return nil
}

// serve replaces the served versions.
func (e *record) serve(f *folder, models []*Model) {
	before := e.models
	e.folder, e.models, e.departed = f, models, slices.Clone(e.departed)
	for _, model := range before {
		e.departed = append(e.departed, departure{model.version, model.closed})
	}
	e.departed = slices.DeleteFunc(e.departed, func(d departure) bool { return e.find(d.version) != nil })
	e.departed = e.departed[max(0, len(e.departed)-maxDeparted):]
}

// failed reports whether the version was wanted and did not load.
func (e *record) failed(version int64) bool {
	return e.err != nil && (slices.Contains(e.wanted.served, version) || e.wanted.err != nil && len(e.models) == 0)
}

// whyNot has Triton's kinds: unavailable for a named version that is known, and otherwise not found.
func (c catalogue) whyNot(name string, version int64) error {
	e := c[name]
	switch {
	case e == nil:
		return c.unknown(name)
	case version == 0 && e.err != nil:
		return infer.Errorf(infer.ErrNotFound, "Request for unknown model: '%s' is not ready: %s", name, e.err.Error())
	case e.failed(version):
		return infer.Errorf(infer.ErrUnavailable, "model '%s' version %d is not ready: %s", name, version, e.err.Error())
	case slices.ContainsFunc(e.departed, func(d departure) bool { return d.version == version }):
		return infer.Errorf(infer.ErrUnavailable, "Request for unknown model: '%s' version %d is not at ready state; it was unloaded", name, version)
	case len(e.models) == 0:
		return infer.Errorf(infer.ErrNotFound, "Request for unknown model: '%s' has no available versions; load it first", name)
	}
	return infer.Errorf(infer.ErrNotFound,
		"Request for unknown model: '%s' version %d is not loaded; the latest is %d", name, version, e.find(0).version)
}

func (c catalogue) unknown(name string) error {
	const shown = 20
	names := slices.DeleteFunc(sortedKeys(c), func(name string) bool { return len(c[name].models) == 0 })
	if len(names) > shown {
		names = append(names[:shown], "...")
	} else if len(names) == 0 {
		names = []string{"no models"}
	}
	return infer.Errorf(infer.ErrNotFound, "Request for unknown model: '%s' is not found; the repository has %s loaded",
		name, strings.Join(names, ", "))
}

func (c catalogue) models() []*Model {
	var models []*Model
	for e := range maps.Values(c) {
		models = append(models, e.models...)
	}
	return models
}
