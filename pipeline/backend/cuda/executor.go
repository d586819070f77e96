package cuda

import (
	"context"
	"errors"
	"fmt"
	"math/bits"
	"time"

	"gantry/pipeline/infer"
	"gantry/pipeline/internal/layers"
	gpu "gantry/pipeline/internal/native/cuda"
)

const (
	// With two lanes, one batch is uploaded while the other is computed.
	laneCount = 2
	maxBatch  = 32
	// A card without FP16 is full at a small batch, and has little memory.
	maxFP32Batch = 8
	// The size planned at load, if the graph leaves it free: what a 16:9 camera gives.
	usualHeight, usualWidth = 384, 640
)

// executor is one model on the card.
type executor struct {
	*Backend
	name    string
	model   *model
	weights region
	shelf   *shelf
	batch   int // the largest
	idle    chan *lane
}

// lane is a stream and the memory for one batch at a time.
type lane struct {
	index  int
	stream *gpu.Stream
	// arena holds the feature maps of whichever program is running, and staging all that goes in and comes out.
	arena, staging region
	slots, found   []byte // pinned
}

func newExecutor(ctx context.Context, b *Backend, spec infer.Spec, m *model) (infer.Executor, error) {
	e := &executor{Backend: b, name: spec.Name, model: m, weights: region{device: b.device}, idle: make(chan *lane, laneCount)}
	e.batch = 1 << bits.Len(uint(min(max(spec.MaxBatchSize, 1), maxBatch)-1))
	if !b.half() {
		e.batch = min(e.batch, maxFP32Batch)
	}
	e.shelf = newShelf(e.batch, e.build, e.discard)
	err := b.device.Do(e.allocate)
	if err == nil {
		err = e.warmUp(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, e.Close())
	}
	return e, nil
}

func (e *executor) allocate() (err error) {
	var l *lane
	for i := range laneCount {
		l = &lane{index: i, arena: region{device: e.device}, staging: region{device: e.device}}
		if l.stream, err = e.device.NewStream(); err != nil {
			return err
		}
		e.idle <- l
		if l.slots, err = e.device.AllocatePinned(e.batch * sizeOf[slot]()); err != nil {
			return err
		}
		if l.found, err = e.device.AllocatePinned(e.batch * sizeOf[found]()); err != nil {
			return err
		}
	}
	var weights gpu.Address
	packed := e.model.packed
	if e.model.packed = nil; len(packed) == 0 {
		return nil
	}
	if err := e.weights.divide(part{&weights, len(packed)}); err != nil {
		return err
	}
	return errors.Join(l.stream.Upload(weights, packed), l.stream.Wait())
}

// warmUp runs the network once, so that a card that cannot is known at load.
func (e *executor) warmUp(ctx context.Context) error {
	shape := layers.Shape{Batch: 1, Height: usualHeight, Width: usualWidth}
	if height := e.model.input.Shape[2]; height > 0 {
		shape.Height = int(height)
	}
	if width := e.model.input.Shape[3]; width > 0 {
		shape.Width = int(width)
	}
	if err := e.shelf.await(ctx, order{Shape: shape}); err != nil {
		return err
	}
	return e.run(shape, func(l *lane, b *binding, _ int) (int, error) { return 1, l.stream.Replay(b.graph) }, nil)
}

func (e *executor) build(ctx context.Context, o order) (*program, error) {
	e.planning.Add(1)
	defer e.planning.Add(-1)
	started := time.Now()
	p, err := e.newProgram(ctx, o.Shape, o.tune)
	log := e.log.With("model", e.name, "size", fmt.Sprintf("%dx%d", o.Width, o.Height), "batch", o.Batch)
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

func (e *executor) discard(p *program) {
	e.quiet.Lock()
	defer e.quiet.Unlock()
	_ = e.device.Do(func() error { p.close(); return nil }) // a lost context has nothing left to free
}

func (e *executor) Describe() infer.Description {
	return infer.Description{
		Inputs: []infer.TensorInfo{e.model.input}, Outputs: e.model.outputs,
		Instances: laneCount, UsefulBatchSize: e.batch, Engine: "cuda", Precision: e.precision(),
	}
}

func (e *executor) Execute(batch []*infer.Request) []infer.Result {
	if batch[0].Fused != nil {
		return e.detect(batch)
	}
	return e.predict(batch)
}

func (e *executor) Close() error {
	e.shelf.close()
	close(e.idle)
	return e.device.Do(func() error {
		for l := range e.idle {
			l.stream.Close()
			l.arena.free()
			l.staging.free()
			e.device.FreePinned(l.slots)
			e.device.FreePinned(l.found)
		}
		e.weights.free()
		return nil
	})
}
