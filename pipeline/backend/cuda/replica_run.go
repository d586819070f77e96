package cuda

import (
	"cmp"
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
func (r *replica) run(all layers.Shape, queue queueFunc, collect func(l *lane, first, count int)) error {
	l := <-r.idle
	defer func() { r.idle <- l }()
	for first := 0; first < all.Batch; {
		rest := all
		rest.Batch -= first
		count, batch, err := r.pass(l, rest, first, queue)
		switch {
		case errors.Is(err, errNoProgram):
			rest.Batch = 1
			if err := r.shelf.await(r.shelf.ctx, order{Shape: rest}); err != nil {
				return explain(r.device, err)
			}
		case err != nil && batch > 1 && r.device.Lost() == nil: // cuDNN does not always say when memory is the cause
			r.log.Warn("using smaller batches", "model", r.name, "batch", batch, "err", err)
			rest.Batch = batch
			r.shelf.narrow(rest)
		case err != nil:
			return explain(r.device, err)
		default:
			if collect != nil {
				collect(l, first, count)
			}
			first += count
		}
	}
	return nil
}

func (r *replica) pass(l *lane, want layers.Shape, first int, queue queueFunc) (count, batch int, err error) {
	r.quiet.RLock()
	defer r.quiet.RUnlock()
	p := r.shelf.choose(want)
	if p == nil {
		return 0, 0, errNoProgram
	}
	err = r.device.Do(func() error {
		b, err := r.bind(p, l)
		if err == nil {
			count, err = queue(l, b, first)
		}
		return cmp.Or(l.stream.Wait(), err) // after a failure too, as queued copies still read the callers' memory
	})
	return count, p.Batch, err
}

// explain gives a failure its kind.
func explain(device *gpu.Device, err error) error {
	if lost := device.Lost(); lost != nil {
		return infer.Errorf(infer.ErrDeviceLost, "%s has failed: %w", device.Name, lost)
	}
	if errors.Is(err, gpu.ErrOutOfMemory) {
		return infer.Errorf(infer.ErrUnavailable, "%w, even for one picture; stop other users of the GPU, or use a smaller model or size", err)
	}
	return err
}
