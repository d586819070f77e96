package engines

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"gantry/pipeline/backend/onnx"
	"gantry/pipeline/infer"
)

// loadNetwork gives an ONNX model to the best engine that can run it.
func (s *Set) loadNetwork(ctx context.Context, spec infer.Spec) (infer.Executor, error) {
	var executor infer.Executor
	var err error
	passedOver := slices.Clone(s.absent)
	spec.File = onnx.File(spec)
	switch {
	case spec.OnCPU:
		passedOver = nil
		for _, e := range s.gpus {
			passedOver = append(passedOver, PassedOver{e.name, "instance_group asks for KIND_CPU"})
		}
	default:
		c := &contest{Set: s, spec: spec, log: s.log.With("model", spec.Name)}
		if executor, err = c.findGPU(ctx); err != nil {
			return nil, err
		}
		passedOver = append(passedOver, c.passedOver...)
	}
	if executor == nil {
		if executor, err = s.loadOnCPU(ctx, spec, passedOver); err != nil {
			return nil, err
		}
	}
	s.loaded.record(spec, executor, passedOver)
	return executor, nil
}

// findGPU tries Gantry's own engines, and then ONNX Runtime's providers. It returns nil if all are passed over.
func (c *contest) findGPU(ctx context.Context) (infer.Executor, error) {
	if len(c.gpus) > 0 {
		executor, err := c.run(ctx, c.enter()...)
		if executor != nil {
			c.warnOfRuntimeSettings(executor.Describe().Engine)
		}
		if executor != nil || err != nil {
			return executor, err
		}
	}
	if c.asked != Auto || c.providers == nil {
		return nil, nil
	}
	providers, installed := c.providers(c.spec, c.pool)
	if !installed && len(c.gpus) == 0 { // a machine with no GPU has said so once already
		return nil, nil
	}
	for _, provider := range providers {
		if executor, err := c.run(ctx, provider); executor != nil || err != nil {
			return executor, err
		}
	}
	return nil, nil
}

// warnOfRuntimeSettings names the settings that are ONNX Runtime's, for a model that another engine has taken.
func (c *contest) warnOfRuntimeSettings(engine string) {
	var settings []string
	for _, accelerator := range c.spec.Accelerators {
		settings = append(settings, "execution accelerator "+accelerator.Name)
	}
	if c.spec.GraphLevel != 0 {
		settings = append(settings, "optimization.graph.level")
	}
	for _, name := range slices.Sorted(maps.Keys(c.spec.Parameters)) {
		if onnx.ReadsParameter(name) {
			settings = append(settings, "parameter "+name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.spec.BackendSettings)) {
		if name != "default-max-batch-size" {
			settings = append(settings, "--backend-config "+name)
		}
	}
	for _, setting := range settings {
		c.log.Warn("setting has no effect", "engine", engine, "setting", setting)
	}
}

func (s *Set) loadOnCPU(ctx context.Context, spec infer.Spec, passedOver []PassedOver) (executor infer.Executor, err error) {
	switch {
	case spec.OnGPU:
		err = errors.New("instance_group asks for KIND_GPU; use KIND_AUTO to allow the CPU")
	case s.noCPU != nil:
		err = s.noCPU
	default:
		executor, err = s.cpu.Load(ctx, spec)
	}
	switch {
	case err == nil:
		return executor, nil
	case len(passedOver) == 0 || spec.OnCPU || len(s.gpus) == 0 && !spec.OnGPU:
		return nil, fmt.Errorf("engine cpu: %w", err)
	}
	return nil, fmt.Errorf("no engine can run it: %s; cpu: %w", listReasons(passedOver), err)
}

// loadPlan loads Triton's model.plan, which only TensorRT can run, and so nothing can test.
func (s *Set) loadPlan(ctx context.Context, spec infer.Spec) (infer.Executor, error) {
	const instead = `put the model.onnx that the plan was built from in its place, and set backend "onnxruntime"`
	if spec.OnCPU {
		return nil, errors.New("instance_group asks for KIND_CPU, where a TensorRT plan cannot run; remove that, or " + instead)
	}
	for _, e := range s.gpus {
		if tensorRT, ok := e.gpu.(interface{ Plans() infer.Backend }); ok {
			executor, err := tensorRT.Plans().Load(ctx, spec)
			if err == nil {
				s.loaded.record(spec, executor, nil)
			}
			return executor, err
		}
	}
	for _, absent := range s.absent {
		if absent.Engine == TensorRT {
			return nil, fmt.Errorf("a plan needs the tensorrt engine, which cannot run here (%s); to use another engine, %s", absent.Reason, instead)
		}
	}
	return nil, fmt.Errorf("a plan needs the engine tensorrt or auto, not %s; choose one of those, or %s", s.asked, instead)
}
