package repository

import (
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"gantry/pipeline/infer"
)

func TestConfigFaultsNameTheirLine(t *testing.T) {
	// Each fault starts on line 3, after a comment that mentions the same words.
	const head = "# name input output max_batch_size sequence_batching \"x\" {\nbackend: \"test\"\n"
	const state = `sequence_batching { state { input_name: "s" output_name: "y" data_type: TYPE_INT32 dims: -1` + "\n"
	for _, c := range [][2]string{
		{`max_batchsize: 8`, `:3: unknown field: max_batchsize; here you can set name, platform`},
		{"input { name: \"x\" }\nname: \"other\"", `:4: name is "other", but the folder is "m"`},
		{`max_batch_size: -1`, `:3: max_batch_size is -1`},
		{`platform: "onnxruntime_onnx"`, `:3: platform "onnxruntime_onnx" does not go with backend "test"`},
		{`platform: "ensemble"`, `:3: an ensemble needs ensemble_scheduling`},
		{`ensemble_scheduling {}`, `:3: ensemble_scheduling needs platform "ensemble" and no backend`},

		{`default_model_filename: "../../a"`, `:3: default_model_filename "../../a" must lie inside`},
		{`cc_model_filenames { key: "7.5" value: "/a" }`, `:3: value "/a" must lie inside the version's folder`},
		{`output { name: "y" label_filename: "/labels.txt" }`, `:3: label_filename "/labels.txt" must lie inside`},
		{"model_warmup { inputs { key: \"x\" value {\ninput_data_file: \"../../a\" } } }", `:4: input_data_file "../../a" must lie inside`},
		{state + `initial_state { data_file: "/a" } } }`, `:4: data_file "/a" must lie inside`},
		{`model_repository_agents { agents { name: "checksum" parameters { key: "MD5:../a" } } }`, `:3: the key "MD5:../a" must be`},
		{`model_repository_agents { agents { name: "decrypt" } }`, `:3: the agent "decrypt" is not supported`},

		{"instance_group [{},\n{ count: -1 }]", `:4: count is -1`},
		{`instance_group { gpus: -1 }`, `:3: instance_group has gpus [-1]`},
		{`instance_group { kind: KIND_CPU gpus: 0 }`, `:3: instance_group has KIND_CPU and gpus`},
		{`instance_group { kind: 7 }`, `:3: kind 7 is unknown`},
		{`instance_group { count: 2000000000 }`, `:3: instance_group asks for 2000000000 instances`},
		{`instance_group { count: 1000 gpus: [0, 1] }`, `:3: instance_group asks for 2000 instances`},
		{`instance_group { passive: true }`, `:3: every instance_group is passive`},

		{`input { dims: 1 }`, `:3: an input has no name`},
		{`input { name: "x" data_type: 257 }`, `:3: data_type 257 is unknown`},
		{"input { name: \"x\"\ndims: [0, 1, 1] }", `:4: input "x" has dims [0,1,1]`},
		{`input { name: "x" dims: [4294967296, 4294967296] }`, `:3: input "x" has dims [4294967296,4294967296]`},
		{`input { name: "x" dims: [1, 1, 2] }`, `:3: input "x" has shape [1,1,2] here, but [-1,-1,1] in the model`},
		{`input { name: "x" reshape {} }`, `:3: input "x" needs dims`},
		{"input { name: \"x\" dims: [4]\nreshape { shape: [2, 3] } }", `:4: input "x" has dims [4] and reshape [2,3]`},
		{`input { name: "x" dims: [-1] reshape { shape: [-1, -1] } }`, `:3: input "x" has dims [-1] and reshape [-1,-1]`},
		{"input [{ name: \"x\" },\n{ name: \"x\" }]", `:4: input "x" is listed twice`},
		{"output [{ name: \"y\" },\n{ name: \"q\" }]", `:4: the model has no output "q"; it has "y", "z"`},
		{`input { name: "x" data_type: TYPE_FP32 }`, `:3: input "x" is TYPE_FP32 here, but TYPE_INT32 in the model`},
		{`max_batch_size: 2 input { name: "x" dims: [1, 1, 1] }`, `:3: input "x" has shape [-1,1,1,1] here`},
		{`input { name: "x" dims: -1 allow_ragged_batch: true }`, `:3: input "x" is ragged, so the model must take it as [-1]`},
		{`input { name: "x" } batch_input { target_name: "n" source_input: "q" }`, `:3: source_input is ["q"]`},
		{`input { name: "x" } batch_input { target_name: "n" source_input: "x" }`, `:3: data_type is not set; a batch_input is`},
		{`input { name: "x" } batch_input { target_name: "n" source_input: "x" data_type: TYPE_FP32 }`, `:3: the model has no input "n"`},
		{`input { name: "x" } batch_output { target_name: "n" source_input: "x" }`, `:3: "n" must be listed under output`},
		{"input [" + strings.Repeat("{},", maxItems+1) + "]", `:3: input has more than 4096 items`},

		{`max_batch_size: 2 dynamic_batching { preferred_batch_size: [4] }`, `:3: preferred_batch_size 4 is outside`},
		{"dynamic_batching { priority_levels: 2\ndefault_priority_level: 3 }", `:4: default_priority_level is 3`},
		{"dynamic_batching { priority_levels: 1 default_priority_level: 1\npriority_queue_policy { key: 2 } }", `:4: priority_queue_policy has the key 2`},
		{"dynamic_batching { priority_levels: 2 default_priority_level: 1\npreserve_ordering: true }", `:4: preserve_ordering does not go with`},
		{`dynamic_batching { preserve_ordering: true default_queue_policy { timeout_action: DELAY default_timeout_microseconds: 1 } }`, `:3: `},

		{`sequence_batching { direct { minimum_slot_utilization: nan } }`, `:3: minimum_slot_utilization is NaN`},
		{`sequence_batching { oldest { max_candidate_sequences: 2000000000 } }`, `:3: the model would have 2000000000 slots`},
		{`sequence_batching { control_input { name: "x" control { int32_false_true: 1 } } }`, `:3: CONTROL_SEQUENCE_START needs just one of`},
		{`sequence_batching { control_input { name: "x" control { kind: CONTROL_SEQUENCE_CORRID } } }`, `:3: CONTROL_SEQUENCE_CORRID needs a data_type`},
		{state + `initial_state { data_type: TYPE_FP32 } } }`, `:4: data_type is TYPE_FP32; write the state's`},
		{state + `initial_state { data_type: TYPE_INT32 dims: 1 } } }`, `:4: initial_state has no data`},
		{state + `initial_state { data_type: TYPE_INT32 dims: 1000000000 zero_data: true } } }`, `:4: state "s": INT32 [1000000000] takes 4000000000 bytes`},
		{state + `initial_state { data_type: TYPE_INT32 dims: 1 data_file: "absent" } } }`, `:4: state "s": openat initial_state/absent`},
	} {
		newBench(t, nil).expectFault(head+c[0], "config.pbtxt"+c[1])
	}
	for config, want := range map[string]string{
		"\nbackend: \"pytorch\"":       `config.pbtxt:2: backend "pytorch" is not available; choose from onnxruntime, tensorrt, test`,
		`platform: "pytorch_libtorch"`: `config.pbtxt:1: platform "pytorch_libtorch" is not supported`,
		``:                             `config.pbtxt names no backend`,
		`ensemble_scheduling {} input {name: "x"}`:  `config.pbtxt:1: input "x" of an ensemble needs data_type and dims`,
		"ensemble_scheduling {}\ninstance_group {}": `config.pbtxt:2: an ensemble has no instances`,
		"ensemble_scheduling {}\noptimization {}":   `config.pbtxt:2: an ensemble runs no model itself`,
		"ensemble_scheduling {}\nmodel_warmup {}":   `config.pbtxt:2: an ensemble runs no model itself`,
		"ensemble_scheduling {\nstep {} }":          `config.pbtxt:2: a step needs a model_name`,
	} {
		newBench(t, nil).expectFault(config, want)
	}
}

