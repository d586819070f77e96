// Package bench measures what this machine does with a model: the network alone, pictures and video to boxes,
// and whole cameras. Each measurement puts the real parts under load, waits until they are warm, and then times them.
package bench

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"gantry/appliance/internal/engines"
	"gantry/pipeline"
	"gantry/pipeline/infer/repository"
)

const (
	pollPeriod = 10 * time.Millisecond
	// calmPeriod is how long the engines must have left their kernels alone to count as warm.
	calmPeriod = time.Second
	// stallLimit is how long a measurement waits past its duration for its first result.
	stallLimit = 2 * time.Minute
)

// Config names a loaded model, and says how long to measure it.
type Config struct {
	Engines    *engines.Set
	Repository *repository.Repository
	Detector   *pipeline.Detector
	// Model is the network's name in the repository.
	Model string
	// Duration is the time measured, and WarmUp the longest wait before that.
	Duration, WarmUp time.Duration
	Log              *slog.Logger
}

// Bench runs measurements, one at a time. Each returns an error only if it has no report; see Report.Err.
type Bench struct {
	Config
	ensemble, network *repository.Model
	tuning            func() bool
	calm              time.Duration
}

// New finds the model's ensemble.
func New(config Config) (*Bench, error) {
	b := &Bench{Config: config, tuning: config.Engines.Tuning, calm: calmPeriod}
	var err error
	if b.network, err = config.Repository.Model(config.Model, 0); err != nil {
		return nil, err
	}
	if b.ensemble, err = config.Repository.Model(config.Model+"_pipeline", 0); err != nil {
		return nil, err
	}
	return b, nil
}

// load is work that goes on until it is stopped.
type load struct {
	// run returns when ctx ends, or earlier with what makes it pointless to go on.
	run func(ctx context.Context) error
	// flowing reports whether results, or failures, have come since that time.
	flowing func(since time.Time) bool
	// open means that the work is due whether or not it gets done, so that a window with no result is an answer.
	open bool
	// drain, if set, waits under load for the work that began before the end of the window.
	drain func(ctx context.Context, end time.Time)
}

// window is the time that was measured, and what the models and decoders counted in it.
type window struct {
	start, end    time.Time
	before, after counters
	warmedFor     time.Duration
	warm, tuned   bool // tuned: kernels were being chosen at some time in the window
	memory        *int
}

func (w *window) holds(t time.Time) bool { return !t.Before(w.start) && t.Before(w.end) }

func (w *window) length() time.Duration { return w.end.Sub(w.start) }

// measure returns when the load has stopped.
func (b *Bench) measure(parent context.Context, l load) (*window, error) {
	ctx, stop := context.WithCancelCause(parent)
	defer stop(nil)
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		stop(l.run(ctx))
	}()
	w, err := b.watch(ctx, l)
	err = errors.Join(err, context.Cause(ctx))
	stop(nil)
	<-ended
	return w, err
}

func (b *Bench) watch(ctx context.Context, l load) (*window, error) {
	w := &window{}
	w.warmedFor, w.warm = b.warmUp(ctx, l)
	w.before, w.start = b.count(), time.Now()
	measured := poll(ctx, b.Duration+stallLimit, func() bool {
		w.tuned = w.tuned || b.tuning()
		return time.Since(w.start) >= b.Duration && (l.open || l.flowing(w.start))
	})
	w.end, w.after = time.Now(), b.count()
	if !measured && ctx.Err() == nil {
		return nil, fmt.Errorf("nothing finished in %v; try a smaller model or load", w.length().Round(time.Second))
	}
	if used, err := b.Engines.MemoryUsed(); err == nil {
		w.memory = &used
	}
	if l.drain != nil {
		l.drain(ctx, w.end)
	}
	return w, nil
}

// warmUp waits until results have flowed for the calm period with no kernel being chosen.
func (b *Bench) warmUp(ctx context.Context, l load) (took time.Duration, warm bool) {
	began := time.Now()
	disturbed := began
	warm = poll(ctx, b.WarmUp, func() bool {
		if b.tuning() || !l.flowing(time.Time{}) {
			disturbed = time.Now()
			return false
		}
		return time.Since(disturbed) >= b.calm
	})
	return time.Since(began), warm
}

// poll reports whether the condition came true within the limit.
func poll(ctx context.Context, limit time.Duration, condition func() bool) bool {
	ticker := time.NewTicker(pollPeriod)
	defer ticker.Stop()
	for began := time.Now(); !condition(); {
		if time.Since(began) >= limit {
			return false
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return false
		}
	}
	return true
}
