package infer

import (
	"context"
	"fmt"
	"slices"
)

// stage is the part of a plan that runs once for each response of the stage before it.
type stage struct {
	calls     []call
	decoupled *call // runs after those; nil in the last stage
}

// checkDecoupled reports whether a step is decoupled. Each such step must follow from the one before,
// as nothing says which responses of two unrelated ones belong together.
func (g *graph) checkDecoupled() (found bool, err error) {
	var latest *node
	var following valueSet // the values that come from it
	for _, n := range g.nodes {
		follows := slices.ContainsFunc(n.inputs, func(p port) bool { return following.has(p.value) })
		if n.model.Description().Decoupled {
			if latest != nil && !follows {
				return false, fmt.Errorf("step '%s' is decoupled, as is '%s', and neither reads the other's responses; give each an ensemble of its own",
					n.name, latest.name)
			}
			latest, following, follows = n, valueSet{}, true
		}
		for _, output := range n.outputs {
			if follows {
				following.add(output.value)
			}
		}
	}
	return latest != nil, nil
}

// stagesOf puts each call in the earliest stage that has its inputs.
func stagesOf(calls []call, values int) []stage {
	stages, stageOf := make([]stage, 1), make([]int, values)
	for _, c := range calls {
		at := 0
		for _, input := range c.inputs {
			at = max(at, stageOf[input.value])
		}
		if c.step != nil && c.step.model.Description().Decoupled {
			stages[len(stages)-1].decoupled = &c
			stages, at = append(stages, stage{}), len(stages)
		} else {
			stages[at].calls = append(stages[at].calls, c)
		}
		for _, output := range c.outputs {
			stageOf[output.value] = at
		}
	}
	return stages
}

// keepsOrder reports whether the call must get the requests of a sequence in their order.
func keepsOrder(c call) bool { return c.step != nil && keepsSequences(c.step.model) }

// stream is execute for an ensemble with decoupled steps. It returns the final response, if there is one.
func (r *run) stream(ctx context.Context, p *plan, request *Request) (Tensors, error) {
	defer r.reset()
	for name, t := range request.Inputs {
		r.slots[r.graph.ids[name]].tensor = t
	}
	return r.runStages(ctx, p, p.stages, request)
}

// runStages counts no reads, so a value lasts for all the responses that follow from it.
// A step is left out for a response that lacks one of its inputs.
func (r *run) runStages(ctx context.Context, p *plan, stages []stage, outer *Request) (Tensors, error) {
	if err := r.callAtOnce(ctx, stages[0].calls, outer); err != nil {
		return nil, err
	}
	c := stages[0].decoupled
	if c == nil {
		return r.gather(p)
	}
	if r.lacksInput(c) {
		return nil, nil
	}
	follow := func(response Tensors) (Tensors, error) {
		branch := newRun(r.graph)
		defer branch.reset()
		for id, s := range r.slots {
			branch.slots[id].tensor = s.tensor
		}
		branch.store(c, response)
		return branch.runStages(ctx, p, stages[1:], outer)
	}
	request := stepRequest(outer, Tensors{})
	if len(stages) == 2 && len(p.stages) == 2 && !slices.ContainsFunc(stages[1].calls, keepsOrder) {
		request.Executed = outer.Executed
	}
	request.Emit = func(response Tensors) error {
		outputs, err := follow(response)
		if len(outputs) == 0 {
			return err
		}
		return outer.Emit(outputs)
	}
	if err := r.lend(c, &request); err != nil {
		return nil, err
	}
	final, err := c.model.Infer(ctx, &request)
	if r.takeBack(c, &request); final == nil {
		return nil, err
	}
	if final, err = follow(final); len(final) == 0 {
		return nil, err
	}
	return final, nil
}
