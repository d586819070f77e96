package pipeline

import (
	"runtime"
	"slices"
	"sync"
	"time"
	"weak"

	"gantry/pipeline/infer"
)

// processor joins the turns of models that slow each other down, so that priority holds between them.
type processor struct {
	mu     sync.Mutex
	models []*turns // only those in use, so that a model which is given up is not kept
}

// processors maps a weak pointer to each engine's cores to their *processor, for as long as the engine lives.
var processors sync.Map

// processorOf gives a model that shares no cores a processor of its own.
func processorOf(cores *infer.Cores) *processor {
	if cores == nil {
		return new(processor)
	}
	key := weak.Make(cores)
	p, known := processors.LoadOrStore(key, new(processor))
	if !known {
		runtime.AddCleanup(cores, func(key weak.Pointer[infer.Cores]) { processors.Delete(key) }, key)
	}
	return p.(*processor)
}

func (p *processor) enter(t *turns) {
	if !slices.Contains(p.models, t) {
		p.models = append(p.models, t)
	}
}

// above reports whether something holds of any higher priority at another model.
func (p *processor) above(own *turns, rank int, holds func(*level) bool) bool {
	for _, other := range p.models {
		for higher := rank + 1; other != own && higher < priorities; higher++ {
			if holds(&other.levels[higher]) {
				return true
			}
		}
	}
	return false
}

// grant starts every turn that may start.
func (p *processor) grant(now time.Time) {
	p.models = slices.DeleteFunc(p.models, func(t *turns) bool {
		return !slices.ContainsFunc(t.levels[:], func(l level) bool { return l.busy() || l.behind(now) })
	})
	for _, t := range p.models {
		t.grant(now)
	}
}

func (p *processor) wake() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.grant(time.Now())
}
