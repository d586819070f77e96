package repository

import (
	"fmt"
	"slices"

	"gantry/internal/tritonpb/configpb"
	"gantry/pipeline/infer"
)

const maxInstances = 1024

// instanceCount is what the groups ask for of an engine with one device.
func (c *config) instanceCount() (count int) {
	for _, group := range c.GetInstanceGroup() {
		count += int(max(group.GetCount(), 1))
	}
	return count
}

// placeInstances reads the groups as Triton does: count is for each of the gpus, and no gpus means all.
func (c *config) placeInstances(spec *infer.Spec) error {
	fault := func(format string, args ...any) error {
		return fmt.Errorf("%s: instance_group %s", c.place("instance_group"), fmt.Sprintf(format, args...))
	}
	if c.instanceCount() > maxInstances {
		return fault("asks for %d instances; the limit is %d", c.instanceCount(), maxInstances)
	}
	for _, group := range c.GetInstanceGroup() {
		kind, gpus := group.GetKind(), group.GetGpus()
		switch {
		case kind == configpb.ModelInstanceGroup_KIND_MODEL:
			return fault("has KIND_MODEL, which is not supported; use KIND_GPU, KIND_CPU or KIND_AUTO")
		case kind == configpb.ModelInstanceGroup_KIND_CPU && len(gpus) > 0:
			return fault("has KIND_CPU and gpus; remove one of them")
		case kind == configpb.ModelInstanceGroup_KIND_CPU:
			spec.OnCPU = true
			continue
		case len(gpus) == 0:
			gpus = []int32{infer.EveryGPU}
		case slices.Min(gpus) < 0:
			return fault("has gpus %v; they count from 0", gpus)
		}
		spec.OnGPU = spec.OnGPU || kind == configpb.ModelInstanceGroup_KIND_GPU
		for _, gpu := range gpus {
			spec.GPUs = append(spec.GPUs, slices.Repeat([]int{int(gpu)}, int(max(group.GetCount(), 1)))...)
		}
	}
	if spec.OnCPU && len(spec.GPUs) > 0 {
		return fault("mixes KIND_CPU with other kinds; a model runs on one engine, so keep one kind")
	}
	return nil
}
