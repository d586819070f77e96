package repository

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"strings"

	"gantry/internal/tritonpb/configpb"
	"gantry/pipeline/infer"
)

// built is one version of a model, warm and ready to serve.
type built struct {
	scheduler infer.Scheduler
	config    *configpb.ModelConfig // completed, and the caller's to keep
	close     func() error          // never nil; leaves an ensemble's members open
}

// memberFunc finds a step of an ensemble. It is called once for each step, in order. A version below 1 is the latest.
type memberFunc = func(name string, version int64) (infer.Scheduler, error)

// builder completes its own copy of a config while it builds one version.
type builder struct {
	*config
	options              *Options
	log                  *slog.Logger
	modelDir, versionDir string
}

// serving is what either scheduler needs to know, beside its own settings.
type serving struct {
	inputs, outputs []infer.TensorInfo // as clients see them
	instances       int                // 0 for all that the executor offers
	rate            *infer.RateClaim
}

// running is how many batches will run at once.
func (s serving) running(executor infer.Executor) int {
	offered := max(executor.Describe().Instances, 1)
	return min(offered, cmp.Or(s.instances, offered))
}

// build loads the version in versionDir. The config must have passed check. It is left as it is, so several may run at once.
func (c *config) build(ctx context.Context, options *Options, name, versionDir string, member memberFunc) (model built, err error) {
	b := &builder{c.clone(), options, cmp.Or(options.Log, slog.Default()), filepath.Dir(versionDir), versionDir}
	b.Name = name
	if err := b.verifyChecksums(b.modelDir); err != nil {
		return built{}, err
	}
	if b.isEnsemble() {
		model, err = b.buildEnsemble(member)
	} else {
		model, err = b.buildModel(ctx)
	}
	if err != nil {
		return built{}, err
	}
	b.fillDefaults()
	model.config = b.ModelConfig
	return b.cached(model), nil
}

func (b *builder) warn(at place, format string, args ...any) {
	b.log.Warn("setting has no effect", "model", b.GetName(), "setting", at.note(format, args...))
}

func (b *builder) cached(model built) built {
	cache := b.options.Cache
	switch {
	case !b.GetResponseCache().GetEnable() || b.GetSequenceBatching() != nil: // check has warned of the latter
		return model
	case cache == nil:
		b.warn(b.at("response_cache"), "response_cache, without --cache-config")
		return model
	}
	scheduler := cache.Wrap(model.scheduler)
	return built{scheduler, model.config, func() error {
		defer cache.Forget(scheduler)
		return model.close()
	}}
}

func (b *builder) buildModel(ctx context.Context) (built, error) {
	executor, err := b.load(ctx)
	if err != nil {
		return built{}, err
	}
	model, err := b.schedule(ctx, executor)
	if err != nil {
		return built{}, errors.Join(err, executor.Close())
	}
	b.reportGroups(model.scheduler.Description())
	if b.isPython() {
		model.close = interrupting(model.close, executor)
	}
	return model, nil
}

// schedule warms the executor and puts a queue before it. Unless it fails, the result owns the executor.
func (b *builder) schedule(ctx context.Context, executor infer.Executor) (built, error) {
	executor = b.widened(executor)
	own := executor.Describe()
	if err := b.settleDecoupled(own); err != nil {
		return built{}, err
	}
	if err := b.completeTensors(own); err != nil {
		return built{}, err
	}
	s := serving{
		inputs: describeAll(b.inputs(), declaration.outer), outputs: describeAll(b.outputs(), declaration.outer),
		instances: b.instanceLimit(own), rate: b.rateClaim(own),
	}
	for i, info := range s.inputs {
		s.inputs[i].Optional = info.Optional && own.Inputs[indexOf(own.Inputs, info.Name)].Optional
	}
	// Each wrapper is left out where it has no work, which also lets an ensemble find an executor that fuses.
	executor, err := b.flattened(executor)
	if err != nil {
		return built{}, err
	}
	executor = b.reshaped(executor)
	if err := b.warmUp(ctx, executor, s); err != nil {
		return built{}, err
	}
	if b.GetSequenceBatching() != nil {
		return b.newSequencer(executor, s)
	}
	return b.newBatcher(executor, s)
}

// schedulerPlace is where to look for what a scheduler refused: in its own settings, or in those of the rate limiter.
func (c *config) schedulerPlace(field string, err error) place {
	if strings.Contains(err.Error(), "resource") {
		return c.at("instance_group", "rate_limiter")
	}
	return c.at(field)
}

// guarded keeps a file or sample that makes its backend panic from taking the other models down.
func guarded(doing string, work func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic while %s: %v", doing, cause)
		}
	}()
	return work()
}
