package repository

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"gantry/internal/tritonpb/configpb"
	"gantry/pipeline/infer"
)

// fullConfigs together set every field that is acted on. model chooses among fullBench's.
var fullConfigs = []struct {
	model int
	text  string
}{
	{0, `name: "m" platform: "onnxruntime_onnx" default_model_filename: "net" max_batch_size: 4 response_cache { enable: true }
input { name: "x" data_type: TYPE_INT32 dims: 2 reshape { shape: [2, 1] } } input { name: "w" dims: 1 optional: true }
output { name: "y" data_type: TYPE_INT32 dims: -1 reshape { shape: [-1, 1] } }
parameters { key: "a" value { string_value: "b" } }
instance_group [{ count: 2 gpus: 1 kind: KIND_GPU rate_limiter { priority: 2 resources { name: "r" global: true count: 2 } } }, { passive: true }]
dynamic_batching { preferred_batch_size: 2 max_queue_delay_microseconds: 5 priority_levels: 1 default_priority_level: 1 preserve_ordering: true
  default_queue_policy { default_timeout_microseconds: 7 allow_timeout_override: true max_queue_size: 3 }
  priority_queue_policy { key: 1 value { default_timeout_microseconds: 7 allow_timeout_override: true max_queue_size: 3 } } }
optimization { graph { level: 1 } input_pinned_memory { enable: true } output_pinned_memory { enable: true } execution_accelerators {
  gpu_execution_accelerator { name: "cuda" parameters { key: "a" value: "b" } } cpu_execution_accelerator { name: "openvino" parameters { key: "a" value: "b" } } } }
model_warmup [{ batch_size: 2 count: 2 inputs { key: "x" value { data_type: TYPE_INT32 dims: 2 zero_data: true } } },
  { batch_size: 1 inputs { key: "x" value { data_type: TYPE_INT32 dims: 2 random_data: true } } },
  { batch_size: 1 inputs { key: "x" value { data_type: TYPE_INT32 dims: 2 input_data_file: "data" } } }]`},
	{0, `backend: "tensorrt" cc_model_filenames { key: "7.5" value: "net" }
dynamic_batching { priority_levels: 1 default_priority_level: 1 default_queue_policy { timeout_action: DELAY } priority_queue_policy { key: 1 value { timeout_action: DELAY } } }
model_repository_agents { agents { name: "checksum" parameters { key: "MD5:1/net" value: "0" } } }`},
	{0, `backend: "tensorrt" cc_model_filenames { key: "7.5" value: "net" }
dynamic_batching { priority_levels: 1 default_priority_level: 1 default_queue_policy { timeout_action: DELAY } priority_queue_policy { key: 1 value { timeout_action: DELAY } } }`},
	{1, `backend: "test" max_batch_size: 4 input { name: "x" dims: -1 allow_ragged_batch: true } output { name: "y" dims: -1 }
batch_input { kind: BATCH_ACCUMULATED_ELEMENT_COUNT target_name: "n" data_type: TYPE_INT32 source_input: "x" } batch_output { target_name: "y" source_input: "x" }
model_warmup { batch_size: 2 inputs { key: "x" value { data_type: TYPE_INT32 dims: 2 zero_data: true } } }`},
	{2, `backend: "test" max_batch_size: 4 sequence_batching { max_sequence_idle_microseconds: 9
  direct { max_queue_delay_microseconds: 5 minimum_slot_utilization: 0.5 }
  control_input { name: "c" control { kind: CONTROL_SEQUENCE_END int32_false_true: [0, 1] } }
  state { input_name: "s" output_name: "t" data_type: TYPE_INT32 dims: 1 initial_state { data_type: TYPE_INT32 dims: 1 zero_data: true } } }`},
	{2, `backend: "test" max_batch_size: 4 sequence_batching { oldest { max_candidate_sequences: 9 preferred_batch_size: 2 max_queue_delay_microseconds: 5 }
  control_input { name: "c" control { kind: CONTROL_SEQUENCE_CORRID data_type: TYPE_INT32 } }
  state { input_name: "s" output_name: "t" data_type: TYPE_INT32 dims: 1 initial_state { data_type: TYPE_INT32 dims: 1 data_file: "data" } } }`},
	{2, `backend: "test" sequence_batching { control_input [{ name: "c" control { fp32_false_true: [0, 1] } }, { name: "s" control { bool_false_true: [false, true] } }] }`},
	{0, `input { name: "a" data_type: TYPE_INT32 dims: [1, 1, 1] } output { name: "b" data_type: TYPE_INT32 dims: [1, 1, 1] }
ensemble_scheduling { max_inflight_requests: 2 step { model_name: "inner" model_version: 1 input_map { key: "x" value: "a" } output_map { key: "y" value: "b" } } }`},
}

