//go:build tensorrt

package onnx

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gantry/internal/testenv"
	"gantry/internal/testmodel"
	"gantry/pipeline/infer"
	"gantry/pipeline/internal/native/library"
	"gantry/pipeline/internal/native/ort"
	"gantry/pipeline/tensor"
)

// gpuWheel is the folder of ONNX Runtime's GPU build, which `make tensorrt-test` unpacks.
func gpuWheel() string { return filepath.Join(testenv.Root(), ".cache", "tensorrt", "gpu") }

func TestWheelProvidersKnowOurOptions(t *testing.T) {
	parameters := texts{"max_workspace_size_bytes": "1", "int8_calibration_table_name": "t", "int8_use_native_calibration_table": "1"}
	for _, key := range slices.Concat(tensorRTFlags, tensorRTNumbers, tensorRTTexts) {
		parameters[key] = "1"
	}
	words := map[string][]string{}
	for _, parameters["precision_mode"] = range []string{"FP16", "BF16", "INT8"} {
		options, _, err := tensorRTOptions(parameters)
		if err != nil {
			t.Fatal(err)
		}
		for key := range options {
			words[ort.TensorRTFile] = append(words[ort.TensorRTFile], key)
		}
	}
	for _, choice := range []string{"0", "1"} {
		older := texts{"cudnn_conv_algo_search": choice, "arena_extend_strategy": choice, "gpu_mem_limit": "1", "do_copy_in_default_stream": "1"}
		options, err := newSettings(infer.Spec{Parameters: older}, nil).cudaOptions()
		if err != nil || len(options) != len(older) {
			t.Fatal(options, err)
		}
		for key, value := range options {
			words[ort.CUDAFile] = append(words[ort.CUDAFile], key, value)
		}
	}
	for file, list := range words {
		text, err := os.ReadFile(filepath.Join(gpuWheel(), file))
		if err != nil {
			t.Fatal(err)
		}
		for _, word := range list {
			if !bytes.Contains(text, []byte(word+"\x00")) {
				t.Errorf("%s does not know %s", file, word)
			}
		}
	}
}

func TestWheelProviderThatCannotLoadLeavesTheCPUWorking(t *testing.T) {
	t.Setenv(library.PathVariable, gpuWheel())
	if _, err := prepareProviders(false); err == nil {
		t.Skip("the provider can load on this machine")
	}
	spec := infer.Spec{File: writeModel(t, testmodel.Negate(tensor.FP32, 1, 1)), Accelerators: onGPU("tensorrt", nil)}
	for _, p := range Providers(spec, tensor.NewPool(nil), nil) {
		p.prepare = func(bool) (int, error) { _, err := ort.Open(library.Dirs()); return 1, err }
		if _, err := p.Load(t.Context(), spec); err == nil || !strings.Contains(err.Error(), "cannot open shared object file") {
			t.Errorf("%s: got %v", p.Name, err)
		}
	}
	model, err := tryLoad(t, spec, nil)
	if err != nil {
		t.Fatal(err)
	}
	expectFloats(t, execute(t, model, infer.Tensors{"INPUT0": row(t, 1)})[0], "OUTPUT0", -1)
}
