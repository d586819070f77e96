package cuda

import (
	"errors"

	"gantry/pipeline/infer"
	"gantry/pipeline/internal/layers"
	gpu "gantry/pipeline/internal/native/cuda"
)

var errNoProgram = errors.New("no program is ready")

// queueFunc queues one pass on the lane, for pictures from first on and at most the binding's Batch of them.
// It returns how many it took.
type queueFunc func(l *lane, b *binding, first int) (int, error)

// run takes all.Batch pictures through the network in as many passes as it needs, and waits once for each.
// After a pass it calls collect, unless that is nil, with the pictures that the pass took.
func (e *executor) run(all layers.Shape, queue queueFunc, collect func(l *lane, first, count int)) error {
	l := <-e.idle
	defer func() { e.idle <- l }()
	for first := 0; first < all.Batch; {
		rest := all
		rest.Batch -= first
		count, batch, err := e.pass(l, rest, first, queue)
		switch {
		case errors.Is(err, errNoProgram):
			rest.Batch = 1
			if err := e.shelf.await(e.shelf.ctx, order{Shape: rest}); err != nil {
				return err
			}
		case errors.Is(err, gpu.ErrOutOfMemory) && batch > 1:
			e.log.Warn("using smaller batches", "model", e.name, "batch", batch, "err", err)
			e.shelf.narrow(batch)
		case errors.Is(err, gpu.ErrOutOfMemory):
			return infer.Errorf(infer.ErrUnavailable, "%w for one input of %dx%d; stop other users of the GPU, or use a smaller model or size",
				err, all.Width, all.Height)
		case err != nil:
			return err
		default:
			if collect != nil {
				collect(l, first, count)
			}
			first += count
		}
	}
	return nil
}

func (e *executor) pass(l *lane, want layers.Shape, first int, queue queueFunc) (count, batch int, err error) {
	e.quiet.RLock()
	defer e.quiet.RUnlock()
	p := e.shelf.choose(want)
	if p == nil {
		return 0, 0, errNoProgram
	}
	lost := true
	err = e.device.Do(func() error {
		b, err := e.bind(p, l)
		if err == nil {
			count, err = queue(l, b, first)
		}
		// Wait after a failure too, as queued copies still read the callers' memory.
		// An error that reaches the wait has poisoned the context.
		if failure := l.stream.Wait(); failure != nil {
			return failure
		}
		lost = false
		return err
	})
	if lost {
		err = infer.Errorf(infer.ErrDeviceLost, "%s has failed: %w", e.device.Name, err)
	}
	return count, p.Batch, err
}
