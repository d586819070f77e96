package pbtxt

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/reflect/protoreflect"

	"gantry/internal/tritonpb/configpb"
)

var (
	// looseToken is a string, a comma after a last item, or a bare key. Strings match whole, so that what they hold is left alone.
	looseToken = regexp.MustCompile(`(?s)"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|,\s*[\]}]|[A-Za-z_]\w*\s*:`)
	requote    = strings.NewReplacer(`\\`, `\\`, `\'`, `'`, `\"`, `\"`, `"`, `\"`)
)

func tidyToken(token string) string {
	switch token[0] {
	case '"':
		return token
	case '\'':
		return `"` + requote.Replace(token[1:len(token)-1]) + `"`
	case ',':
		return token[1:]
	}
	return `"` + strings.TrimSpace(token[:len(token)-1]) + `":`
}

// ParseJSON reads protobuf's JSON form. Like Triton, it also takes enums in any case, a bool in quotes,
// one value for a list, a comma after the last item, single quotes and bare keys.
func ParseJSON(text string) (*configpb.ModelConfig, error) {
	if len(text) > MaxBytes {
		return nil, fmt.Errorf("it has %d bytes; the limit is %d", len(text), MaxBytes)
	}
	text = looseToken.ReplaceAllStringFunc(strings.TrimPrefix(text, "\uFEFF"), tidyToken)
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	var tree map[string]any
	if err := decoder.Decode(&tree); err != nil {
		return nil, fmt.Errorf("it must be one JSON object: %w", err)
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return nil, errors.New("it must be one JSON object, but more follows")
	}
	config := &configpb.ModelConfig{}
	tidyObject(tree, config.ProtoReflect().Descriptor())
	tidy, err := json.Marshal(tree)
	if err != nil {
		return nil, err
	}
	if err := protojson.Unmarshal(tidy, config); err != nil {
		if match := parserMessage.FindStringSubmatch(err.Error()); match != nil {
			return nil, errors.New(match[2]) // the position is one in the tidy text
		}
		return nil, err
	}
	return config, nil
}

func tidyObject(object map[string]any, schema protoreflect.MessageDescriptor) {
	for name, value := range object {
		field := schema.Fields().ByTextName(name)
		if field == nil {
			field = schema.Fields().ByJSONName(name)
		}
		switch {
		case field == nil || value == nil:
		case field.IsMap():
			entries, _ := value.(map[string]any)
			for key, entry := range entries {
				entries[key] = tidyValue(entry, field.MapValue())
			}
		case field.IsList():
			items, ok := value.([]any)
			if !ok {
				items = []any{value}
			}
			for i, item := range items {
				items[i] = tidyValue(item, field)
			}
			object[name] = items
		default:
			object[name] = tidyValue(value, field)
		}
	}
}

func tidyValue(value any, field protoreflect.FieldDescriptor) any {
	switch value := value.(type) {
	case map[string]any:
		if field.Message() != nil {
			tidyObject(value, field.Message())
		}
	case string:
		if field.Enum() != nil {
			return strings.ToUpper(value)
		}
		if field.Kind() == protoreflect.BoolKind && (value == "true" || value == "false") {
			return value == "true"
		}
	}
	return value
}
