package engines

import (
	"errors"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"gantry/internal/testmodel"
	"gantry/pipeline/infer"
	"gantry/pipeline/tensor"
)

// encoder has a text model's signature: several INT64 inputs of free length, and outputs of two types.
func encoder(t *testing.T) infer.Spec {
	t.Helper()
	dir := t.TempDir()
	testmodel.Install(t, dir, "net", 1, testmodel.ONNX(
		testmodel.Input("ids", tensor.Int64, -1, -1), testmodel.Input("mask", tensor.Int64, -1, -1),
		testmodel.Output("output0", tensor.FP32, -1, -1), testmodel.Output("kept", tensor.Int64, -1, -1),
		testmodel.Constant[float32]("table", tensor.FP32, []int64{2}, 3, 5),
		testmodel.Node("Mul", []string{"ids", "mask"}, "kept"), testmodel.Node("Gather", []string{"table", "kept"}, "output0")), "")
	return infer.Spec{Name: "net", Dir: filepath.Join(dir, "net", "1"), MaxBatchSize: 2}
}

func TestModelThatIsNoDetectorIsTestedAndTimed(t *testing.T) {
	spec := encoder(t)
	spec.GraphLevel = 1
	o := machine{config: Config{Engine: CUDA}, cuda: &fakeGPU{}}.load(t, "onnxruntime", spec)
	if o.expect(t, CUDA); !strings.Contains(o.log, "self-test passed") || !strings.Contains(o.log, "engine=cuda setting=optimization.graph.level") {
		t.Errorf("log: %s", o.log)
	}
	machine{cuda: &fakeGPU{bend: func(p []float32, _ int) { scale(p, 2) }}}.load(t, "onnxruntime", spec).expect(t, CPU, "values that are 100.0% from")
	synctest.Test(t, func(t *testing.T) {
		machine{cuda: &fakeGPU{perBatch: time.Second}, tensorRT: &fakeGPU{perBatch: time.Millisecond}}.
			load(t, "onnxruntime", spec).expect(t, TensorRT, "cuda: slower")
	})
}

func TestProvidersComeBetweenTheGPUEnginesAndTheCPU(t *testing.T) {
	spec := encoder(t)
	declines := func(card string) *fakeGPU { return &fakeGPU{card: card, loadErr: errors.New("no such operator")} }
	wrong := &fakeGPU{card: "first", bend: func(p []float32, _ int) { clear(p) }}
	machine{cuda: declines(""), providers: []*fakeGPU{wrong, {card: "second"}}}.
		load(t, "onnxruntime", spec).expect(t, "second", "cuda: no such operator", "first: failed its self-test")
	machine{providers: []*fakeGPU{declines("first")}}.load(t, "onnxruntime", spec).expect(t, CPU, "first: no such operator")

	unused := &fakeGPU{card: "unused"}
	providers := []*fakeGPU{unused}
	machine{cuda: &fakeGPU{}, providers: providers}.load(t, "onnxruntime", spec).expect(t, CUDA)
	machine{config: Config{Engine: CPU}, providers: providers}.load(t, "onnxruntime", spec).expect(t, CPU)
	machine{config: Config{Engine: CUDA}, cuda: declines(""), providers: providers}.load(t, "onnxruntime", spec).expect(t, "", "choose the engine auto")
	spec.OnCPU = true
	machine{providers: providers}.load(t, "onnxruntime", spec).expect(t, CPU)
	if unused.loads != 0 || wrong.open != 0 {
		t.Errorf("%d needless loads, and %d models left open", unused.loads, wrong.open)
	}
}
