package infer

import (
	"context"
	"slices"
	"time"
)

// fusedSteps is three steps that run as one request in the queue of the middle one.
type fusedSteps struct {
	before, middle, after *node
	fusion                Fusion
	first, queue, last    *Batcher // the models of those three
}

// findFusions returns the triples that have the right form and that their Fuser accepts.
// Whether anything else needs the tensors inside one depends on the request, so plans decide that.
func findFusions(g *graph) []*fusedSteps {
	var found []*fusedSteps
	for _, middle := range g.nodes {
		if len(middle.inputs) == 0 {
			continue
		}
		before := g.values[middle.inputs[0].value].producer
		if before == nil || g.madeBy(before, middle.inputs) != len(middle.inputs) {
			continue
		}
		for _, after := range g.nodes {
			fromMiddle := g.madeBy(middle, after.inputs)
			if fromMiddle == 0 || fromMiddle+g.madeBy(before, after.inputs) != len(after.inputs) {
				continue
			}
			if f := offerFusion(before, middle, after); f != nil {
				found = append(found, f)
			}
		}
	}
	return found
}

func offerFusion(before, middle, after *node) *fusedSteps {
	f := &fusedSteps{before: before, middle: middle, after: after}
	f.first, _ = uncached(before.model).(*Batcher)
	f.queue, _ = uncached(middle.model).(*Batcher)
	f.last, _ = uncached(after.model).(*Batcher)
	// A fused request is one batch item, so the first step must not accept several.
	if f.first == nil || f.queue == nil || f.last == nil || f.first.MaxBatchSize() > 1 {
		return nil
	}
	fuser, ok := f.queue.executor.(Fuser)
	if !ok {
		return nil
	}
	if f.fusion = fuser.Fuse(f.first.executor, f.last.executor); f.fusion == nil {
		return nil
	}
	return f
}

// fits reports whether all three steps are among the calls, and nothing else needs the tensors between them.
func (f *fusedSteps) fits(g *graph, calls []call, outputs []port) bool {
	readsInside := func(ports []port) bool { return g.madeBy(f.before, ports)+g.madeBy(f.middle, ports) > 0 }
	members := 0
	for _, c := range calls {
		if c.step == f.before || c.step == f.middle || c.step == f.after {
			members++
		} else if readsInside(c.inputs) {
			return false
		}
	}
	return members == 3 && !readsInside(outputs)
}

// replace drops the calls of the first two steps, and turns that of the third into a call of the fusion.
func (f *fusedSteps) replace(calls []call) []call {
	last := &calls[slices.IndexFunc(calls, func(c call) bool { return c.step == f.after })]
	first := calls[slices.IndexFunc(calls, func(c call) bool { return c.step == f.before })]
	last.step, last.model, last.inputs = nil, f.middle.limit(f), first.inputs
	return slices.DeleteFunc(calls, func(c call) bool { return c.step == f.before || c.step == f.middle })
}

// Infer takes the first step's inputs, and returns all of the last step's outputs.
func (f *fusedSteps) Infer(ctx context.Context, request *Request) (Tensors, error) {
	if _, err := f.first.signature.checkInputs(request.Inputs); err != nil {
		return nil, f.queue.refuse(err)
	}
	j := f.queue.hold(request, 1, &f.last.signature)
	if err := f.prepare(ctx, j); err != nil {
		f.queue.recycle(j)
		return nil, f.queue.refuse(err)
	}
	outputs, err := f.queue.submit(ctx, j)
	// perf_analyzer gives up on an ensemble with a step whose count stands still. Cameras are spared the two locks.
	if err == nil && !request.Live {
		f.first.countFused()
		f.last.countFused()
	}
	return outputs, err
}

// countFused counts a request whose work was done, and timed, in another model's batch.
func (b *Batcher) countFused() {
	now := time.Now()
	b.mu.Lock()
	defer b.mu.Unlock()
	b.stats.countSuccess(1, 0, 0)
	b.stats.countBatch(1, 0)
	b.stats.Last = now
}

// prepare shows the Fusion the job's own copy of the request, which outlives a cancelled caller.
func (f *fusedSteps) prepare(ctx context.Context, j *job) (err error) {
	defer f.queue.catchPanic(&err)
	if j.request.Fused, err = f.fusion.Prepare(ctx, &j.request); err != nil {
		return err
	}
	j.key = j.request.Fused.BatchKey()
	return nil
}
