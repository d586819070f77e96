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

// loader loads one model and the members under it. No two run at once.
type loader struct {
	*Repository
	pin       int64    // the version of every member, or 0 to follow the configs
	ensembles []string // those being loaded, outermost first
}

// load returns the model if it is loaded, and otherwise loads it. A version below 1 is the latest.
func (l *loader) load(ctx context.Context, name string, version int64) (*Model, error) {
	f := l.folders[name]
	switch {
	case f == nil:
		return nil, l.unknownModel(name)
	case f.err != nil:
		return nil, f.err
	case slices.Contains(l.ensembles, name):
		return nil, fmt.Errorf("an ensemble cannot contain itself: %s -> %s", strings.Join(l.ensembles, " -> "), name)
	case version < 1:
		version = f.latest()
	}
	id, shelf := modelID{name, version}, l.models
	if model := shelf[id]; model != nil && (l.pin == 0 || model.wholly(l.pin)) {
		return model, nil
	}
	if l.pin != 0 && f.config.isEnsemble() {
		if shelf = l.pinned; shelf[id] != nil {
			return shelf[id], nil
		}
	} else if err := l.failed[id]; err != nil {
		return nil, err
	}
	model, err := l.build(ctx, f, version)
	l.mu.Lock()
	defer l.mu.Unlock()
	if err != nil {
		// A failed Pin is its caller's trouble, and must not make the server unready.
		if l.pin == 0 {
			l.failed[id] = err
		}
		return nil, err
	}
	shelf[id], l.loaded = model, append(l.loaded, model)
	return model, nil
}

func (l *loader) build(ctx context.Context, f *folder, version int64) (*Model, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	model := &Model{id: modelID{f.name, version}, dir: f.versionDir(version), config: proto.CloneOf(f.config.ModelConfig)}
	err := f.checkVersion(version)
	if err != nil {
		return nil, err
	}
	if model.labels, err = f.labels(version); err != nil {
		return nil, err
	}
	if f.config.isEnsemble() {
		err = l.buildEnsemble(ctx, model, f.config)
	} else {
		err = l.buildBatcher(ctx, model, f.config)
	}
	if err != nil {
		return nil, err
	}
	model.config.Name = f.name
	listTensors(model.config, model.Description())
	if model.config.GetVersionPolicy().GetPolicyChoice() == nil {
		latest := &configpb.ModelVersionPolicy_Latest{NumVersions: 1}
		model.config.VersionPolicy = &configpb.ModelVersionPolicy{PolicyChoice: &configpb.ModelVersionPolicy_Latest_{Latest: latest}}
	}
	l.log.Debug("model loaded", "model", f.name, "version", version)
	return model, nil
}

func (l *loader) buildEnsemble(ctx context.Context, model *Model, c *config) error {
	l.ensembles = append(l.ensembles, model.Name())
	defer func() { l.ensembles = l.ensembles[:len(l.ensembles)-1] }()
	ensemble := infer.EnsembleConfig{Name: model.Name(), MaxBatchSize: int(c.GetMaxBatchSize())}
	var err error
	if ensemble.Inputs, ensemble.Outputs, err = c.tensors(); err != nil {
		return err
	}
	for _, step := range model.config.GetEnsembleScheduling().GetStep() {
		if l.pin != 0 {
			step.ModelVersion = l.pin
		}
		name := step.GetModelName()
		member, err := l.load(ctx, name, step.GetModelVersion())
		if err != nil {
			return fmt.Errorf("%s: step '%s': %w", c.place("ensemble_scheduling", name), name, err)
		}
		model.steps = append(model.steps, member)
		if model.labels == nil {
			model.labels = member.labels
		}
		ensemble.Steps = append(ensemble.Steps,
			infer.Step{Name: name, Model: member.scheduler, Inputs: step.GetInputMap(), Outputs: step.GetOutputMap()})
	}
	if model.scheduler, err = infer.NewEnsemble(ensemble); err != nil {
		return fmt.Errorf("%s: %w", c.place("ensemble_scheduling"), err)
	}
	model.config.Platform = ensemblePlatform
	return nil
}

func (l *loader) buildBatcher(ctx context.Context, model *Model, c *config) error {
	format, err := c.format(model.dir)
	if err != nil {
		return err
	}
	backend := l.backends[format.backend]
	if backend == nil {
		return fmt.Errorf("%s: backend %q is not available; choose from %s", c.place("backend"), format.backend,
			strings.Join(slices.Sorted(maps.Keys(l.backends)), ", "))
	}
	spec := infer.Spec{
		Name: model.Name(), Dir: model.dir, File: format.file,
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
	if model.scheduler, err = l.newBatcher(model.Name(), executor, c); err != nil {
		return errors.Join(err, executor.Close())
	}
	model.config.Backend, model.config.Platform, model.config.DefaultModelFilename = format.backend, format.platform, format.file
	if batching := model.config.GetDynamicBatching(); batching != nil && batching.PreferredBatchSize == nil && spec.MaxBatchSize > 0 {
		batching.PreferredBatchSize = []int32{c.GetMaxBatchSize()}
	}
	// The groups are reported as they run, whatever was asked for.
	group := &configpb.ModelInstanceGroup{Name: model.Name(), Count: int32(model.Description().Instances)}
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

func (l *loader) newBatcher(name string, executor infer.Executor, c *config) (*infer.Batcher, error) {
	batching, own := c.GetDynamicBatching(), executor.Describe()
	delay := min(batching.GetMaxQueueDelayMicroseconds(), uint64(maxQueueDelay.Microseconds()))
	config := infer.BatcherConfig{
		Name: name, MaxBatchSize: int(c.GetMaxBatchSize()), Log: l.log,
		Dynamic: batching != nil, MaxQueueDelay: time.Duration(delay) * time.Microsecond,
		MaxQueueSize: int(batching.GetDefaultQueuePolicy().GetMaxQueueSize()),
	}
	for _, size := range batching.GetPreferredBatchSize() {
		config.PreferredSizes = append(config.PreferredSizes, int(size))
	}
	if !own.Placed {
		config.MaxInstances = c.instanceCount()
	}
	if possible := max(own.Instances, 1); config.MaxInstances > possible {
		l.log.Warn("setting has no effect", "model", name, "setting", fmt.Sprintf(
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
