package infer

import (
	"context"
	"fmt"
	"slices"

	"gantry/pipeline/tensor"
)

// run holds the tensors of one request on its way through an ensemble. Only the caller's goroutine touches it.
type run struct {
	graph   *graph
	slots   []slot  // by value
	request Request // used again for each call of a chain
}

type slot struct {
	tensor *tensor.Tensor
	owned  bool // false for the caller's
	reads  int  // still to come
}

func newRun(g *graph) *run {
	return &run{graph: g, slots: make([]slot, len(g.values)), request: Request{Inputs: Tensors{}}}
}

// execute leaves the run empty, and ready for the next request.
func (r *run) execute(ctx context.Context, p *plan, request *Request) (Tensors, error) {
	defer r.reset()
	for id, reads := range p.reads {
		r.slots[id].reads = reads
	}
	for name, t := range request.Inputs {
		r.slots[r.graph.ids[name]].tensor = t
	}
	var err error
	if p.chain {
		err = r.callInTurn(ctx, p.calls, request)
	} else {
		err = r.callAtOnce(ctx, p.calls, request)
	}
	if err != nil {
		return nil, err
	}
	for _, output := range p.outputs {
		if v := &r.graph.values[output.value]; v.producer != nil && r.slots[output.value].tensor == nil {
			return nil, fmt.Errorf("step '%s' gave no '%s', or a step before it left out one of its inputs", v.producer.name, v.info.Name)
		}
	}
	return r.gather(p)
}

// gather returns those of the plan's outputs that the run has.
func (r *run) gather(p *plan) (Tensors, error) {
	outputs := make(Tensors, len(p.outputs))
	for _, output := range p.outputs {
		s := &r.slots[output.value]
		if s.tensor == nil {
			continue
		}
		if s.owned && output.axis == keepAxes {
			outputs[output.name], *s = s.tensor, slot{}
			continue
		}
		t, err := r.share(output)
		if err != nil {
			outputs.Release()
			return nil, err
		}
		outputs[output.name] = t
	}
	return outputs, nil
}

// stepRequest has all that an ensemble's request hands on to its steps.
func stepRequest(outer *Request, inputs Tensors) Request {
	return Request{
		Inputs: inputs, Parameters: outer.Parameters,
		ID: outer.ID, Priority: outer.Priority, Timeout: outer.Timeout, Sequence: outer.Sequence, Live: outer.Live,
	}
}

func (r *run) callInTurn(ctx context.Context, calls []call, outer *Request) error {
	r.request = stepRequest(outer, r.request.Inputs)
	for i := range calls {
		c := &calls[i]
		if err := r.lend(c, &r.request); err != nil {
			return err
		}
		outputs, err := c.model.Infer(ctx, &r.request)
		r.takeBack(c, &r.request)
		if err != nil {
			return err
		}
		r.store(c, outputs)
	}
	return nil
}

// callAtOnce starts each call as soon as its inputs exist. The first failure cancels the others,
// unless that would end the request's sequence in them.
func (r *run) callAtOnce(ctx context.Context, calls []call, outer *Request) error {
	type outcome struct {
		call    *call
		request *Request
		Result
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	outcomes := make(chan outcome, len(calls))
	started := make([]bool, len(calls))
	var failure error
	for active := 0; ; active-- {
		for i := 0; i < len(calls) && failure == nil; i++ {
			c := &calls[i]
			if started[i] || r.lacksInput(c) {
				continue
			}
			request := new(stepRequest(outer, Tensors{}))
			if failure = r.lend(c, request); failure == nil {
				started[i] = true
				active++
				go func() {
					outputs, err := c.model.Infer(ctx, request)
					outcomes <- outcome{c, request, Result{Outputs: outputs, Err: err}}
				}()
			}
		}
		if active == 0 {
			return failure
		}
		if failure != nil && outer.Sequence.id().none() {
			cancel()
		}
		done := <-outcomes
		r.takeBack(done.call, done.request)
		if done.Err == nil {
			r.store(done.call, done.Outputs)
		} else if failure == nil {
			failure = done.Err
		}
	}
}

func (r *run) lacksInput(c *call) bool {
	return slices.ContainsFunc(c.inputs, func(p port) bool { return r.slots[p.value].tensor == nil })
}

// lend fills a request with the call's inputs, until takeBack.
func (r *run) lend(c *call, request *Request) error {
	request.Outputs = c.outputNames
	for _, input := range c.inputs {
		t := r.slots[input.value].tensor
		if t == nil { // the step that gives it may leave outputs out
			continue
		}
		if input.axis != keepAxes {
			var err error
			if t, err = r.share(input); err != nil {
				r.takeBack(c, request)
				return err
			}
		}
		request.Inputs[input.name] = t
	}
	return nil
}

// takeBack empties the request, and releases the values that nothing more will read.
func (r *run) takeBack(c *call, request *Request) {
	for _, input := range c.inputs {
		t := request.Inputs[input.name]
		if t == nil {
			continue
		}
		if input.axis != keepAxes {
			t.Release()
		}
		s := &r.slots[input.value]
		if s.reads--; s.reads == 0 {
			s.release()
		}
	}
	clear(request.Inputs)
}

// store keeps the outputs that the plan needs, and releases the rest.
func (r *run) store(c *call, outputs Tensors) {
	for _, output := range c.outputs {
		s := &r.slots[output.value]
		s.tensor, s.owned = outputs[output.name], outputs[output.name] != nil
		delete(outputs, output.name)
	}
	outputs.Release()
}

// share returns a new holder of the port's value, in the shape that its reader needs.
func (r *run) share(p port) (*tensor.Tensor, error) {
	t := r.slots[p.value].tensor
	switch {
	case p.axis == keepAxes, len(t.Shape) == p.rank: // a Loose step may give what its reader needs, and not what it declares
		return t.Share(), nil
	case p.axis == addBatchAxis:
		return t.Reshape(append([]int64{1}, t.Shape...)...)
	case len(t.Shape) == 0:
		return t.Share(), nil
	case t.Shape[0] != 1:
		return nil, Errorf(ErrInvalid, "tensor '%s' holds a batch of %d, but its reader has no batch axis; send a batch of 1",
			r.graph.values[p.value].info.Name, t.Shape[0])
	}
	return t.Reshape(t.Shape[1:]...)
}

func (r *run) reset() {
	for id := range r.slots {
		r.slots[id].release()
	}
	r.request = Request{Inputs: r.request.Inputs}
}

func (s *slot) release() {
	if s.owned {
		s.tensor.Release()
	}
	*s = slot{}
}
