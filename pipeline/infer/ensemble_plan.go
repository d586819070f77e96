package infer

import (
	"slices"
	"sync"
)

// maxPlans bounds the cache, as clients choose the sets of outputs. Further plans are made afresh for each request.
const maxPlans = 64

// planKey is all that a plan depends on. An empty wanted set means every output.
type planKey struct{ given, wanted valueSet }

// plan is the work for one kind of request.
type plan struct {
	calls   []call // each after those that feed it
	outputs []port
	reads   []int // by value: how many ports read it
	// chain means that each call needs the one before it, so nothing is gained by goroutines.
	chain bool
	// stages has the same calls, for a decoupled ensemble.
	stages []stage
}

// call is a request to a step, or to a fusion of three.
type call struct {
	step            *node // nil for a fusion
	model           Model
	inputs, outputs []port   // only the outputs that are needed
	outputNames     []string // the model's names for those
}

type planCache struct {
	mu    sync.RWMutex
	plans map[planKey]*plan
}

func (c *planCache) get(key planKey) *plan {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.plans[key]
}

func (c *planCache) put(key planKey, p *plan) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.plans == nil {
		c.plans = map[planKey]*plan{}
	}
	if len(c.plans) < maxPlans {
		c.plans[key] = p
	}
}

func (e *Ensemble) newPlan(key planKey) (*plan, error) {
	p := &plan{reads: make([]int, len(e.graph.values)), chain: true}
	for _, output := range e.graph.outputs {
		if key.wanted == (valueSet{}) || key.wanted.has(output.value) {
			p.outputs = append(p.outputs, output)
			p.reads[output.value]++
		}
	}
	var err error
	if p.calls, err = e.neededCalls(key.given, p.outputs); err != nil {
		return nil, err
	}
	for _, f := range e.fusions {
		if f.fits(e.graph, p.calls, p.outputs) {
			p.calls = f.replace(p.calls)
		}
	}
	for i, c := range p.calls {
		for _, input := range c.inputs {
			p.reads[input.value]++
		}
		p.chain = p.chain && (i == 0 || c.reads(p.calls[i-1].outputs))
	}
	if e.description.Decoupled {
		p.stages = stagesOf(p.calls, len(e.graph.values))
	}
	return p, nil
}

// neededCalls walks back from the outputs as far as the given values.
func (e *Ensemble) neededCalls(given valueSet, outputs []port) ([]call, error) {
	var needed valueSet
	need := func(ports []port) {
		for _, p := range ports {
			if !given.has(p.value) {
				needed.add(p.value)
			}
		}
	}
	need(outputs)
	var calls []call
	for _, n := range slices.Backward(e.graph.nodes) {
		c := call{step: n, model: n.limit(n.model)}
		c.inputs = slices.DeleteFunc(slices.Clone(n.inputs), func(p port) bool { return p.optional && !given.has(p.value) })
		for _, output := range n.outputs {
			if needed.has(output.value) {
				c.outputs, c.outputNames = append(c.outputs, output), append(c.outputNames, output.name)
			}
		}
		if len(c.outputs) == 0 {
			continue
		}
		// Running the step for the rest would mix tensors that do not belong together.
		if at := slices.IndexFunc(n.outputs, func(p port) bool { return given.has(p.value) }); at >= 0 {
			return nil, Errorf(ErrInvalid, "ensemble '%s' was given '%s' without '%s'; give both of these outputs of step '%s', or neither",
				e.signature.name, e.graph.values[n.outputs[at].value].info.Name, e.graph.values[c.outputs[0].value].info.Name, n.name)
		}
		need(c.inputs)
		calls = append(calls, c)
	}
	// Only a request that starts part of the way in may leave out a required input that no step needs.
	fromStart := !slices.ContainsFunc(e.graph.nodes, func(n *node) bool {
		return slices.ContainsFunc(n.outputs, func(p port) bool { return given.has(p.value) })
	})
	for id, v := range e.graph.values {
		if v.producer == nil && !given.has(id) && (needed.has(id) || fromStart && !v.info.Optional) {
			return nil, e.signature.missingInput(v.info.Name)
		}
	}
	slices.Reverse(calls)
	return calls, nil
}

func (c *call) reads(outputs []port) bool {
	return slices.ContainsFunc(c.inputs, func(input port) bool {
		return slices.ContainsFunc(outputs, func(output port) bool { return output.value == input.value })
	})
}
