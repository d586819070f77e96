package repository

import (
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"
)

type treatment uint8

const (
	warn   treatment = iota // the answers are the same without it; the default, so that nothing is ignored unseen
	apply                   // acted on, with all that it holds
	look                    // decided field by field
	refuse                  // the model would give other answers without it
)

// treatments is by the path of field names.
var treatments = map[string]treatment{
	"name": apply, "platform": apply, "backend": apply, "max_batch_size": apply, "version_policy": apply,
	"default_model_filename": apply, "parameters": apply,

	"input": look, "input.name": apply, "input.data_type": apply, "input.dims": apply, "input.format": apply,
	"input.reshape": refuse, "input.is_shape_tensor": refuse, "input.allow_ragged_batch": refuse,
	"input.optional": refuse, "input.is_non_linear_format_io": refuse,

	"output": look, "output.name": apply, "output.data_type": apply, "output.dims": apply, "output.label_filename": apply,
	"output.reshape": refuse, "output.is_shape_tensor": refuse, "output.is_non_linear_format_io": refuse,

	"instance_group": look, "instance_group.name": apply, "instance_group.count": apply,
	"instance_group.kind": apply, "instance_group.gpus": apply,

	"dynamic_batching": look, "dynamic_batching.preferred_batch_size": apply,
	"dynamic_batching.max_queue_delay_microseconds": apply, "dynamic_batching.default_queue_policy": look,
	"dynamic_batching.default_queue_policy.max_queue_size": apply,

	"ensemble_scheduling": look, "ensemble_scheduling.step": look,
	"ensemble_scheduling.step.model_name": apply, "ensemble_scheduling.step.model_version": apply,
	"ensemble_scheduling.step.input_map": apply, "ensemble_scheduling.step.output_map": apply,
	"ensemble_scheduling.step.model_namespace": refuse,

	"model_transaction_policy": look, "model_transaction_policy.decoupled": refuse, "response_cache": look,

	"sequence_batching": refuse, "batch_input": refuse, "batch_output": refuse,
	"model_operations": refuse, "model_repository_agents": refuse,
}

// checkSettings accounts for every field that is set.
func (c *config) checkSettings() (warnings []string, err error) {
	for _, path := range unapplied(c.ProtoReflect(), "", nil) {
		names := strings.Split(path, ".")
		place := c.place(names[0], names[1:]...)
		if treatments[path] == refuse {
			return nil, fmt.Errorf("%s: %s is not supported, and the model would behave differently without it", place, path)
		}
		warnings = append(warnings, place+": "+path)
	}
	if c.isEnsemble() && c.GetDefaultModelFilename() != "" {
		warnings = append(warnings, c.place("default_model_filename")+": default_model_filename, in an ensemble")
	}
	if batching := c.GetDynamicBatching(); batching.GetMaxQueueDelayMicroseconds() > 0 && c.GetMaxBatchSize() == 0 {
		warnings = append(warnings, c.place("dynamic_batching")+": max_queue_delay_microseconds, as max_batch_size is 0")
	}
	return warnings, nil
}

// unapplied appends the path of each set field that is not acted on, once.
func unapplied(message protoreflect.Message, prefix string, paths []string) []string {
	fields := message.Descriptor().Fields()
	for i := range fields.Len() {
		field := fields.Get(i)
		path := prefix + string(field.Name())
		switch {
		case !message.Has(field) || treatments[path] == apply || slices.Contains(paths, path):
		case treatments[path] != look:
			paths = append(paths, path)
		case field.IsList():
			list := message.Get(field).List()
			for item := range list.Len() {
				paths = unapplied(list.Get(item).Message(), path+".", paths)
			}
		default:
			paths = unapplied(message.Get(field).Message(), path+".", paths)
		}
	}
	return paths
}
