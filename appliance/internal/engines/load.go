package engines

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"gantry/pipeline/infer"
)

// loadNetwork gives an ONNX model to the best engine that can run it.
func (s *Set) loadNetwork(ctx context.Context, spec infer.Spec) (infer.Executor, error) {
	var executor infer.Executor
	var err error
	passedOver := slices.Clone(s.absent)
	switch {
	case spec.OnCPU:
		passedOver = nil
		for _, e := range s.gpus {
			passedOver = append(passedOver, PassedOver{e.name, "instance_group asks for KIND_CPU"})
		}
	case len(s.gpus) > 0:
		c := &contest{Set: s, spec: spec, log: s.log.With("model", spec.Name)}
		if executor, err = c.run(ctx); err != nil {
			return nil, err
		}
		passedOver = append(passedOver, c.passedOver...)
	}
	if executor == nil {
		if executor, err = s.loadOnCPU(ctx, spec, passedOver); err != nil {
			return nil, err
		}
	}
	s.loaded.record(spec.Name, executor, passedOver)
	return executor, nil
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
				s.loaded.record(spec.Name, executor, nil)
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
