package repository

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"gantry/internal/tritonpb/configpb"
	"gantry/pipeline/infer"
)

const (
	defaultBatchSetting = "default-max-batch-size"
	defaultMaxBatchSize = 4
)

// incomplete reports whether Triton would complete the config from an ONNX graph.
func (c *config) incomplete() bool { return len(c.GetInput()) == 0 || len(c.GetOutput()) == 0 }

// defaultBatchSize is the max_batch_size of an ONNX model that can batch, and whose config does not say.
func (o *Options) defaultBatchSize() (int32, error) {
	text, given := o.BackendSettings[onnxBackend][defaultBatchSetting]
	if !given { // Triton also takes it with no backend's name
		if text, given = o.BackendSettings[""][defaultBatchSetting]; !given {
			return defaultMaxBatchSize, nil
		}
	}
	size, err := strconv.ParseUint(strings.TrimSpace(text), 10, 31)
	if err != nil {
		return 0, fmt.Errorf("--backend-config: %s is %q, and must be a whole number, 0 or more", defaultBatchSetting, text)
	}
	return int32(size), nil
}

// canBatch reports whether every first axis of the model is free, and the config's dims leave that axis out.
func (c *config) canBatch(inputs, outputs []infer.TensorInfo) bool {
	for _, info := range slices.Concat(inputs, outputs) {
		if !info.Optional && (len(info.Shape) == 0 || info.Shape[0] != -1) {
			return false
		}
	}
	leavesOut := func(list []declaration, own []infer.TensorInfo) bool {
		return !slices.ContainsFunc(list, func(d declaration) bool {
			at, shape := indexOf(own, d.name), d.inner().Shape // max_batch_size is still 0
			return at >= 0 && shape != nil && !d.flat() && len(shape) == len(own[at].Shape)
		})
	}
	return len(inputs) > 0 && leavesOut(c.inputs(), inputs) && leavesOut(c.outputs(), outputs)
}

// completeTensors checks the config's tensors against the model's, and takes from those what it leaves out.
// A model needs all of its inputs, but a config that lists outputs hides the others.
func (b *builder) completeTensors(own infer.Description) error {
	givenInputs, givenOutputs := b.serverTensors()
	for _, info := range own.Inputs {
		listed := slices.ContainsFunc(b.GetInput(), func(in *configpb.ModelInput) bool { return in.GetName() == info.Name })
		if !listed && !info.Optional && indexOf(givenInputs, info.Name) < 0 {
			b.Input = append(b.Input, &configpb.ModelInput{Name: info.Name})
		}
	}
	if len(b.GetOutput()) == 0 {
		for _, info := range own.Outputs {
			if indexOf(givenOutputs, info.Name) < 0 {
				b.Output = append(b.Output, &configpb.ModelOutput{Name: info.Name})
			}
		}
	}
	for _, d := range slices.Concat(b.inputs(), b.outputs()) {
		list := own.Inputs
		if d.field == "output" {
			list = own.Outputs
		}
		at := indexOf(list, d.name)
		if at < 0 {
			return d.at().errorf("the model has no %s; it has %s", d, names(list))
		}
		if err := d.complete(list[at]); err != nil {
			return err
		}
		if d.optional && !list[at].Optional {
			b.warn(d.at("optional"), "optional, as the model cannot run without %s", d)
		}
	}
	return nil
}

