package repository

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"gantry/internal/tritonpb/configpb"
	"gantry/pipeline/infer"
)

// maxQueueDelay is far above any useful delay, and keeps the conversion to a Duration from overflowing.
const maxQueueDelay = time.Hour

// built is one version of a model, warm and ready to serve.
type built struct {
	scheduler infer.Scheduler
	config    *configpb.ModelConfig // completed, and the caller's to keep
	close     func() error          // never nil; leaves an ensemble's members open
}

// memberFunc finds a step of an ensemble. It is called once for each step, in order. A version below 1 is the latest.
type memberFunc = func(name string, version int64) (infer.Scheduler, error)

// build loads the version in versionDir. It leaves c as it is, so several may run at once.
func (c *config) build(ctx context.Context, options *Options, name, versionDir string, member memberFunc) (built, error) {
	model := built{config: proto.CloneOf(c.ModelConfig), close: func() error { return nil }}
	model.config.Name = name
	var err error
	if c.isEnsemble() {
		err = model.buildEnsemble(c, member)
	} else {
		err = model.buildBatcher(ctx, options, c, versionDir)
	}
	if err != nil {
		return built{}, err
	}
	listTensors(model.config, model.scheduler.Description())
	if model.config.GetVersionPolicy().GetPolicyChoice() == nil {
		latest := &configpb.ModelVersionPolicy_Latest{NumVersions: 1}
		model.config.VersionPolicy = &configpb.ModelVersionPolicy{PolicyChoice: &configpb.ModelVersionPolicy_Latest_{Latest: latest}}
	}
	return model, nil
}

func (model *built) buildEnsemble(c *config, member memberFunc) error {
	ensemble := infer.EnsembleConfig{Name: model.config.GetName(), MaxBatchSize: int(c.GetMaxBatchSize())}
	var err error
	if ensemble.Inputs, ensemble.Outputs, err = c.tensors(); err != nil {
		return err
	}
	for _, step := range model.config.GetEnsembleScheduling().GetStep() {
		name := step.GetModelName()
		scheduler, err := member(name, step.GetModelVersion())
		if err != nil {
			return fmt.Errorf("%s: step '%s': %w", c.place("ensemble_scheduling", name), name, err)
		}
		ensemble.Steps = append(ensemble.Steps,
			infer.Step{Name: name, Model: scheduler, Inputs: step.GetInputMap(), Outputs: step.GetOutputMap()})
	}
	if model.scheduler, err = infer.NewEnsemble(ensemble); err != nil {
		return fmt.Errorf("%s: %w", c.place("ensemble_scheduling"), err)
	}
	model.config.Platform = ensemblePlatform
	return nil
}

func (model *built) buildBatcher(ctx context.Context, l *Options, c *config, dir string) error {
	format, err := c.format(dir)
	if err != nil {
		return err
	}
	backend := l.Backends[format.backend]
	if backend == nil {
		return fmt.Errorf("%s: backend %q is not available; choose from %s", c.place("backend"), format.backend,
			strings.Join(slices.Sorted(maps.Keys(l.Backends)), ", "))
	}
	spec := infer.Spec{
		Name: model.config.GetName(), Dir: dir, File: format.file,
		MaxBatchSize: int(c.GetMaxBatchSize()), Parameters: map[string]string{},
	}
	for key, value := range c.GetParameters() {
		spec.Parameters[key] = value.GetStringValue()
	}
	if err := c.placeInstances(&spec); err != nil {
		return err
	}
	executor, err := loadExecutor(ctx, backend, spec)
	if err != nil {
		return fmt.Errorf("backend %s: %w", format.backend, err)
	}
	batcher, err := newBatcher(l, model.config.GetName(), executor, c)
	if err != nil {
		return errors.Join(err, executor.Close())
	}
	model.scheduler, model.close = batcher, batcher.Close
	model.config.Backend, model.config.Platform, model.config.DefaultModelFilename = format.backend, format.platform, format.file
	if batching := model.config.GetDynamicBatching(); batching != nil && batching.PreferredBatchSize == nil && spec.MaxBatchSize > 0 {
		batching.PreferredBatchSize = []int32{c.GetMaxBatchSize()}
	}
	// The groups are reported as they run, whatever was asked for.
	group := &configpb.ModelInstanceGroup{Name: model.config.GetName(), Count: int32(model.scheduler.Description().Instances)}
	model.config.InstanceGroup = []*configpb.ModelInstanceGroup{group}
	return nil
}

// loadExecutor keeps a file that makes its backend panic from taking the other models down.
func loadExecutor(ctx context.Context, backend infer.Backend, spec infer.Spec) (executor infer.Executor, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic while loading %s: %v", spec.Dir, cause)
		}
	}()
	return backend.Load(ctx, spec)
}

func newBatcher(l *Options, name string, executor infer.Executor, c *config) (*infer.Batcher, error) {
	batching, own := c.GetDynamicBatching(), executor.Describe()
	delay := min(batching.GetMaxQueueDelayMicroseconds(), uint64(maxQueueDelay.Microseconds()))
	config := infer.BatcherConfig{
		Name: name, MaxBatchSize: int(c.GetMaxBatchSize()), Log: l.Log,
		Dynamic: batching != nil, MaxQueueDelay: time.Duration(delay) * time.Microsecond,
		Queue: infer.QueuePolicy{MaxSize: int(batching.GetDefaultQueuePolicy().GetMaxQueueSize())},
	}
	for _, size := range batching.GetPreferredBatchSize() {
		config.PreferredSizes = append(config.PreferredSizes, int(size))
	}
	if !own.Placed {
		config.MaxInstances = c.instanceCount()
	}
	if possible := max(own.Instances, 1); config.MaxInstances > possible {
		l.Log.Warn("setting has no effect", "model", name, "setting", fmt.Sprintf(
			"%s: instance_group asks for %d instances, and the engine runs %d", c.place("instance_group"), config.MaxInstances, possible))
	}
	var err error
	if config.Inputs, config.Outputs, err = c.completeTensors(own); err != nil {
		return nil, err
	}
	batcher, err := infer.NewBatcher(executor, config)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", c.place("max_batch_size"), err)
	}
	return batcher, nil
}