func fullBench(t *testing.T, model int) *bench {
	b := newBench(t, map[string]string{"1/net": "", "warmup/data": "12345678", "initial_state/data": "1234"})
	b.members["inner"] = b.build(`backend: "test"`).scheduler
	b.options.RateLimiter, b.options.Cache = infer.NewRateLimiter(nil), infer.NewCache(1<<10)
	switch model % 3 {
	case 0:
		b.own.Inputs = append(b.own.Inputs, infer.TensorInfo{Name: "w", Type: b.own.Inputs[0].Type, Shape: []int64{-1, 1}, Optional: true})
		b.own.Outputs = b.own.Outputs[:1]
	case 1:
		b.own.Inputs, b.own.Outputs = []infer.TensorInfo{benchInfo("x", -1), benchInfo("n", -1)}, []infer.TensorInfo{benchInfo("y", -1)}
	case 2:
		b.own.Inputs = []infer.TensorInfo{benchInfo("x", -1, 1), benchInfo("s", -1, 1), benchInfo("c", -1, 1)}
		b.own.Outputs = []infer.TensorInfo{benchInfo("y", -1, 1), benchInfo("t", -1, 1)}
	}
	return b
}

// effects is all that the config makes happen, but for being reported.
func effects(t *testing.T, model int, settings *configpb.ModelConfig) string {
	b := fullBench(t, model)
	made, err := b.tryConfig(&config{ModelConfig: settings})
	if err != nil {
		return strings.ReplaceAll(err.Error(), b.dir, "")
	}
	var given any
	var rate infer.RateClaim
	again := &builder{config: (&config{ModelConfig: made.config}).clone(), options: &b.options, log: b.options.Log, modelDir: b.dir}
	if claim := again.rateClaim(b.own); claim != nil {
		rate.Resources, rate.Priority = claim.Resources, claim.Priority
	}
	switch again.log = nil; {
	case again.isEnsemble():
		given, _ = again.ensembleConfig(func(_ string, version int64) (infer.Scheduler, error) {
			rate.Priority = int(version)
			return nil, nil
		})
	case again.GetSequenceBatching() != nil:
		given, _ = again.sequenceConfig(serving{})
	default:
		given, _ = again.batcherConfig(serving{})
	}
	slices.Sort(b.seen)
	text := fmt.Sprintf("%T %v %v %v %v %v %d", made.scheduler, made.scheduler.Description(), given, rate, b.specs, b.seen, strings.Count(b.log.String(), "\n"))
	return strings.ReplaceAll(text, b.dir, "")
}

// eachSetField visits the fields that hold no message, with their paths as in actedOn.
func eachSetField(message protoreflect.Message, prefix string, visit func(path string, in protoreflect.Message, field protoreflect.FieldDescriptor)) {
	fields := message.Descriptor().Fields()
	for i := range fields.Len() {
		field := fields.Get(i)
		switch path, value := prefix+field.TextName(), message.Get(field); {
		case !message.Has(field):
		case heldMessage(field) == nil:
			visit(path, message, field)
		case field.IsMap():
			value.Map().Range(func(_ protoreflect.MapKey, item protoreflect.Value) bool {
				eachSetField(item.Message(), path+".", visit)
				return true
			})
		case field.IsList():
			for item := range value.List().Len() {
				eachSetField(value.List().Get(item).Message(), path+".", visit)
			}
		default:
			eachSetField(value.Message(), path+".", visit)
		}
	}
}

func heldMessage(field protoreflect.FieldDescriptor) protoreflect.MessageDescriptor {
	if field.IsMap() {
		return field.MapValue().Message()
	}
	return field.Message()
}

