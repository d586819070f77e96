package tune

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"gantry/appliance/internal/load"
	"gantry/pipeline/infer"
)

const (
	pollPeriod = 2 * time.Millisecond
	// tuningLimit is how long a trial waits for an engine to finish choosing kernels.
	tuningLimit = 10 * time.Minute
	// draftBatches is past the use after which the cuda engine begins to tune a kernel.
	draftBatches = 25
	// A slow model's trial is stretched to gather enoughRequests, though by mostStretch at most.
	enoughRequests, mostStretch = 100, 10
)

var errTuning = errors.New("the engine is choosing kernels")

// caller sends the inputs in turn.
func (w *worker) caller() load.Call {
	var sent atomic.Uint64
	return func(ctx context.Context) error {
		outputs, err := w.model.Infer(ctx, &infer.Request{Inputs: w.inputs[sent.Add(1)%uint64(len(w.inputs))]})
		outputs.Release()
		return err
	}
}

func (w *worker) try(ctx context.Context, r request) Outcome {
	p := *r.Point
	if p.Setting != w.setting {
		if err := w.load(ctx, r.Network, r.Config); err != nil {
			return failure(notLoaded, err)
		}
		w.setting = p.Setting
	}
	if w.kept.takeFresh() { // full batches bring the engine to the most memory that this setting can take
		if _, err := w.warmUp(ctx, min(4*p.capacity(), MaxConcurrency)); err != nil && lackOfMemory.MatchString(err.Error()) {
			return failure(outOfMemory, err)
		}
	}
	outcome, err := w.time(ctx, p.Concurrency)
	if err == nil {
		outcome.MemoryBytes, err = w.memory()
	}
	if err != nil {
		return failure(failed, err)
	}
	return outcome
}

// time starts again whenever the engine turns to its kernels, as it does for each batch size that it meets.
func (w *worker) time(ctx context.Context, clients int) (Outcome, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, tuningLimit+2*mostStretch*w.Duration, errors.New("the trial did not settle in time"))
	defer cancel()
	for {
		perRequest, err := w.warmUp(ctx, clients)
		if err != nil {
			return Outcome{}, err
		}
		var before infer.Statistics
		round := perRequest * time.Duration(clients)
		result, err := w.run(ctx, clients, load.Options{
			WarmUp: max(round, w.Duration/10), MinWindows: 1, MaxWindows: 1, OnMeasure: func() { before = w.network.Statistics() },
			Window: max(w.Duration, 2*round, min(enoughRequests*perRequest, mostStretch*w.Duration)),
		}, func() error {
			if w.engines.Tuning() {
				return errTuning
			}
			return nil
		})
		if errors.Is(err, errTuning) {
			continue
		}
		if err == nil && result.Requests == 0 {
			err = errors.New("no request was answered")
		}
		after := w.network.Statistics()
		return Outcome{
			PerSecond: result.PerSecond, P50Ms: result.Latency.P50, P99Ms: max(result.Latency.P99, 1e-6), Requests: int(result.Requests),
			MeanBatch: float64(after.Items-before.Items) / float64(max(after.Batches-before.Batches, 1)),
		}, err
	}
}

// warmUp runs the load until every client has had an answer with no kernel being chosen, and returns the time between answers.
func (w *worker) warmUp(ctx context.Context, clients int) (perRequest time.Duration, err error) {
	warm := errors.New("warm")
	var batches uint64
	if w.memoryKind() == modelMemory {
		batches = draftBatches
	}
	calm, answered, run := time.Now(), w.model.Statistics().Succeeded, w.network.Statistics().Batches
	_, err = w.run(ctx, clients, load.Options{Window: tuningLimit}, func() error {
		nowAnswered, nowRun := w.model.Statistics().Succeeded, w.network.Statistics().Batches
		switch {
		case w.engines.Tuning():
			calm, answered, run = time.Now(), nowAnswered, nowRun
		case nowAnswered-answered > uint64(clients) && nowRun-run >= batches && time.Since(calm) >= w.Duration/10:
			perRequest = time.Since(calm) / time.Duration(nowAnswered-answered)
			return warm
		}
		return nil
	})
	if errors.Is(err, warm) {
		err = nil
	}
	return perRequest, err
}

// run ends early, with that error, when a request fails or watch returns one.
func (w *worker) run(ctx context.Context, clients int, options load.Options, watch func() error) (load.Result, error) {
	ctx, stop := context.WithCancelCause(ctx)
	var watcher sync.WaitGroup
	defer watcher.Wait()
	defer stop(nil)
	watcher.Go(func() {
		ticker := time.NewTicker(pollPeriod)
		defer ticker.Stop()
		for ctx.Err() == nil {
			<-ticker.C
			if err := watch(); err != nil {
				stop(err)
			}
		}
	})
	call := w.caller()
	result, err := load.Run(ctx, load.Level{Concurrency: clients}, options, func(ctx context.Context) error {
		err := call(ctx)
		if err != nil && !errors.Is(ctx.Err(), context.Canceled) {
			stop(fmt.Errorf("a request failed: %w", err))
		}
		return err
	})
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return result, err
}
