package repository

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"gantry/pipeline/infer"
)

// load settles the backend, the file, max_batch_size and the kind of scheduler, and loads the model.
func (b *builder) load(ctx context.Context) (infer.Executor, error) {
	format, err := b.format(b.versionDir)
	if err != nil {
		return nil, err
	}
	b.Backend, b.Platform, b.DefaultModelFilename = format.backend, format.platform, format.file
	switch {
	case b.options.Backends[format.backend] == nil:
		return nil, b.at("backend").errorf("backend %q is not available; choose from %s", format.backend,
			strings.Join(sortedKeys(b.options.Backends), ", "))
	case b.options.NoAutoComplete && b.incomplete() && !b.isOwnNetwork():
		return nil, fmt.Errorf("%s must list the model's inputs and outputs, as auto-completion is off; "+
			"list them, or start without --disable-auto-complete-config and --strict-model-config", b.path)
	}
	files := b.modelFiles(b.versionDir)
	if len(b.GetCcModelFilenames()) > 0 && slices.Equal(files, []string{format.file}) {
		b.warn(b.at("cc_model_filenames"), "cc_model_filenames, as %s is loaded on any card", format.file)
	}
	var failures []error
	for _, file := range files {
		executor, err := b.loadCompleting(ctx, file)
		if err == nil || ctx.Err() != nil {
			return executor, err
		}
		failures = append(failures, err)
	}
	return nil, errors.Join(failures...)
}

// isOwnNetwork knows a network of `gantry model add` by its neighbours. Its config lists no tensors, as versions may differ in them.
func (b *builder) isOwnNetwork() bool {
	return b.GetBackend() == onnxBackend && isFamily(b.modelDir)
}

func (b *builder) loadCompleting(ctx context.Context, file string) (infer.Executor, error) {
	completes := b.GetBackend() == onnxBackend && b.incomplete() || b.GetBackend() == planBackend && !b.options.NoAutoComplete
	if !completes {
		return b.loadFile(ctx, file)
	}
	load := b.loadFile
	if b.GetBackend() == onnxBackend && b.GetMaxBatchSize() == 0 {
		load = b.loadBatchingIfAble
	}
	executor, err := load(ctx, file)
	if err == nil {
		b.completeScheduler()
	}
	return executor, err
}

// loadBatchingIfAble gives the default max_batch_size to a graph that can batch. An engine must know that size before
// it loads, and only then describes the graph. So it is guessed from the file, and a wrong guess costs a second load.
func (b *builder) loadBatchingIfAble(ctx context.Context, file string) (infer.Executor, error) {
	size, err := b.options.defaultBatchSize()
	if err != nil {
		return nil, err
	}
	given := b.clone()
	sizeFor := func(inputs, outputs []infer.TensorInfo) int32 {
		if given.canBatch(inputs, outputs) {
			return size
		}
		return 0
	}
	b.MaxBatchSize = sizeFor(skimONNX(filepath.Join(b.versionDir, file)))
	executor, err := b.loadFile(ctx, file)
	if err != nil {
		b.MaxBatchSize = 0
		return nil, err
	}
	own := executor.Describe()
	right := sizeFor(own.Inputs, own.Outputs)
	if right == b.GetMaxBatchSize() {
		return executor, nil
	}
	if err := executor.Close(); err != nil {
		return nil, err
	}
	b.MaxBatchSize = right
	return b.loadFile(ctx, file)
}

func (b *builder) loadFile(ctx context.Context, file string) (executor infer.Executor, err error) {
	spec := b.spec(file)
	if err := b.addPythonConfig(&spec); err != nil {
		return nil, err
	}
	err = guarded("loading "+spec.Dir, func() (err error) {
		executor, err = b.options.Backends[b.GetBackend()].Load(ctx, spec)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("backend %s: %w", b.GetBackend(), err)
	}
	optimizes := b.GetBackend() == onnxBackend
	if !optimizes && len(spec.Accelerators) > 0 {
		b.warn(b.at("optimization", "execution_accelerators"), "execution_accelerators, outside the backend %s", onnxBackend)
	}
	if !optimizes && spec.GraphLevel != 0 {
		b.warn(b.at("optimization", "graph"), "optimization.graph, outside the backend %s", onnxBackend)
	}
	return executor, nil
}

func (b *builder) spec(file string) infer.Spec {
	inputs, outputs := describeAll(b.inputs(), declaration.inModel), describeAll(b.outputs(), declaration.inModel)
	givenInputs, givenOutputs := b.serverTensors()
	spec := infer.Spec{
		Name: b.GetName(), Dir: b.versionDir, File: file, MaxBatchSize: int(b.GetMaxBatchSize()),
		Inputs: union(inputs, givenInputs), Outputs: union(outputs, givenOutputs),
		Parameters: map[string]string{}, BackendSettings: b.options.BackendSettings[b.GetBackend()],
		GraphLevel: int(b.GetOptimization().GetGraph().GetLevel()),
	}
	spec.Version, _ = strconv.ParseInt(filepath.Base(b.versionDir), 10, 64) // the scan took only numbers
	spec.Decoupled = b.isDecoupled()
	if call, caller := b.options.call, spec.Name; call != nil {
		spec.Call = func(ctx context.Context, name string, version int64, request *infer.Request) (infer.Tensors, error) {
			return call(ctx, caller, name, version, request)
		}
		describe := b.options.describe
		spec.Describe = func(name string, version int64) (infer.Description, error) { return describe(caller, name, version) }
	}
	if b.flattens() { // the backend then gets each batch as one request
		spec.MaxBatchSize = 0
	}
	for key, value := range b.GetParameters() {
		spec.Parameters[key] = value.GetStringValue()
	}
	accelerators := b.GetOptimization().GetExecutionAccelerators()
	for _, a := range accelerators.GetGpuExecutionAccelerator() {
		spec.Accelerators = append(spec.Accelerators, infer.Accelerator{Name: a.GetName(), GPU: true, Parameters: a.GetParameters()})
	}
	for _, a := range accelerators.GetCpuExecutionAccelerator() {
		spec.Accelerators = append(spec.Accelerators, infer.Accelerator{Name: a.GetName(), Parameters: a.GetParameters()})
	}
	b.placeInstances(&spec)
	return spec
}

// serverTensors are the model's tensors that the server gives or keeps, and that clients therefore do not see.
func (c *config) serverTensors() (inputs, outputs []infer.TensorInfo) {
	inputs, outputs = c.sequenceTensors()
	for _, in := range c.batchInputs() {
		inputs = append(inputs, in.info())
	}
	return inputs, outputs
}

func union(first, second []infer.TensorInfo) []infer.TensorInfo {
	for _, info := range second {
		if indexOf(first, info.Name) < 0 {
			first = append(first, info)
		}
	}
	return first
}
