package engines

import (
	"errors"
	"log/slog"
	"strings"
	"testing"

	"gantry/pipeline/infer"
)

func TestChoiceOfEngine(t *testing.T) {
	spec := seededModel(t)
	noRuntime := errors.New("no runtime")
	refusing := func() *fakeGPU { return &fakeGPU{loadErr: errors.New("no operator Erf")} }
	lost := func() *fakeGPU { return &fakeGPU{loadErr: infer.Errorf(infer.ErrDeviceLost, "fell off the bus")} }
	on := func(engine string) Config { return Config{Engine: engine} }
	for name, c := range map[string]struct {
		machine
		engine, reason string
	}{
		"auto with one GPU engine": {machine{cuda: &fakeGPU{}}, CUDA, "tensorrt: tensorrt is not installed"},
		"auto moves on":            {machine{cuda: refusing(), tensorRT: &fakeGPU{}}, TensorRT, "cuda: no operator Erf"},
		"auto moves on to the CPU": {machine{cuda: refusing()}, CPU, "cuda: no operator Erf"},
		"auto without a GPU":       {machine{cuda: &fakeGPU{openErr: errors.New("no driver")}}, CPU, "cuda: no driver"},
		"auto with nothing left":   {machine{cuda: refusing(), noRuntime: noRuntime}, "", "cuda: no operator Erf; cpu: no runtime"},
		"auto with nothing":        {machine{noRuntime: noRuntime}, "", "cpu: no runtime; cuda: cuda is not installed; tensorrt: "},
		"auto with a lost card":    {machine{cuda: lost(), tensorRT: &fakeGPU{}}, "", "engine cuda: fell off the bus"},
		"cuda never moves on":      {machine{config: on(CUDA), cuda: refusing(), tensorRT: &fakeGPU{}}, "", "engine cuda: no operator Erf"},
		"tensorrt by name":         {machine{config: on(TensorRT), cuda: &fakeGPU{}, tensorRT: &fakeGPU{}}, TensorRT, ""},
		"tensorrt is missing":      {machine{config: on(TensorRT), cuda: &fakeGPU{}}, "", "engine tensorrt: tensorrt is not installed"},
		"cpu leaves the GPU":       {machine{config: on(CPU), cuda: &fakeGPU{}}, CPU, ""},
		"cpu without a runtime":    {machine{config: on(CPU), noRuntime: noRuntime}, "", "engine cpu: no runtime"},
		"unknown":                  {machine{config: on("gpu")}, "", "choose one of auto, tensorrt, cuda, cpu"},
	} {
		t.Run(name, func(t *testing.T) {
			o := c.load(t, "onnxruntime", spec)
			if o.expect(t, c.engine, c.reason); strings.Contains(o.log, "timing") {
				t.Errorf("an engine with no rival was timed: %s", o.log)
			}
		})
	}
}

func TestInstanceGroupKinds(t *testing.T) {
	onCPU := seededModel(t)
	onGPU := onCPU
	onCPU.OnCPU, onGPU.OnGPU = true, true
	for _, engine := range []string{Auto, CUDA} {
		card := &fakeGPU{}
		machine{config: Config{Engine: engine}, cuda: card}.load(t, "onnxruntime", onCPU).expect(t, CPU, "KIND_CPU")
		if card.loads != 0 {
			t.Errorf("%s: a KIND_CPU model was loaded on the GPU", engine)
		}
	}
	machine{cuda: &fakeGPU{}}.load(t, "onnxruntime", onGPU).expect(t, CUDA)
	machine{}.load(t, "onnxruntime", onGPU).expect(t, "", "cuda is not installed", "use KIND_AUTO")
}

func TestPlanWithoutTensorRTSaysWhatToDo(t *testing.T) {
	spec := infer.Spec{Name: "plan"}
	machine{cuda: &fakeGPU{}}.load(t, "tensorrt", spec).expect(t, "", "tensorrt is not installed", "model.onnx")
	machine{config: Config{Engine: CPU}}.load(t, "tensorrt", spec).expect(t, "", "tensorrt or auto, not cpu", "model.onnx")
	spec.OnCPU = true
	machine{tensorRT: &fakeGPU{}}.load(t, "tensorrt", spec).expect(t, "", "KIND_CPU")
}

func TestAutoLoadsOnAnyMachine(t *testing.T) {
	set := must(Open(t.Context(), Config{Engine: Auto, CacheDir: t.TempDir()}, slog.New(slog.DiscardHandler)))
	executor := must(set.Backends()["onnxruntime"].Load(t.Context(), seededModel(t)))
	choice := set.Choices()[0]
	if _, err := set.MemoryUsed(); choice.Engine == CPU && (len(choice.PassedOver) != 2 || set.Tuning()) || choice.Engine != CPU && err != nil {
		t.Errorf("chose %+v; memory: %v", choice, err)
	}
	if err := errors.Join(executor.Close(), set.Close()); err != nil {
		t.Error(err)
	}
}
