package repository_test

import (
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	"gantry/internal/tritonpb/configpb"
	"gantry/pipeline/infer"
)

func TestConfigFaultsNameTheirLine(t *testing.T) {
	// Each fault starts on line 3, after a comment that mentions the same words.
	const head = "# name input output max_batch_size sequence_batching \"x\" {\nbackend: \"test\"\n"
	for fault, want := range map[string]string{
		`max_batchsize: 8`:                          `:3: unknown field: max_batchsize`,
		`max_batch_size: eight`:                     `:3: invalid value for int32 type: eight`,
		`name: “m”`:                                 `:3: `,
		"input {\nname: \"x\"\n\n":                  `:4: the file ends too early`,
		"input { name: \"x\" }\nname: \"other\"":    `:4: name is "other", but the folder is "m"`,
		`max_batch_size: -1`:                        `:3: max_batch_size is -1`,
		`platform: "onnxruntime_onnx"`:              `:3: platform "onnxruntime_onnx" does not go with backend "test"`,
		`platform: "ensemble"`:                      `:3: an ensemble needs ensemble_scheduling`,
		`ensemble_scheduling {}`:                    `:3: ensemble_scheduling needs platform "ensemble" and no backend`,
		`default_model_filename: "../../a"`:         `:3: default_model_filename "../../a" must lie inside`,
		`instance_group { count: -1 }`:              `:3: count is -1`,
		`instance_group { gpus: -1 }`:               `:3: instance_group has gpus [-1]`,
		`instance_group { kind: KIND_CPU gpus: 0 }`: `:3: instance_group has KIND_CPU and gpus`,
		`instance_group [{ kind: KIND_CPU }, {}]`:   `:3: instance_group mixes KIND_CPU`,
		`instance_group { count: 2000000000 }`:      `:3: instance_group asks for 2000000000 instances`,
		`version_policy { latest {} }`:              `:3: version_policy chooses none of the versions [1]`,
		`sequence_batching {}`:                      `:3: sequence_batching is not supported`,
		`input { dims: 1 }`:                         `:3: an input has no name`,
		`input { name: "x" data_type: 257 }`:        `:3: data_type 257 is unknown`,
		`input { name: "x" dims: [0, 1, 1] }`:       `:3: input "x" has dims [0 1 1]`,
		`input { name: "x" dims: [1, 1, 2] }`:       `:3: input "x" has shape [1 1 2] here, but [-1 -1 1] in the model`,

		"input { name: \"x\"\nreshape {} }":                                `:4: input.reshape is not supported`,
		"input [{ name: \"x\" },\n{ name: \"x\" }]":                        `:4: input "x" is listed twice`,
		"output [{ name: \"y\" },\n{ name: \"q\" }]":                       `:4: the model has no output "q"; it has "y", "z"`,
		`input { name: "x" data_type: TYPE_FP32 }`:                         `:3: input "x" is TYPE_FP32 here, but TYPE_INT32 in the model`,
		`max_batch_size: 2 input { name: "x" dims: [1, 1, 1] }`:            `:3: input "x" has shape [-1 1 1 1] here`,
		`output { name: "y" label_filename: "/labels.txt" }`:               `:3: label_filename "/labels.txt" must lie inside`,
		`output { name: "y" label_filename: "absent.txt" }`:                `:3: label_filename: open `,
		`max_batch_size: 2 dynamic_batching { preferred_batch_size: [4] }`: `:3: preferred_batch_size 4 is outside`,
		strings.Repeat("#", 1<<20):                                         ` is too large`,
	} {
		expectError(t, open(t, model("m", head+fault, "1")).Err(), nil, filepath.Join("m", "config.pbtxt")+want)
	}
	for config, want := range map[string]string{
		"\nbackend: \"python\"":        `config.pbtxt:2: backend "python" is not available; choose from onnxruntime, test`,
		`platform: "pytorch_libtorch"`: `config.pbtxt:1: platform "pytorch_libtorch" is not supported`,
		``:                             `config.pbtxt names no backend`,
		`ensemble_scheduling {} input {name: "x"}`:                  `config.pbtxt:1: input "x" of an ensemble needs data_type and dims`,
		"ensemble_scheduling {}\ninstance_group {}":                 `config.pbtxt:2: an ensemble has no instances`,
		strings.Replace(chain("a", -1, "a"), "between", "other", 1): `config.pbtxt:4: step 'a': input 'x': tensor 'between' is neither`,
	} {
		expectError(t, open(t, model("m", config, "1"), model("a", plain, "1")).Err(), nil, want)
	}
}

