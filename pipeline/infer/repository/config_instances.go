package repository

import (
	"cmp"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"gantry/internal/tritonpb/configpb"
	"gantry/internal/tritonpb/configpb/pbtxt"
	"gantry/pipeline/infer"
)

const (
	maxInstances = 1024
	// onnxCPUInstances is the count that Triton gives an ONNX model's group on the CPU. Elsewhere it is 1.
	onnxCPUInstances = 2
	cpuEngine        = "cpu"

	kindAuto = configpb.ModelInstanceGroup_KIND_AUTO
	kindGPU  = configpb.ModelInstanceGroup_KIND_GPU
	kindCPU  = configpb.ModelInstanceGroup_KIND_CPU
)

type instanceGroup = configpb.ModelInstanceGroup

func (c *config) checkGroups() error {
	total := 0
	for i, group := range c.GetInstanceGroup() {
		at := func(field string) place { return c.at("instance_group", pbtxt.Item(i), field) }
		total += int(max(group.GetCount(), 1)) * max(len(group.GetGpus()), 1)
		switch gpus := group.GetGpus(); {
		case group.GetCount() < 0:
			return at("count").errorf("count is %d, and must be 1 or more", group.GetCount())
		case total > maxInstances:
			return at("count").errorf("instance_group asks for %d instances; the limit is %d", total, maxInstances)
		case len(gpus) > 0 && group.GetKind() == kindCPU:
			return at("gpus").errorf("instance_group has KIND_CPU and gpus; remove one of them")
		case len(gpus) > 0 && slices.Min(gpus) < 0:
			return at("gpus").errorf("instance_group has gpus %v; they count from 0", gpus)
		}
	}
	if len(c.GetInstanceGroup()) > 0 && len(c.activeGroups()) == 0 {
		return c.at("instance_group", "passive").errorf("every instance_group is passive, so no request would be answered; remove passive from one")
	}
	return nil
}

// activeGroups leaves out the passive ones, which get no work and so need not be loaded.
func (c *config) activeGroups() []*instanceGroup {
	return slices.DeleteFunc(slices.Clone(c.GetInstanceGroup()), (*instanceGroup).GetPassive)
}

func (c *config) groupCount(group *instanceGroup, onCPU bool) int {
	if group.GetCount() == 0 && onCPU && c.GetBackend() == onnxBackend {
		return onnxCPUInstances
	}
	return int(max(group.GetCount(), 1))
}

// instanceCount is what the groups ask for of an engine with one device, or 0 to leave that to the engine.
func (c *config) instanceCount(onCPU bool) (count int) {
	if len(c.GetInstanceGroup()) == 0 && c.GetSequenceBatching() != nil && onCPU {
		// Instances decide how many sequences can be open, and clients count on Triton's number.
		return c.groupCount(nil, onCPU)
	}
	for _, group := range c.activeGroups() {
		count += c.groupCount(group, onCPU)
	}
	return min(count, maxInstances)
}

// placeInstances reads the groups as Triton does: count is for each of the gpus, and no gpus means all.
func (c *config) placeInstances(spec *infer.Spec) {
	groups := c.activeGroups()
	for _, group := range groups {
		if group.GetKind() == kindCPU {
			continue
		}
		gpus := group.GetGpus()
		if len(gpus) == 0 {
			gpus = []int32{infer.EveryGPU}
		}
		spec.OnGPU = spec.OnGPU || group.GetKind() == kindGPU
		for _, gpu := range gpus {
			spec.GPUs = append(spec.GPUs, slices.Repeat([]int{int(gpu)}, c.groupCount(group, false))...)
		}
	}
	spec.OnCPU, spec.Instances = len(groups) > 0 && len(spec.GPUs) == 0, c.instanceCount(true)
}

// wideExecutor offers more instances than its executor would by itself.
type wideExecutor struct {
	infer.Executor
	description infer.Description
}

func (e wideExecutor) Describe() infer.Description { return e.description }

// widened gives the cpu engine as many instances as the config asks for. It can run any number on one copy of the weights.
func (c *config) widened(executor infer.Executor) infer.Executor {
	own, asked := executor.Describe(), c.instanceCount(true)
	if own.Engine != cpuEngine || asked <= own.Instances {
		return executor
	}
	own.Instances = asked
	return wideExecutor{executor, own}
}

func runsOnGPU(own infer.Description) bool {
	return own.Engine != "" && own.Engine != cpuEngine && own.Engine != remoteBackend
}

// instanceLimit is how many batches may run at once, or 0 for as many as the executor offers.
func (b *builder) instanceLimit(own infer.Description) int {
	if i := slices.IndexFunc(b.GetInstanceGroup(), func(g *instanceGroup) bool { return g.GetKind() == kindCPU && !g.GetPassive() }); i >= 0 && runsOnGPU(own) {
		b.warn(b.at("instance_group", pbtxt.Item(i)), "the KIND_CPU group, as a model runs on one engine, and this one is on the GPU")
	}
	if own.Placed {
		return 0
	}
	asked := b.instanceCount(!runsOnGPU(own))
	if possible := max(own.Instances, 1); asked > possible && len(b.GetInstanceGroup()) > 0 {
		b.warn(b.at("instance_group"), "instance_group asks for %d instances, and the engine runs %d", asked, possible)
	}
	return asked
}

// reportGroups fills in the names, kinds and counts. Without groups, it reports one for the instances that run.
func (c *config) reportGroups(running infer.Description) {
	onGPU := runsOnGPU(running)
	if len(c.GetInstanceGroup()) == 0 {
		c.InstanceGroup = []*instanceGroup{{Name: c.GetName(), Count: int32(running.Instances)}}
		if onGPU { // left to itself, an engine uses the first card
			c.InstanceGroup[0].Gpus = []int32{0}
		}
	}
	for i, group := range c.GetInstanceGroup() {
		group.Name = cmp.Or(group.GetName(), fmt.Sprintf("%s_%d", c.GetName(), i))
		if group.GetKind() == kindAuto && onGPU {
			group.Kind = kindGPU
		} else if group.GetKind() == kindAuto {
			group.Kind, group.Gpus = kindCPU, nil
		}
		group.Count = int32(c.groupCount(group, group.GetKind() == kindCPU))
	}
}

// rateClaim is what each batch must hold, or nil. A model has one queue, so it has one claim: its first group's.
func (b *builder) rateClaim(own infer.Description) *infer.RateClaim {
	var first *instanceGroup
	for i, group := range b.GetInstanceGroup() {
		at := b.at("instance_group", pbtxt.Item(i), "rate_limiter")
		switch {
		case group.GetRateLimiter() == nil || group.GetPassive():
		case b.options.RateLimiter == nil:
			b.warn(at, "rate_limiter, without --rate-limit=execution_count")
		case first == nil:
			first = group
		case !proto.Equal(first.GetRateLimiter(), group.GetRateLimiter()):
			b.warn(at, "rate_limiter, as that of the first group holds for the whole model")
		}
	}
	if first == nil {
		return nil
	}
	device := infer.EveryGPU // which in a claim is the CPU
	if runsOnGPU(own) {
		device = int(cmp.Or(first.GetGpus()[:min(len(first.GetGpus()), 1)]...))
	}
	claim := &infer.RateClaim{Limiter: b.options.RateLimiter, Priority: int(first.GetRateLimiter().GetPriority())}
	for _, r := range first.GetRateLimiter().GetResources() {
		claim.Resources = append(claim.Resources, infer.Resource{Name: r.GetName(), Count: int(r.GetCount()), Global: r.GetGlobal(), Device: device})
	}
	return claim
}
