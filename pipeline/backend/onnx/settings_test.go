package onnx

import (
	"bytes"
	"log/slog"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"gantry/internal/testmodel"
	"gantry/pipeline/infer"
	"gantry/pipeline/internal/native/library"
	"gantry/pipeline/internal/native/ort"
	"gantry/pipeline/tensor"
)

type texts = map[string]string

func onGPU(name string, parameters texts) []infer.Accelerator {
	return []infer.Accelerator{{Name: name, GPU: true, Parameters: parameters}}
}

func TestSettingsAreActedOnOrWarnedAbout(t *testing.T) {
	spec := infer.Spec{
		File: writeModel(t, testmodel.Negate(tensor.FP32, 1, 1)), GraphLevel: 2, Accelerators: onGPU("tensorrt", texts{"precision_mode": "FP16"}),
		BackendSettings: texts{"default-max-batch-size": "8", "speed": "11"},
		Parameters: texts{
			threadsParameter: "3", branchParameter: "2", "execution_mode": "1", "enable_mem_pattern": "false", "enable_mem_arena": "1",
			shrinkParameter: "cpu:0;gpu:0", deviceParameter: "1", "metadata": "{}", "colour": "red",
		},
	}
	want := ort.Options{
		Threads: 3, BranchThreads: 2, Parallel: true, NoPattern: true, Optimizations: ort.NoOptimizations, ShrinkArenas: "cpu:0",
		Settings: texts{deviceParameter: "1"},
	}
	if got, err := newSettings(spec, nil).forCPU(1); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
	var logged bytes.Buffer
	model, err := tryLoad(t, spec, slog.New(slog.NewTextHandler(&logged, nil)))
	if err != nil {
		t.Fatal(err)
	}
	expectFloats(t, execute(t, model, infer.Tensors{"INPUT0": row(t, 1)})[0], "OUTPUT0", -1)
	for _, setting := range []string{"parameter colour", "--backend-config speed", "gpu_execution_accelerator tensorrt", "no arena gpu:0"} {
		if !strings.Contains(logged.String(), setting) || strings.Count(logged.String(), "\n") != 4 {
			t.Errorf("want four warnings, one of %s; got\n%s", setting, &logged)
		}
	}
	spec.BackendSettings = texts{globalPool: "1", threadsParameter: "5"}
	if got, err := newSettings(spec, nil).forCPU(1); err != nil || got.Threads != 5 {
		t.Errorf("the global pool gave %+v, %v", got, err)
	}
}

func TestBadSettingsFailTheLoad(t *testing.T) {
	for want, spec := range map[string]infer.Spec{
		`intra_op_thread_count is "many"`: {Parameters: texts{threadsParameter: "many"}},
		`enable_mem_arena is "maybe"`:     {Parameters: texts{"enable_mem_arena": "maybe"}},
		`shrinkage is "all"`:              {Parameters: texts{shrinkParameter: "all"}},
		`"abacus" is unknown`:             {Accelerators: onGPU("abacus", nil)},
	} {
		if _, err := tryLoad(t, spec, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	for want, parameters := range map[string]texts{
		`"trt_fp16_enable" is unknown`: {"trt_fp16_enable": "1"}, `precision_mode is "fp16"`: {"precision_mode": "fp16"},
		`trt_dla_core is "x"`: {"trt_dla_core": "x"},
	} {
		if _, _, err := tensorRTOptions(parameters); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

// The CPU's device stands in for both providers, on a machine of two cards.
func TestProvidersGetTritonsSettingsOnEachCard(t *testing.T) {
	if _, err := ort.Open(library.Dirs()); err != nil {
		t.Fatal(err)
	}
	spec := infer.Spec{
		File: writeModel(t, testmodel.Negate(tensor.FP32, -1, 1)), MaxBatchSize: 4, GPUs: []int{infer.EveryGPU},
		Parameters: texts{"cudnn_conv_algo_search": "1", "gpu_mem_limit": "4096"},
		Accelerators: slices.Concat(onGPU("cuda", texts{"use_tf32": "0", "gpu_mem_limit": "1"}),
			onGPU("tensorrt", texts{"precision_mode": "FP16", "max_workspace_size_bytes": "512", "trt_engine_cache_enable": "true"})),
	}
	providers := Providers(spec, tensor.NewPool(nil), nil)
	if len(providers) != 2 || len(Providers(infer.Spec{}, nil, nil)) != 1 {
		t.Fatalf("TensorRT must be tried only where it is asked for: %v", providers)
	}
	p := providers[0]
	if _, err := p.Load(t.Context(), spec); !ProvidersInstalled() && (err == nil || !strings.Contains(err.Error(), "is not installed")) {
		t.Errorf("got %v", err)
	}
	var asked []ort.Provider
	p.prepare = func(bool) (int, error) { return 2, nil }
	p.open = func(file *modelFile, options ort.Options, pool *tensor.Pool) (*ort.Session, error) {
		asked, options.Providers = append(asked, options.Providers...), []ort.Provider{{Name: ort.CPU}}
		return file.open(options, pool)
	}
	model, err := p.Load(t.Context(), spec)
	if err != nil {
		t.Fatal(err)
	}
	defer model.Close()
	if d := model.Describe(); d.Instances != 2 || !d.Placed || d.Engine != "onnxruntime-tensorrt" || d.Precision != "fp16" || len(asked) != 4 {
		t.Fatalf("described as %+v, after asking for %v", d, asked)
	}
	if asked[0].Options["device_id"] != "0" || asked[2].Name != ort.TensorRT || asked[3].Name != ort.CUDA ||
		!maps.Equal(asked[2].Options, texts{"device_id": "1", "trt_fp16_enable": "1", "trt_max_workspace_size": "512", "trt_engine_cache_enable": "1"}) ||
		!maps.Equal(asked[3].Options, texts{"device_id": "1", "use_tf32": "0", "gpu_mem_limit": "4096", "cudnn_conv_algo_search": "HEURISTIC"}) {
		t.Errorf("asked for %v", asked)
	}
	for range 3 {
		expectFloats(t, execute(t, model, infer.Tensors{"INPUT0": row(t, 1)}, infer.Tensors{"INPUT0": row(t, 2)})[1], "OUTPUT0", -2)
	}
	spec.GPUs = []int{2}
	if _, err := p.Load(t.Context(), spec); err == nil || !strings.Contains(err.Error(), "no GPU 2") {
		t.Errorf("got %v", err)
	}
}
