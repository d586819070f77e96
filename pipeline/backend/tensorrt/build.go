package tensorrt

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"gantry/pipeline/tensor"
)

const progressPeriod = 30 * time.Second

// builder makes the instances of one engine.
type builder struct {
	*Backend
	provider *provider
	plan     *blueprint
	log      *slog.Logger
	// built spares later instances a build, even where the cache cannot be written.
	built map[string][]byte
}

// newEngine returns when ctx ends, though TensorRT cannot be interrupted. A build that is left behind still ends in the cache.
func (b *builder) newEngine(ctx context.Context, placed []card) (*engine, error) {
	type outcome struct {
		engine *engine
		err    error
	}
	done := make(chan outcome)
	go func() {
		e, err := b.openAll(ctx, placed)
		select {
		case done <- outcome{e, err}:
		case <-ctx.Done():
			_ = e.close() // nobody is left to tell
		}
	}()
	started, progress := time.Now(), time.NewTicker(progressPeriod)
	defer progress.Stop()
	for {
		select {
		case o := <-done:
			return o.engine, o.err
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-progress.C:
			b.log.Info("TensorRT is still building", "after", time.Since(started).Round(time.Second))
		}
	}
}

func (b *builder) openAll(ctx context.Context, placed []card) (*engine, error) {
	e := &engine{plan: b.plan, idle: make(chan *instance, len(placed))}
	for _, on := range placed {
		err := errors.Join(ctx.Err(), b.provider.check(on))
		var opened *instance
		if err == nil {
			opened, err = b.open(on)
		}
		if err != nil {
			return nil, errors.Join(err, e.close())
		}
		e.idle <- opened
	}
	return e, nil
}

func (b *builder) open(on card) (*instance, error) {
	if b.plan.profile == nil {
		return b.start(on, b.plan.model, job{})
	}
	key := cacheKey(b.plan, b.provider, on)
	if b.built[key] == nil {
		b.built[key] = b.cache.get(key)
	}
	if b.built[key] != nil {
		opened, err := b.start(on, b.built[key], job{})
		if err == nil || isOutOfMemory(err) {
			return opened, err
		}
		b.log.Warn("a cached TensorRT engine does not load, and will be built again", "err", err)
	}
	return b.build(on, key)
}

func (b *builder) build(on card, key string) (*instance, error) {
	dir, err := os.MkdirTemp("", "gantry-tensorrt-")
	if err != nil {
		return nil, fmt.Errorf("%w; set TMPDIR to a folder with room for the engine", err)
	}
	defer os.RemoveAll(dir)
	b.log.Info("building a TensorRT engine, which can take minutes")
	started, saveTo := time.Now(), filepath.Join(dir, "engine.onnx")
	opened, err := b.start(on, b.plan.model, job{profile: b.plan.profile, saveTo: saveTo, hasty: b.plan.hasty})
	if err != nil {
		return nil, fmt.Errorf("build the engine for %s: %w", b.plan.purpose, err)
	}
	b.log.Info("TensorRT engine built", "took", time.Since(started).Round(time.Millisecond))
	if b.built[key], err = os.ReadFile(saveTo); err == nil {
		err = b.cache.put(key, b.built[key])
	}
	if err != nil {
		b.log.Warn("cannot keep the TensorRT engine, so every start will build it", "err", err)
	}
	return opened, nil
}

// start makes a session, and runs it once if the input's shape is known, so that a card that cannot is known at load.
func (b *builder) start(on card, model []byte, j job) (*instance, error) {
	j.gpu = on.ordinal()
	opened := &instance{card: on}
	err := on.Do(func() (err error) {
		opened.session, err = b.newSession(model, b.plan.inputs, b.plan.outputs, b.provider.configure(j))
		return err
	})
	if err != nil {
		return nil, explain(on, err)
	}
	if b.plan.profile == nil {
		return opened, nil
	}
	if err := opened.warmUp(b.plan); err != nil {
		return nil, errors.Join(err, opened.close())
	}
	return opened, nil
}

func (i *instance) warmUp(plan *blueprint) error {
	// Not from the pool, which may be closed by the time that an abandoned build gets here.
	blank, err := tensor.New(tensor.NewPool(nil), plan.inputs[0].Type, plan.profile.usual[:]...)
	if err != nil {
		return err
	}
	defer blank.Release()
	outputs, err := i.run([]*tensor.Tensor{blank})
	release(outputs)
	return err
}