// eachField visits every field of the schema that holds no others, with a text that sets it alone, on line 2.
func eachField(schema protoreflect.MessageDescriptor, prefix, before, after string, visit func(path, text string)) {
	for i := range schema.Fields().Len() {
		field := schema.Fields().Get(i)
		path, open, closing := prefix+field.TextName(), before+field.TextName()+": ", after
		if field.IsMap() {
			open, closing = open+"{ key: "+sampleValue(field.MapKey())+" value: ", " }"+after
			field = field.MapValue()
		}
		if field.Message() != nil && field.Message().Fields().Len() > 0 {
			eachField(field.Message(), path+".", open+"{ ", " }"+closing, visit)
		} else {
			visit(path, open+sampleValue(field)+closing)
		}
	}
}

func sampleValue(field protoreflect.FieldDescriptor) string {
	switch field.Kind() {
	case protoreflect.StringKind:
		return `"m"`
	case protoreflect.MessageKind:
		return "{}"
	}
	return "1"
}

// Each field of the schema must draw a warning or error with its line, or be shown to change what a model does.
func TestConfigIgnoresNoFieldSilently(t *testing.T) {
	accounted := map[string]bool{
		// The loader and the metrics act on these, and have their own tests.
		"version_policy.latest.num_versions": true, "version_policy.all": true, "version_policy.specific.versions": true,
		"output.label_filename": true, "metric_tags": true, "model_transaction_policy.decoupled": true,
		// These only name or describe something, in Triton too. The model's own name is checked against its folder.
		"name": true, "input.format": true, "instance_group.name": true, "model_warmup.name": true, "sequence_batching.state.initial_state.name": true,
	}
	for _, full := range fullConfigs {
		c, err := parseConfig("config.pbtxt", full.text)
		if err != nil {
			t.Fatal(err)
		}
		whole := effects(t, full.model, c.ModelConfig)
		if again := effects(t, full.model, c.ModelConfig); again != whole {
			t.Fatalf("the same config gave\n%s\nand\n%s", whole, again)
		}
		eachSetField(c.ProtoReflect(), "", func(path string, in protoreflect.Message, field protoreflect.FieldDescriptor) {
			value := proto.Clone(in.Interface()).ProtoReflect().Get(field)
			in.Clear(field)
			accounted[path] = accounted[path] || effects(t, full.model, proto.CloneOf(c.ModelConfig)) != whole
			in.Set(field, value)
		})
	}
	eachField((&configpb.ModelConfig{}).ProtoReflect().Descriptor(), "", "\n", "", func(path, text string) {
		c, err := parseConfig("config.pbtxt", text)
		if err != nil {
			t.Fatalf("%s does not parse: %v", text, err)
		}
		said, err := c.checkSettings()
		if err != nil {
			said = append(said, err.Error())
		}
		if !accounted[path] && !slices.ContainsFunc(said, func(line string) bool { return strings.HasPrefix(line, "config.pbtxt:2: ") }) {
			t.Errorf("%s changes nothing, and draws only %q", path, said)
		}
	})
}

func TestConfigSettingsWithNoEffectHereAreLogged(t *testing.T) {
	b := newBench(t, nil)
	b.build(`backend: "test" input { name: "x" optional: true }
instance_group [{ count: 5, kind: KIND_GPU, gpus: [0], rate_limiter { priority: 1 } }]
dynamic_batching { max_queue_delay_microseconds: 9 default_priority_level: 1 }
optimization { execution_accelerators { gpu_execution_accelerator: [{ name: "tensorrt" }] } cuda { graphs: true } input_pinned_memory {} }
model_warmup [{ name: "w" }]
response_cache { enable: true } model_transaction_policy { decoupled: False }`)
	want := []string{
		":1: optional, as the model cannot run without", ":2: instance_group asks for 5 instances, and the engine runs 4", ":2: rate_limiter, without --rate-limit",
		":3: max_queue_delay_microseconds, as", ":3: dynamic_batching.default_priority_level, without",
		":4: execution_accelerators, outside", ":4: optimization.cuda.graphs", ":4: optimization.input_pinned_memory",
		":5: model_warmup", ":6: response_cache, without --cache-config",
	}
	log := b.log.String()
	for _, text := range want {
		if !strings.Contains(log, "config.pbtxt"+text) {
			t.Errorf("no warning with %q", text)
		}
	}
	if strings.Count(log, "\n") != len(want) {
		t.Errorf("the log is:\n%s", log)
	}
}
