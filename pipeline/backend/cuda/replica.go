package cuda

import (
	"context"
	"errors"
	"fmt"
	"math/bits"
	"path/filepath"
	"time"

	"gantry/pipeline/infer"
	"gantry/pipeline/internal/layers"
	gpu "gantry/pipeline/internal/native/cuda"
)

const (
	maxBatch = 32
	// A card without FP16 is full at a small batch, and has little memory.
	maxFP32Batch = 8
	// The size planned at load, if the graph leaves it free: what a 16:9 camera gives.
	usualHeight, usualWidth = 384, 640
)

// replica is one model on one card.
type replica struct {
	*card
	name    string
	model   *model
	weights region
	shelf   *shelf
	batch   int // the largest
	idle    chan *lane
	busy    int // lanes, as the executor counts them
}

// lane is a stream and the memory for one batch at a time.
type lane struct {
	index  int
	stream *gpu.Stream
	// arena holds the feature maps of whichever program is running, and staging all that goes in and comes out.
	arena, staging region
	slots, found   []byte // pinned
}

func newReplica(ctx context.Context, b *card, spec infer.Spec, lanes int) (*replica, error) {
	m, err := readModel(filepath.Join(spec.Dir, spec.File), b.format)
	if err != nil {
		return nil, err
	}
	r := &replica{card: b, name: spec.Name, model: m, weights: region{device: b.device}, idle: make(chan *lane, lanes)}
	r.batch = 1 << bits.Len(uint(min(max(spec.MaxBatchSize, 1), maxBatch)-1))
	if !b.half() {
		r.batch = min(r.batch, maxFP32Batch)
	}
	r.shelf = newShelf(r.batch, r.build, r.discard)
	err = b.device.Do(r.allocate)
	if err == nil {
		err = r.warmUp(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, r.close())
	}
	return r, nil
}

func (r *replica) allocate() (err error) {
	var l *lane
	for i := range cap(r.idle) {
		l = &lane{index: i, arena: region{device: r.device}, staging: region{device: r.device}}
		if l.stream, err = r.device.NewStream(gpu.Ordinary); err != nil {
			return err
		}
		r.idle <- l
		if l.slots, err = r.device.AllocatePinned(r.batch * sizeOf[slot]()); err != nil {
			return err
		}
		if l.found, err = r.device.AllocatePinned(r.batch * sizeOf[found]()); err != nil {
			return err
		}
	}
	var weights gpu.Address
	packed := r.model.packed
	if r.model.packed = nil; len(packed) == 0 {
		return nil
	}
	if err := r.weights.divide(part{&weights, len(packed)}); err != nil {
		return err
	}
	return errors.Join(l.stream.Upload(weights, packed), l.stream.Wait())
}

// warmUp runs the network once, so that a card that cannot is known at load.
func (r *replica) warmUp(ctx context.Context) error {
	shape := layers.Shape{Batch: 1, Height: usualHeight, Width: usualWidth}
	if height := r.model.input.Shape[2]; height > 0 {
		shape.Height = int(height)
	}
	if width := r.model.input.Shape[3]; width > 0 {
		shape.Width = int(width)
	}
	if err := r.shelf.await(ctx, order{Shape: shape}); err != nil {
		return err
	}
	return r.run(shape, func(l *lane, b *binding, _ int) (int, error) { return 1, l.stream.Replay(b.graph) }, nil)
}

func (r *replica) build(ctx context.Context, o order) (*program, error) {
	r.planning.Add(1)
	defer r.planning.Add(-1)
	started := time.Now()
	p, err := r.newProgram(ctx, o.Shape, o.tune)
	log := r.log.With("model", r.name, "size", fmt.Sprintf("%dx%d", o.Width, o.Height), "batch", o.Batch)
	switch {
	case ctx.Err() != nil:
	case err == nil && o.tune:
		log.Info("GPU kernels tuned, and kept for later starts", "took", time.Since(started).Round(time.Millisecond))
	case err == nil:
		log.Debug("GPU kernels ready", "draft", p.draft, "took", time.Since(started).Round(time.Millisecond))
	case o.tune:
		log.Warn("GPU kernels stay untuned", "err", err)
	case o.Batch > 1:
		log.Warn("using smaller batches", "err", err)
	}
	return p, err
}

func (r *replica) discard(p *program) {
	_ = r.device.Do(func() error { // a lost context has nothing left to free
		r.quiet.Lock()
		p.closeGraphs()
		r.quiet.Unlock()
		p.plans.close() // may wait for a compiler
		return nil
	})
}

func (r *replica) close() error {
	r.shelf.close()
	close(r.idle)
	return r.device.Do(func() error {
		for l := range r.idle {
			l.stream.Close()
			l.arena.free()
			l.staging.free()
			r.device.FreePinned(l.slots)
			r.device.FreePinned(l.found)
		}
		r.weights.free()
		return nil
	})
}