func TestConfigIsAppliedHoweverItWasSaved(t *testing.T) {
	const clean = `# Größe
backend: "test"
max_batch_size: 8
default_model_filename: "net.bin"
input [ { name: "x" dims: [ 1, -1 ] } ]
output [ { name: "y" } ]
dynamic_batching { }
instance_group [ { count: 2 }, { } ]
parameters: { key: "mode" value: { string_value: "schön" } }
`
	windows := strings.ReplaceAll(clean, "\n", " \t\r\n")
	utf16 := func(order unicode.Endianness) string {
		text, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(windows)
		return text
	}
	for _, saved := range []string{
		clean, "\uFEFF" + windows, utf16(unicode.LittleEndian), utf16(unicode.BigEndian), strings.ReplaceAll(clean, "\n", "\r"),
		"# ANSI in a comment: gro\xdf\r\n" + windows, strings.ReplaceAll(clean, ": ", ":\u202f"),
	} {
		b := newBench(t, map[string]string{"config.pbtxt": saved})
		text, err := readSettings(filepath.Join(b.dir, "config.pbtxt"))
		if err != nil {
			t.Fatal(err)
		}
		model := b.build(text)
		b.expectReported(model, `name: "m" backend: "test" max_batch_size: 8 default_model_filename: "net.bin"
			version_policy { latest { num_versions: 1 } }
			instance_group [{ name: "m_0" count: 2 kind: KIND_CPU }, { name: "m_1" count: 1 kind: KIND_CPU }]
			dynamic_batching { preferred_batch_size: 8 } parameters { key: "mode" value { string_value: "schön" } }
			optimization { input_pinned_memory { enable: true } output_pinned_memory { enable: true } }
			input { name: "x" data_type: TYPE_INT32 dims: [1, 1] } output { name: "y" data_type: TYPE_INT32 dims: [-1, 1] }`)
		want := infer.Spec{
			Version: 1,
			Name:    "m", Dir: filepath.Join(b.dir, "1"), File: "net.bin", MaxBatchSize: 8, Parameters: map[string]string{"mode": "schön"},
			GPUs: []int{infer.EveryGPU, infer.EveryGPU, infer.EveryGPU}, Instances: 3,
			Inputs: []infer.TensorInfo{{Name: "x", Shape: []int64{-1, 1, -1}}}, Outputs: []infer.TensorInfo{{Name: "y"}},
		}
		if !reflect.DeepEqual(b.specs, []infer.Spec{want}) || b.log.Len() > 0 {
			t.Errorf("the backend got %+v, and the log is %q", b.specs, &b.log)
		}
		b.expectAnswer(model, infer.Tensors{"x": b.ints([]int64{1, 1, 1}, 7)}, "y[1,1,1]=[7]")
	}
}