// complete makes the declaration that of the tensor which satisfies both it and the model.
func (d declaration) complete(own infer.TensorInfo) error {
	if *d.dataType != 0 && *d.dataType != configpb.DataType(own.Type) {
		return d.at("data_type").errorf("%s is %s here, but %s in the model; write that", d, *d.dataType, configpb.DataType(own.Type))
	}
	*d.dataType = configpb.DataType(own.Type)
	if own.Shape == nil && len(*d.dims) == 0 {
		return d.at().errorf("the model does not say what shape its %s has; list it in the config with its dims", d)
	}
	if own.Shape == nil {
		return nil
	}
	if d.flat() {
		if d.ragged && !slices.Equal(own.Shape, []int64{-1}) {
			return d.at("allow_ragged_batch").errorf("%s is ragged, so the model must take it as [-1], and takes %s; remove allow_ragged_batch",
				d, shapeText(own.Shape))
		}
		return nil
	}
	item := own.Shape
	if size := d.config.GetMaxBatchSize(); size > 0 {
		if len(item) == 0 || item[0] != -1 {
			return d.config.at("max_batch_size").errorf("max_batch_size is %d, but %s is %s in the model, with no free first axis; "+
				"set max_batch_size to 0 and its dims to %[3]s, or export the model with a dynamic batch", size, d, shapeText(item))
		}
		item = item[1:]
	}
	if fixed, free := countAxes(*d.dims); len(item) == 0 && *d.reshape == nil && fixed == 1 && free == 0 {
		// Clients cannot send a tensor with no axes, so they see one of a single element.
		*d.reshape = &configpb.ModelTensorReshape{}
		if len(*d.dims) == 0 {
			*d.dims = []int64{1}
		}
	}
	if len(*d.dims) == 0 {
		*d.dims = slices.Clone(item)
	}
	return d.narrow(own.Shape, item)
}

// narrow fixes the free sizes that the model has fixed. item is its shape without the batch axis.
func (d declaration) narrow(own, item []int64) error {
	shape, field := *d.dims, "dims"
	if *d.reshape != nil {
		shape, field = (*d.reshape).GetShape(), "reshape"
	}
	if !shapesAgree(shape, item) {
		return d.at(field).errorf("%s has shape %s here, but %s in the model; with max_batch_size %d, its %s must be %s",
			d, shapeText(d.inner().Shape), shapeText(own), d.config.GetMaxBatchSize(), field, shapeText(item))
	}
	outer := *d.dims
	for i, size := range shape {
		if size == -1 { // the free sizes of dims and reshape pair up in order
			at := slices.Index(outer, -1)
			shape[i], outer[at], outer = item[i], item[i], outer[at+1:]
		}
	}
	return nil
}

func shapesAgree(a, b []int64) bool {
	return slices.EqualFunc(a, b, func(x, y int64) bool { return x == y || x == -1 || y == -1 })
}

// completeScheduler turns dynamic batching on where Triton's ONNX and TensorRT backends do.
func (c *config) completeScheduler() {
	if c.GetMaxBatchSize() > 1 && c.GetSchedulingChoice() == nil {
		c.SchedulingChoice = &configpb.ModelConfig_DynamicBatching{DynamicBatching: &configpb.ModelDynamicBatching{}}
	}
}

// fillDefaults writes out the rest of what Triton reports for settings that were left out.
func (c *config) fillDefaults() {
	if c.GetVersionPolicy().GetPolicyChoice() == nil {
		latest := &configpb.ModelVersionPolicy_Latest{NumVersions: 1}
		c.VersionPolicy = &configpb.ModelVersionPolicy{PolicyChoice: &configpb.ModelVersionPolicy_Latest_{Latest: latest}}
	}
	if c.isEnsemble() {
		c.Platform = ensemblePlatform
		return
	}
	if batching := c.GetDynamicBatching(); batching != nil && len(batching.GetPreferredBatchSize()) == 0 && c.GetMaxBatchSize() > 0 {
		batching.PreferredBatchSize = []int32{c.GetMaxBatchSize()}
	}
	if oldest := c.GetSequenceBatching().GetOldest(); oldest != nil && len(oldest.GetPreferredBatchSize()) == 0 && c.GetMaxBatchSize() > 0 {
		oldest.PreferredBatchSize = []int32{c.GetMaxBatchSize()}
	}
	if c.GetOptimization() == nil {
		c.Optimization = &configpb.ModelOptimizationPolicy{}
	}
	for _, pinned := range []**configpb.ModelOptimizationPolicy_PinnedMemoryBuffer{&c.Optimization.InputPinnedMemory, &c.Optimization.OutputPinnedMemory} {
		if *pinned == nil {
			*pinned = &configpb.ModelOptimizationPolicy_PinnedMemoryBuffer{Enable: true}
		}
	}
}
