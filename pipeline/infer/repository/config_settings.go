package repository

import (
	"cmp"
	"slices"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"

	"gantry/internal/tritonpb/configpb"
	"gantry/internal/tritonpb/configpb/pbtxt"
)

// maxItems is the length of the longest list or map in a config.
const maxItems = 4096

// actedOn lists, under the path of a message, those of its fields that have their effect. A field that is set and
// not listed draws a warning, so that one new to the schema cannot be ignored unseen.
var actedOn = map[string]string{
	"": "name platform backend version_policy max_batch_size input output batch_input batch_output instance_group " +
		"default_model_filename cc_model_filenames metric_tags dynamic_batching sequence_batching ensemble_scheduling " +
		"optimization parameters model_warmup model_transaction_policy model_repository_agents response_cache",

	"version_policy":          "latest all specific",
	"version_policy.latest":   "num_versions",
	"version_policy.specific": "versions",

	"input":          "name data_type format dims reshape allow_ragged_batch optional",
	"input.reshape":  "shape",
	"output":         "name data_type dims label_filename reshape",
	"output.reshape": "shape",
	"batch_input":    "kind target_name data_type source_input",
	"batch_output":   "kind target_name source_input",

	"instance_group":                        "name count gpus kind rate_limiter passive",
	"instance_group.rate_limiter":           "resources priority",
	"instance_group.rate_limiter.resources": "name global count",

	"dynamic_batching": "preferred_batch_size max_queue_delay_microseconds preserve_ordering priority_levels " +
		"default_priority_level default_queue_policy priority_queue_policy",
	"dynamic_batching.default_queue_policy":  queueFields,
	"dynamic_batching.priority_queue_policy": queueFields,

	"sequence_batching":                       "max_sequence_idle_microseconds control_input direct oldest state",
	"sequence_batching.control_input":         "name control",
	"sequence_batching.control_input.control": "kind int32_false_true fp32_false_true bool_false_true data_type",
	"sequence_batching.direct":                "max_queue_delay_microseconds minimum_slot_utilization",
	"sequence_batching.oldest":                "max_candidate_sequences preferred_batch_size max_queue_delay_microseconds",
	"sequence_batching.state":                 "input_name output_name data_type dims initial_state",
	"sequence_batching.state.initial_state":   "name data_type dims zero_data data_file",

	"ensemble_scheduling":      "step max_inflight_requests",
	"ensemble_scheduling.step": "model_name model_version input_map output_map",

	"optimization":                        "graph cuda execution_accelerators input_pinned_memory output_pinned_memory",
	"optimization.graph":                  "level",
	"optimization.input_pinned_memory":    "enable",
	"optimization.output_pinned_memory":   "enable",
	"optimization.execution_accelerators": "gpu_execution_accelerator cpu_execution_accelerator",

	"optimization.execution_accelerators.gpu_execution_accelerator": "name parameters",
	"optimization.execution_accelerators.cpu_execution_accelerator": "name parameters",

	"parameters":                     "string_value",
	"model_warmup":                   "name batch_size inputs count",
	"model_warmup.inputs":            "data_type dims zero_data random_data input_data_file",
	"model_repository_agents":        "agents",
	"model_repository_agents.agents": "name parameters",
	"model_transaction_policy":       "decoupled",
	"response_cache":                 "enable",
}

const queueFields = "timeout_action default_timeout_microseconds allow_timeout_override max_queue_size"

// refused has the way out for each setting without which the model would give other answers.
var refused = map[string]string{
	"input.is_shape_tensor":                "serve the ONNX model, which needs no such mark",
	"output.is_shape_tensor":               "serve the ONNX model, which needs no such mark",
	"input.is_non_linear_format_io":        "serve the ONNX model, or build the plan with linear formats",
	"output.is_non_linear_format_io":       "serve the ONNX model, or build the plan with linear formats",
	"sequence_batching.iterative_sequence": "remove it, and send each step as a request of the sequence",
}

// checkSettings accounts for every field that is set.
func (c *config) checkSettings() (warnings []string, err error) {
	walk := settingsWalk{config: c}
	if err := walk.message(c.ProtoReflect(), "", nil); err != nil {
		return nil, err
	}
	return append(walk.warnings, c.idleSettings()...), nil
}

type settingsWalk struct {
	*config
	warned, warnings []string
}

