//go:build gpu

package cuda

import (
	"errors"
	"testing"

	"gantry/internal/testenv"
	"gantry/pipeline/infer"
	"gantry/pipeline/internal/layers"
	"gantry/pipeline/internal/layers/layerstest"
	"gantry/pipeline/tensor"
)

func checkAgainstCPU(t *testing.T, e *executor, spec infer.Spec, inputs infer.Tensors) {
	t.Helper()
	tolerance := 1e-4
	if e.replicas[0].half() {
		tolerance = 5e-3
	}
	result := e.Execute([]*infer.Request{{Inputs: inputs}})[0]
	if result.Err != nil {
		t.Fatal(result.Err)
	}
	defer result.Outputs.Release()
	for name, want := range layerstest.Reference(t, spec, inputs) {
		if off := layerstest.RelativeError(tensor.Values[float32](result.Outputs[name]), tensor.Values[float32](want)); off > tolerance {
			t.Errorf("output %s of %v is off by %g", name, want.Shape, off)
		}
	}
}

func TestEveryOperatorAgreesWithTheCPU(t *testing.T) {
	inBothFormats(t, func(t *testing.T, b *Backend) {
		for seed := range uint64(4) {
			model := layerstest.Graph(seed)
			model.Inputs[0].Shape = []int64{-1, 3, 22, 38}
			spec := layerstest.Spec(t, model)
			spec.MaxBatchSize = 1
			checkAgainstCPU(t, load(t, b, spec), spec, layerstest.Pictures(t, seed, 3, 22, 38))
		}
	})
}

func TestNetworkCalledDirectly(t *testing.T) {
	spec := networkSpec(addModel(t, testenv.Data(t, "models/yolov8s.pt")))
	inBothFormats(t, func(t *testing.T, b *Backend) {
		e := load(t, b, spec)
		inputs := layerstest.Pictures(t, 1, 3, 384, 640)
		checkAgainstCPU(t, e, spec, inputs) // drafted, and in parts
		if err := e.replicas[0].shelf.await(t.Context(), order{layers.Shape{Batch: 4, Height: 384, Width: 640}, true}); err != nil {
			t.Fatal(err)
		}
		checkAgainstCPU(t, e, spec, inputs)

		result := e.Execute([]*infer.Request{{Inputs: layerstest.Pictures(t, 1, 1, 360, 640)}})[0]
		if !errors.Is(result.Err, infer.ErrInvalid) {
			t.Errorf("a size off the stride gave %v", result.Err)
		}
	})
}