func TestConfigOfALoadCall(t *testing.T) {
	c, err := parseConfigJSON(`{"backend": "test", "maxBatchSize": "8", "input": [{"name": "x", "data_type": "type_fp32"}]}`)
	if err != nil {
		t.Fatal(err)
	}
	const want = `the config of the load call: input "x" is TYPE_FP32 here, but TYPE_INT32 in the model`
	if _, err := newBench(t, nil).tryConfig(c); err == nil || !strings.HasPrefix(err.Error(), want) {
		t.Errorf("got %v", err)
	}
}

func TestConfigChecksums(t *testing.T) {
	const config = `backend: "test" model_repository_agents { agents { name: "checksum"
		parameters { key: "MD5:1/weights" value: "900150983cd24fb0d6963f7d28e17f72" } } }`
	b := newBench(t, map[string]string{"1/weights": "abc"})
	b.build(config)
	b.write("1/weights", []byte("abd"))
	b.expectFault(config, "config.pbtxt:2: 1/weights has the MD5 sum")
}

func TestConfigFindsThePlanForThisCard(t *testing.T) {
	const files = `cc_model_filenames [{ key: "7.5" value: "t4" }, { key: "12.0" value: "rtx" }, { key: "8.6" value: "a10" }, { key: "9.0" value: "gone" }]`
	tried := func(b *bench) (files string) {
		for _, spec := range b.specs {
			files += spec.File + " "
		}
		return files
	}
	b := newBench(t, map[string]string{"1/rtx": "broken", "1/a10": "", "1/t4": "", "1/model.plan": ""})
	model := b.build(`platform: "tensorrt_plan" max_batch_size: 2 ` + files)
	b.expectReported(model, `backend: "tensorrt" default_model_filename: "model.plan" dynamic_batching { preferred_batch_size: 2 }`)
	if tried(b) != "rtx a10 " {
		t.Errorf("tried %s", tried(b))
	}
	b = newBench(t, map[string]string{"1/t4": "", "1/model.onnx": ""})
	if b.build("max_batch_size: 1\n" + files); tried(b) != "model.onnx " || !strings.Contains(b.log.String(), "config.pbtxt:2: cc_model_filenames") {
		t.Errorf("tried %s, and logged %s", tried(b), &b.log)
	}
}

// FuzzConfig goes from text to a scheduler.
func FuzzConfig(f *testing.F) {
	for _, c := range fullConfigs {
		f.Add(c.text, uint8(c.model))
	}
	f.Fuzz(func(t *testing.T, text string, model uint8) {
		c, err := parseConfig("config.pbtxt", text)
		if err != nil || costly(c) {
			return
		}
		if _, err := fullBench(t, int(model)).tryConfig(c); err != nil && strings.Contains(err.Error(), "panic while") {
			t.Error(err)
		}
	})
}

// costly reports a warm-up that is within the limits, but would stall the fuzzer.
func costly(c *config) bool {
	for _, sample := range c.GetModelWarmup() {
		for _, input := range sample.GetInputs() {
			if count := elementCount(input.GetDims()); count > 1<<16 && count < maxWarmupBytes || sample.GetCount() > 9 && sample.GetCount() <= maxWarmupCount {
				return true
			}
		}
	}
	return false
}

func TestConfigOfALoadCallCannotReachFiles(t *testing.T) {
	with := func(key string) error {
		_, err := parseConfigJSON(`{"optimization": {"execution_accelerators": {"gpu_execution_accelerator": [
			{"name": "cuda"}, {"name": "tensorrt", "parameters": {"` + key + `": "1"}}]}}}`)
		return err
	}
	for key := range strings.FieldsSeq(`trt_extra_plugin_lib_paths trt_engine_cache_enable trt_engine_cache_path trt_engine_cache_prefix
		trt_timing_cache_enable trt_timing_cache_path trt_dump_subgraphs trt_dump_ep_context_model trt_ep_context_file_path int8_calibration_table_name`) {
		if err := with(key); err == nil || !strings.Contains(err.Error(), key) {
			t.Errorf("%s gave %v", key, err)
		}
	}
	for _, key := range []string{"precision_mode", "max_workspace_size_bytes", "trt_profile_max_shapes"} {
		if err := with(key); err != nil {
			t.Error(err)
		}
	}
}