// message takes the path of the message both as in actedOn, and with its items as in config.place.
func (w *settingsWalk) message(message protoreflect.Message, path string, steps []string) error {
	fields := message.Descriptor().Fields()
	for i := range fields.Len() {
		field := fields.Get(i)
		if !message.Has(field) {
			continue
		}
		name := field.TextName()
		own, ownSteps := strings.TrimPrefix(path+"."+name, "."), append(slices.Clip(steps), name)
		switch {
		case refused[own] != "":
			return w.at(ownSteps[0], ownSteps[1:]...).errorf(
				"%s is not supported, and the model would behave differently without it; %s", own, refused[own])
		case slices.Contains(strings.Fields(actedOn[path]), name):
			if err := w.field(field, message.Get(field), own, ownSteps); err != nil {
				return err
			}
		case !slices.Contains(w.warned, own):
			w.warned, w.warnings = append(w.warned, own), append(w.warnings, w.at(ownSteps[0], ownSteps[1:]...).note("%s", own))
		}
	}
	return nil
}

func (w *settingsWalk) field(field protoreflect.FieldDescriptor, value protoreflect.Value, path string, steps []string) (err error) {
	switch {
	case field.IsList() && value.List().Len() > maxItems, field.IsMap() && value.Map().Len() > maxItems:
		return w.at(steps[0], steps[1:]...).errorf("%s has more than %d items, which is the limit", path, maxItems)
	case field.IsMap() && field.MapValue().Message() != nil:
		value.Map().Range(func(key protoreflect.MapKey, item protoreflect.Value) bool {
			err = w.message(item.Message(), path, append(slices.Clip(steps), key.String()))
			return err == nil
		})
	case field.IsMap():
	case field.IsList() && field.Message() != nil:
		for i := 0; i < value.List().Len() && err == nil; i++ {
			err = w.message(value.List().Get(i).Message(), path, append(slices.Clip(steps), pbtxt.Item(i)))
		}
	case field.Message() != nil:
		return w.message(value.Message(), path, steps)
	case field.Enum() != nil && field.Enum().Values().ByNumber(value.Enum()) == nil:
		return w.at(steps[0], steps[1:]...).errorf("%s %d is unknown; write the value's name", field.TextName(), value.Enum())
	}
	return err
}

// idleSettings finds those that have an effect elsewhere, but none beside the others in this config.
func (c *config) idleSettings() (warnings []string) {
	idle := func(set bool, reason string, path ...string) {
		if set {
			warnings = append(warnings, c.at(path[0], path[1:]...).note("%s, %s", strings.Join(path, "."), reason))
		}
	}
	idle(c.isEnsemble() && c.GetDefaultModelFilename() != "", "in an ensemble", "default_model_filename")
	idle(c.isEnsemble() && slices.ContainsFunc(c.GetInput(), (*configpb.ModelInput).GetAllowRaggedBatch), "in an ensemble", "input", "allow_ragged_batch")
	idle(c.isEnsemble() && len(c.GetCcModelFilenames()) > 0, "in an ensemble", "cc_model_filenames")

	batching := c.GetDynamicBatching()
	idle(batching.GetPriorityLevels() == 0 && batching.GetDefaultPriorityLevel() > 0, "without priority_levels",
		"dynamic_batching", "default_priority_level")
	idle(batching.GetPriorityLevels() == 0 && len(batching.GetPriorityQueuePolicy()) > 0, "without priority_levels",
		"dynamic_batching", "priority_queue_policy")

	direct := c.GetSequenceBatching().GetDirect()
	idle(direct.GetMaxQueueDelayMicroseconds() > 0 && direct.GetMinimumSlotUtilization() == 0, "without minimum_slot_utilization",
		"sequence_batching", "direct", "max_queue_delay_microseconds")
	idle(slices.ContainsFunc(c.GetSequenceBatching().GetControlInput(), flagHasType), "in a control with false and true values",
		"sequence_batching", "control_input", "control", "data_type")
	idle(c.GetSequenceBatching() != nil && c.GetResponseCache().GetEnable(), "as a sequence's answers depend on its past", "response_cache")

	const pinned = "as memory is pinned wherever there is a GPU"
	in, out := c.GetOptimization().GetInputPinnedMemory(), c.GetOptimization().GetOutputPinnedMemory()
	idle(in != nil && !in.GetEnable(), pinned, "optimization", "input_pinned_memory")
	idle(out != nil && !out.GetEnable(), pinned, "optimization", "output_pinned_memory")
	return warnings
}

func flagHasType(input *configpb.ModelSequenceBatching_ControlInput) bool {
	return slices.ContainsFunc(input.GetControl(), func(control *sequenceControl) bool {
		return control.GetDataType() != 0 && control.GetKind() != configpb.ModelSequenceBatching_Control_CONTROL_SEQUENCE_CORRID
	})
}

// enumName is for messages. An unset type has no name that a user would know.
func enumName(name string) string { return cmp.Or(strings.TrimPrefix(name, "TYPE_INVALID"), "not set") }
