package engines

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"gantry/pipeline/infer"
)

const (
	// warmBatches is enough use of one shape for an engine to start tuning it.
	warmBatches = 25
	// After longestTuning an engine is timed as it is.
	longestTuning = 5 * time.Minute
	tuningPoll    = 50 * time.Millisecond

	timings, timedBatches = 3, 5
)

// speed is pictures a second, from pixels to boxes, with full batches on every instance.
func (t *trial) speed(ctx context.Context, executor infer.Executor, maxBatchSize int, tuning func() bool) (float64, error) {
	model := executor.Describe()
	size := max(min(maxBatchSize, cmp.Or(model.UsefulBatchSize, maxBatchSize)), 1)
	instances, fusion := max(model.Instances, 1), t.fuse(executor)
	run := func(batches int) error {
		group, ctx := errgroup.WithContext(ctx)
		for range instances {
			group.Go(func() (err error) {
				for i := 0; i < batches && err == nil; i++ {
					err = cmp.Or(t.runBatch(ctx, executor, fusion, size), ctx.Err())
				}
				return err
			})
		}
		return group.Wait()
	}
	if err := settle(ctx, run, tuning); err != nil {
		return 0, err
	}
	best := time.Duration(math.MaxInt64)
	for range timings {
		started := time.Now()
		if err := run(timedBatches); err != nil {
			return 0, err
		}
		best = min(best, max(time.Since(started), time.Microsecond))
	}
	return float64(instances*timedBatches*size) / best.Seconds(), nil
}

// settle works an engine until it has long had nothing to tune. It rests meanwhile, so as not to upset the tuning.
func settle(ctx context.Context, run func(batches int) error, tuning func() bool) error {
	deadline := time.Now().Add(longestTuning)
	for quiet := 0; quiet < warmBatches && time.Now().Before(deadline); quiet++ {
		if err := run(1); err != nil {
			return err
		}
		for tuning() && time.Now().Before(deadline) {
			quiet = -1
			select {
			case <-ctx.Done():
				return ctx.Err()
			case <-time.After(tuningPoll):
			}
		}
	}
	return nil
}

func (t *trial) runBatch(ctx context.Context, executor infer.Executor, fusion infer.Fusion, size int) (err error) {
	switch {
	case t.nms == nil:
		return discard(executor.Execute(slices.Repeat([]*infer.Request{t.direct()}, size)))
	case fusion == nil:
		return t.runSteps(executor, size)
	}
	batch := make([]*infer.Request, size)
	for i := range batch {
		batch[i] = &infer.Request{Inputs: t.camera}
		if batch[i].Fused, err = fusion.Prepare(ctx, batch[i]); err != nil {
			return err
		}
	}
	return discard(executor.Execute(batch))
}

// runSteps does on the CPU what an ensemble would do around an engine that fuses nothing.
func (t *trial) runSteps(executor infer.Executor, size int) error {
	drawn := t.letterbox.Execute(slices.Repeat([]*infer.Request{{Inputs: t.camera}}, size))
	defer discard(drawn) //nolint:errcheck // they are checked below
	batch := make([]*infer.Request, size)
	for i, result := range drawn {
		if result.Err != nil {
			return result.Err
		}
		batch[i] = &infer.Request{Inputs: infer.Tensors{t.inputName: result.Outputs["images"]}}
	}
	predicted, output := executor.Execute(batch), executor.Describe().Outputs[0].Name
	defer discard(predicted) //nolint:errcheck // they are checked below
	for i, result := range predicted {
		if result.Err != nil {
			return result.Err
		}
		batch[i] = &infer.Request{Inputs: infer.Tensors{"predictions": result.Outputs[output], "geometry": drawn[i].Outputs["geometry"]}}
	}
	return discard(t.nms.Execute(batch))
}

// discard releases the results, and returns the first failure among them.
func discard(results []infer.Result) (err error) {
	for _, result := range results {
		result.Outputs.Release()
		err = cmp.Or(err, result.Err)
	}
	return err
}
