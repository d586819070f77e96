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

func (r *replica) timeNetwork(ctx context.Context, batch, height, width, rounds int) (time.Duration, error) {
	shape := layers.Shape{Batch: batch, Height: height, Width: width}
	if batch < 1 || batch > r.batch || batch&(batch-1) != 0 {
		return 0, infer.Errorf(infer.ErrInvalid, "the batch is %d; on this card it must be a power of two up to %d", batch, r.batch)
	}
	if err := r.shelf.await(ctx, order{shape, true}); err != nil {
		return 0, err
	}
	noise, err := tensor.New(r.pool, tensor.FP32, int64(batch), int64(r.model.network.Input.Channels), int64(height), int64(width))
	if err != nil {
		return 0, err
	}
	defer noise.Release()
	for i, values := 0, tensor.Values[float32](noise); i < len(values); i++ {
		values[i] = rand.Float32()
	}
	results := make([]infer.Result, 1)
	rows, err := r.prepareRows([]*infer.Request{{Inputs: infer.Tensors{r.model.input.Name: noise}}}, shape, results)
	defer results[0].Outputs.Release()
	if err != nil {
		return 0, err
	}
	var took time.Duration
	err = r.run(shape, func(l *lane, b *binding, _ int) (int, error) {
		if b.Batch < batch {
			return 0, errors.New("the card has no room for that batch")
		}
		took, err = r.timeRows(l, b, rows, rounds)
		return batch, err
	}, nil)
	return took / time.Duration(rounds), err
}

// timeRows leaves out the conversion of the input, which has to be repeated because later layers reuse its memory.
func (r *replica) timeRows(l *lane, b *binding, rows []row, rounds int) (time.Duration, error) {
	staged, err := r.stageRows(l, rows)
	if err != nil {
		return 0, err
	}
	var times [3]time.Duration // to warm up, of the input alone, and of everything
	for i := range times {
		times[i], err = l.stream.Time(func() (err error) {
			for round := 0; round < rounds && err == nil; round++ {
				if err = r.queueInput(l, b, staged); err == nil && i != 1 {
					err = r.queueNetwork(l, b, staged)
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
