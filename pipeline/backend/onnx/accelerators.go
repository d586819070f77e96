package onnx

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
)

const (
	tensorRTAccelerator = "tensorrt"
	cudaAccelerator     = "cuda"
)

// The keys of Triton's tensorrt accelerator that the provider takes as they are.
var (
	tensorRTFlags = []string{
		"trt_engine_cache_enable", "trt_timing_cache_enable", "trt_force_timing_cache", "trt_dla_enable", "trt_dump_subgraphs",
		"trt_force_sequential_engine_build", "trt_context_memory_sharing_enable", "trt_layer_norm_fp32_fallback", "trt_detailed_build_log",
		"trt_build_heuristics_enable", "trt_sparsity_enable", "trt_cuda_graph_enable", "trt_dump_ep_context_model",
	}
	tensorRTNumbers = []string{
		"trt_max_partition_iterations", "trt_min_subgraph_size", "trt_dla_core", "trt_builder_optimization_level", "trt_auxiliary_streams",
		"trt_ep_context_embed_mode",
	}
	tensorRTTexts = []string{
		"trt_engine_cache_path", "trt_engine_cache_prefix", "trt_timing_cache_path", "trt_tactic_sources", "trt_extra_plugin_lib_paths",
		"trt_ep_context_file_path", "trt_profile_min_shapes", "trt_profile_opt_shapes", "trt_profile_max_shapes",
	}
)

// accelerator returns the parameters of the GPU accelerator of that name, and whether the config lists it.
func (s *settings) accelerator(name string) (map[string]string, bool) {
	for _, a := range s.spec.Accelerators {
		if a.GPU && a.Name == name {
			return a.Parameters, true
		}
	}
	return nil, false
}

func digit(on bool) string {
	if on {
		return "1"
	}
	return "0"
}

// tensorRTOptions turns the accelerator's parameters into the provider's options, and names the precision.
func tensorRTOptions(parameters map[string]string) (options map[string]string, precision string, err error) {
	v := newValues("tensorrt accelerator parameter", parameters)
	options, precision = map[string]string{"trt_max_workspace_size": strconv.Itoa(1 << 30)}, "fp32"
	for _, key := range slices.Sorted(maps.Keys(parameters)) {
		switch text := strings.TrimSpace(parameters[key]); {
		case key == "precision_mode":
			if !slices.Contains([]string{"FP32", "FP16", "BF16", "INT8"}, text) {
				v.refuse(key, text, "FP32, FP16, BF16 or INT8")
			} else if precision = strings.ToLower(text); precision != "fp32" {
				options["trt_"+precision+"_enable"] = "1"
			}
		case key == "max_workspace_size_bytes":
			options["trt_max_workspace_size"] = strconv.Itoa(v.number(key, math.MaxInt))
		case key == "int8_calibration_table_name":
			options["trt_"+key] = text
		case key == "int8_use_native_calibration_table":
			options["trt_"+key] = digit(v.flag(key, false))
		case slices.Contains(tensorRTFlags, key):
			options[key] = digit(v.flag(key, false))
		case slices.Contains(tensorRTNumbers, key):
			if _, err := strconv.Atoi(text); err != nil {
				v.refuse(key, text, "a whole number")
			}
			options[key] = text
		case slices.Contains(tensorRTTexts, key):
			options[key] = text
		default:
			return nil, "", fmt.Errorf("%s %q is unknown; remove it", v.kind, key)
		}
	}
	return options, precision, v.err
}

// cudaOptions are the cuda accelerator's parameters, under those of the model's own that predate it.
func (s *settings) cudaOptions() (map[string]string, error) {
	given, _ := s.accelerator(cudaAccelerator)
	options, p := map[string]string{}, s.parameters
	maps.Copy(options, given)
	for key := range options {
		// The provider would take the value for an address in this process.
		if key == "user_compute_stream" || strings.HasPrefix(key, "gpu_external_") {
			return nil, fmt.Errorf("cuda accelerator parameter %q is not supported; remove it", key)
		}
	}
	for key, choices := range map[string][]string{
		"cudnn_conv_algo_search": {"EXHAUSTIVE", "HEURISTIC", "DEFAULT"}, "arena_extend_strategy": {"kNextPowerOfTwo", "kSameAsRequested"},
	} {
		if _, set := p.unread[key]; set {
			options[key] = choices[p.number(key, len(choices)-1)]
		}
	}
	if limit := p.number("gpu_mem_limit", math.MaxInt); limit > 0 {
		options["gpu_mem_limit"] = strconv.Itoa(limit)
	}
	if _, set := p.unread["do_copy_in_default_stream"]; set {
		options["do_copy_in_default_stream"] = digit(p.flag("do_copy_in_default_stream", true))
	}
	return options, p.err
}
