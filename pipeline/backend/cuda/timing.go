package cuda

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"gantry/pipeline/infer"
	"gantry/pipeline/internal/layers"
	"gantry/pipeline/tensor"
)

// TimeNetwork returns the card's time for one batch, from an input that is on the card to the whole output there.
func (e *executor) TimeNetwork(ctx context.Context, batch, height, width, rounds int) (time.Duration, error) {
	shape := layers.Shape{Batch: batch, Height: height, Width: width}
	if batch < 1 || batch > e.batch || batch&(batch-1) != 0 {
		return 0, infer.Errorf(infer.ErrInvalid, "the batch is %d; on this card it must be a power of two up to %d", batch, e.batch)
	}
	if err := e.shelf.await(ctx, order{shape, true}); err != nil {
		return 0, err
	}
	noise, err := tensor.New(e.pool, tensor.FP32, int64(batch), int64(e.model.network.Input.Channels), int64(height), int64(width))
	if err != nil {
		return 0, err
	}
	defer noise.Release()
	for i, values := 0, tensor.Values[float32](noise); i < len(values); i++ {
		values[i] = rand.Float32()
	}
	results := make([]infer.Result, 1)
	rows, err := e.prepareRows([]*infer.Request{{Inputs: infer.Tensors{e.model.input.Name: noise}}}, shape, results)
	defer results[0].Outputs.Release()
	if err != nil {
		return 0, err
	}
	var took time.Duration
	err = e.run(shape, func(l *lane, b *binding, _ int) (int, error) {
		if b.Batch < batch {
			return 0, errors.New("the card has no room for that batch")
		}
		took, err = e.timeRows(l, b, rows, rounds)
		return batch, err
	}, nil)
	return took / time.Duration(rounds), err
}

// timeRows leaves out the conversion of the input, which has to be repeated because later layers reuse its memory.
func (e *executor) timeRows(l *lane, b *binding, rows []row, rounds int) (time.Duration, error) {
	staged, err := e.stageRows(l, rows)
	if err != nil {
		return 0, err
	}
	var times [3]time.Duration // to warm up, of the input alone, and of everything
	for i := range times {
		times[i], err = l.stream.Time(func() (err error) {
			for round := 0; round < rounds && err == nil; round++ {
				if err = e.queueInput(l, b, staged); err == nil && i != 1 {
					err = e.queueNetwork(l, b, staged)
				}
			}
			return err
		})
		if err != nil {
			return 0, err
		}
	}
	return times[2] - times[1], nil
}
