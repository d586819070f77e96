// Package builtin is the backend "gantry": the steps around a detector or a classifier in its ensemble, on the CPU.
package builtin

import (
	"context"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"

	"gantry/pipeline/decode"
	"gantry/pipeline/infer"
	"gantry/pipeline/tensor"
)

// stepParameter is the parameter of config.pbtxt that says which step a model is.
const stepParameter = "step"

type backend struct {
	pool *tensor.Pool
	gpu  *decode.GPU
}

// New returns the backend. Its steps take their outputs from the pool.
// JPEGs are decoded on the GPU where that is faster, unless gpu is nil.
func New(pool *tensor.Pool, gpu *decode.GPU) infer.Backend { return &backend{pool: pool, gpu: gpu} }

func (b *backend) Load(_ context.Context, spec infer.Spec) (infer.Executor, error) {
	if spec.MaxBatchSize != 0 {
		return nil, fmt.Errorf("max_batch_size is %d, but a built-in step takes one picture at a time; set it to 0", spec.MaxBatchSize)
	}
	switch step := spec.Parameters[stepParameter]; step {
	case "decode":
		fit, err := readDecodeFit(spec.Dir)
		if err != nil {
			return nil, err
		}
		return newDecoder(b.pool, b.gpu, fit, spec.Parameters)
	case "letterbox", "nms":
		network, err := ReadNetwork(spec.Dir)
		if err != nil {
			return nil, err
		}
		if step == "nms" {
			return newNMS(b.pool, network, spec.Parameters)
		}
		return newLetterbox(b.pool, network, spec.Parameters)
	case "preprocess":
		return newPreprocessor(b.pool, spec)
	case "classify":
		return newClassify(b.pool, spec)
	case "crops":
		return newCrops(b.pool, spec)
	default:
		return nil, fmt.Errorf("parameter %s is %q, must be decode, letterbox, nms, preprocess, classify or crops", stepParameter, step)
	}
}

// checkParameters refuses any parameter but the step's name and those known.
func checkParameters(parameters map[string]string, known ...string) error {
	known = append([]string{stepParameter}, known...)
	for _, name := range slices.Sorted(maps.Keys(parameters)) {
		if !slices.Contains(known, name) {
			return fmt.Errorf("unknown parameter %q; the %s step takes only %s", name, parameters[stepParameter], strings.Join(known, ", "))
		}
	}
	return nil
}

// describe gives a step an instance for each core, and no batches, since each request is work for one core.
func describe(inputs, outputs []infer.TensorInfo) infer.Description {
	return infer.Description{Inputs: inputs, Outputs: outputs, Instances: runtime.GOMAXPROCS(0), UsefulBatchSize: 1}
}

func executeEach(batch []*infer.Request, execute func(*infer.Request) (infer.Tensors, error)) []infer.Result {
	results := make([]infer.Result, len(batch))
	for i, request := range batch {
		results[i].Outputs, results[i].Err = execute(request)
	}
	return results
}
