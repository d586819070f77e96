package bench

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"gantry/pipeline/backend/builtin"
	"gantry/pipeline/infer"
	"gantry/pipeline/tensor"
)

// deviceSlice is how long one call of TimeNetwork keeps the card busy: long beside its set-up, short beside a window.
const deviceSlice = 100 * time.Millisecond

// networkTimer is an executor that can time the network by its device's own clock.
type networkTimer interface {
	TimeNetwork(ctx context.Context, batch, height, width, rounds int) (time.Duration, error)
}

// Shape is the network's input. A zero batch is the largest that is useful, and a zero size that of a 16:9 camera.
type Shape struct{ Batch, Width, Height int }

// Network times the network alone, one batch after another. The report's latency is that of a batch.
func (b *Bench) Network(ctx context.Context, shape Shape) (*Report, error) {
	shape, err := b.completeShape(shape)
	if err != nil {
		return nil, err
	}
	if timer, ok := b.Engines.Executor(b.Model).(networkTimer); ok {
		return b.timeBatches(ctx, shape, onDevice(ctx, timer, shape))
	}
	noise, err := tensor.New(b.Engines.Pool(), tensor.FP32, int64(shape.Batch), 3, int64(shape.Height), int64(shape.Width))
	if err != nil {
		return nil, err
	}
	defer noise.Release()
	for i, values := 0, tensor.Values[float32](noise); i < len(values); i++ {
		values[i] = rand.Float32()
	}
	request := &infer.Request{Inputs: infer.Tensors{b.network.Description().Inputs[0].Name: noise}}
	return b.timeBatches(ctx, shape, func() (sample, error) {
		began := time.Now()
		outputs, err := b.network.Infer(ctx, request)
		outputs.Release()
		return sample{took: time.Since(began)}, err
	})
}

// onDevice returns a call whose sample is the mean of a slice's batches.
func onDevice(ctx context.Context, timer networkTimer, shape Shape) func() (sample, error) {
	const fewest, most = 4, 1000
	rounds := fewest
	return func() (sample, error) {
		took, err := timer.TimeNetwork(ctx, shape.Batch, shape.Height, shape.Width, rounds)
		rounds = min(max(int(deviceSlice/max(took, 1)), fewest), most)
		return sample{took: took}, err
	}
}

func (b *Bench) timeBatches(ctx context.Context, shape Shape, call func() (sample, error)) (*Report, error) {
	if _, err := call(); err != nil {
		return nil, fmt.Errorf("a batch of %d at %dx%d: %w", shape.Batch, shape.Width, shape.Height, err)
	}
	var outcomes tally
	w, err := b.measure(ctx, outcomes.repeat(1, call))
	if err != nil {
		return nil, err
	}
	r, s := b.newReport("network", w, outcomes.failures), outcomes.summarise(w)
	r.Width, r.Height, r.MeanBatch, r.Latency = shape.Width, shape.Height, float64(shape.Batch), s.latency
	r.PerSecond = ratio(1000*r.MeanBatch, s.latency.Mean)
	r.Stages = []Stage{{"network", s.latency.Mean}}
	return r, nil
}

// completeShape fills in the defaults, and refuses what the model cannot take.
func (b *Bench) completeShape(shape Shape) (Shape, error) {
	letterbox, err := b.Repository.Model(b.Model+"_letterbox", 0)
	if err != nil {
		return shape, err
	}
	settings, err := builtin.ReadNetwork(letterbox.Dir())
	if err != nil {
		return shape, err
	}
	description, largest := b.network.Description(), max(b.network.MaxBatchSize(), 1)
	shape.Batch = cmp.Or(shape.Batch, min(largest, cmp.Or(description.UsefulBatchSize, largest)))
	stride, fixed := max(settings.Stride, 1), settings.Stride == 0 && settings.Fit == builtin.FitLetterbox
	if shape.Width == 0 {
		shape.Width, shape.Height = settings.Width, settings.Height
		if !fixed {
			shape.Height = min(shape.Height, (shape.Width*9/16+stride-1)/stride*stride)
		}
	}
	switch {
	case shape.Batch > largest:
		return shape, fmt.Errorf("--batch is %d, and this model takes at most %d", shape.Batch, largest)
	case fixed && (shape.Width != settings.Width || shape.Height != settings.Height):
		return shape, fmt.Errorf("--size is %dx%d, and this model takes only %dx%d", shape.Width, shape.Height, settings.Width, settings.Height)
	case shape.Width%stride != 0 || shape.Height%stride != 0:
		return shape, fmt.Errorf("--size is %dx%d; this model needs multiples of %d", shape.Width, shape.Height, stride)
	}
	return shape, nil
}
