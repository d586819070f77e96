package pbtxt

import "google.golang.org/protobuf/reflect/protoreflect"

// TritonJSON returns a value for encoding/json that spells a message as Triton does. That differs from protojson:
// 64-bit integers are numbers, and zero scalars and empty lists are printed while unset messages are not.
func TritonJSON(m protoreflect.Message) map[string]any {
	members := map[string]any{}
	fields := m.Descriptor().Fields()
	for i := range fields.Len() {
		if field := fields.Get(i); m.Has(field) || !field.HasPresence() {
			members[string(field.Name())] = fieldJSON(field, m.Get(field))
		}
	}
	return members
}

func fieldJSON(field protoreflect.FieldDescriptor, value protoreflect.Value) any {
	switch {
	case field.IsList():
		items := make([]any, value.List().Len())
		for i := range items {
			items[i] = valueJSON(field, value.List().Get(i))
		}
		return items
	case field.IsMap():
		entries := map[string]any{}
		for key, entry := range value.Map().Range {
			entries[key.String()] = valueJSON(field.MapValue(), entry)
		}
		return entries
	}
	return valueJSON(field, value)
}

func valueJSON(field protoreflect.FieldDescriptor, value protoreflect.Value) any {
	switch field.FullName() {
	case "inference.ModelSequenceBatching.InitialState.dims",
		"inference.ModelOptimizationPolicy.Cuda.GraphSpec.Shape.dim",
		"inference.ModelInstanceGroup.SecondaryDevice.device_id":
		return value.String() // the three 64-bit fields that Triton leaves as strings
	}
	if field.Kind() == protoreflect.MessageKind {
		return TritonJSON(value.Message())
	}
	if field.Kind() == protoreflect.EnumKind {
		if known := field.Enum().Values().ByNumber(value.Enum()); known != nil {
			return known.Name()
		}
	}
	return value.Interface()
}