func TestSettingsWithNoEffectAreLogged(t *testing.T) {
	o := open(t, model("m", `platform: "onnxruntime_onnx" max_batch_size: 8
instance_group [{ count: 5, kind: KIND_GPU, gpus: [0] }]
dynamic_batching { preserve_ordering: true default_queue_policy { max_queue_size: 4 default_timeout_microseconds: 9 } }
optimization { execution_accelerators { gpu_execution_accelerator: [{ name: "tensorrt" parameters { key: "a" value: "b" } }] } }
model_warmup [{ name: "w" batch_size: 1 inputs { key: "x" value: { data_type: TYPE_INT32 dims: [1, 1] zero_data: true } } }]
response_cache { enable: false } model_transaction_policy { decoupled: False }`, "1"))
	want := []string{
		":2: instance_group asks for 5 instances, and the engine runs 4",
		":3: dynamic_batching.preserve_ordering", ":3: dynamic_batching.default_queue_policy.default_timeout_microseconds",
		":4: optimization", ":5: model_warmup",
	}
	log := o.log.String()
	for _, text := range want {
		if !strings.Contains(log, "config.pbtxt"+text) {
			t.Errorf("no warning with %q", text)
		}
	}
	if o.Err() != nil || strings.Count(log, "\n") != len(want) {
		t.Errorf("got %v, and the log:\n%s", o.Err(), log)
	}
}

func expectConfig(t *testing.T, got proto.Message, text string) {
	t.Helper()
	var want configpb.ModelConfig
	if err := prototext.Unmarshal([]byte(text), &want); err != nil {
		t.Fatal(err)
	}
	if !proto.Equal(got, &want) {
		t.Errorf("got the config\n%v\nwant\n%v", got, &want)
	}
}

func TestModelFileAloneIsEnough(t *testing.T) {
	o := open(t, files{"m/1/model.onnx": ""})
	expectConfig(t, o.must(o.Model("m", 0)).Config(), `name: "m" platform: "onnxruntime_onnx" backend: "onnxruntime"
		default_model_filename: "model.onnx" version_policy { latest { num_versions: 1 } } instance_group { name: "m" count: 4 }
		input { name: "x" data_type: TYPE_INT32 dims: [-1, -1, 1] }
		output [{ name: "y" data_type: TYPE_INT32 dims: [-1, -1, 1] }, { name: "z" data_type: TYPE_INT32 dims: [-1, -1, 1] }]`)
}

func TestInstancesArePlacedOnTheirGPUs(t *testing.T) {
	o := open(t, model("m", plain+`instance_group [{ count: 2 kind: KIND_GPU gpus: [0, 3] }, { gpus: 1 }]`, "1"))
	if spec := o.specs[0]; !reflect.DeepEqual(spec.GPUs, []int{0, 0, 3, 3, 1}) || !spec.OnGPU || spec.OnCPU {
		t.Errorf("the backend got %+v", spec)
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
	for _, text := range []string{
		clean, "\uFEFF" + windows, utf16(unicode.LittleEndian), utf16(unicode.BigEndian), strings.ReplaceAll(clean, "\n", "\r"),
		strings.NewReplacer("ö", "\xf6", "ß", "\xdf").Replace(windows),
	} {
		o := open(t, model("m", text, "1"))
		m := o.must(o.Model("m", 0))
		expectConfig(t, m.Config(), `name: "m" backend: "test" max_batch_size: 8 default_model_filename: "net.bin"
			version_policy { latest { num_versions: 1 } } instance_group { name: "m" count: 3 }
			dynamic_batching { preferred_batch_size: 8 } parameters { key: "mode" value { string_value: "schön" } }
			input { name: "x" data_type: TYPE_INT32 dims: [1, 1] } output { name: "y" data_type: TYPE_INT32 dims: [-1, 1] }`)
		want := infer.Spec{Name: "m", Dir: m.Dir(), File: "net.bin", MaxBatchSize: 8, Parameters: map[string]string{"mode": "schön"},
			GPUs: []int{infer.EveryGPU, infer.EveryGPU, infer.EveryGPU}}
		if !reflect.DeepEqual(o.specs, []infer.Spec{want}) || o.log.Len() > 0 {
			t.Errorf("the backend got %+v, and the log is %q", o.specs, &o.log)
		}
		outputs, err := m.Infer(t.Context(), &infer.Request{Inputs: infer.Tensors{"x": scalar(0)}})
		if err != nil || len(outputs) != 1 {
			t.Errorf("got %v, %v; want only the output that the config lists", outputs, err)
		}
		outputs.Release()
	}
}
