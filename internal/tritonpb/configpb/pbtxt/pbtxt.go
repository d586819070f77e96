// Package pbtxt reads a model's config as Triton does: from text, or from the JSON of a load call.
// Triton's parsers take more than Go's, so each form is tidied before Go's sees it.
package pbtxt

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/prototext"

	"gantry/internal/tritonpb/configpb"
)

// MaxBytes is the size of the largest config.
const MaxBytes = 1 << 20

// Error is a fault in a config's text.
type Error struct {
	Line int
	Text string
}

func (e *Error) Error() string { return fmt.Sprintf("line %d: %s", e.Line, e.Text) }

// prototext has its position only in the message, and varies the spaces in that on purpose.
var parserMessage = regexp.MustCompile(`(?s)\(line (\d+):\d+\):.(.*)`)

// Parse reads text whose lines end in \n. Any error is an *Error.
func Parse(text string) (*configpb.ModelConfig, *Outline, error) {
	if len(text) > MaxBytes {
		return nil, nil, &Error{1, fmt.Sprintf("the config has %d bytes; the limit is %d", len(text), MaxBytes)}
	}
	config, outline := &configpb.ModelConfig{}, &Outline{}
	s := &scanner{text: text, tidy: []byte(text), line: 1}
	s.advance()
	if err := s.message(outline, config.ProtoReflect().Descriptor(), ""); err != nil {
		return nil, nil, err
	}
	if err := prototext.Unmarshal(s.tidy, config); err != nil {
		fault := &Error{s.line, err.Error()}
		if match := parserMessage.FindStringSubmatch(err.Error()); match != nil {
			fault.Line, _ = strconv.Atoi(match[1])
			fault.Text = match[2] + cure(match[2])
		}
		return nil, nil, fault
	}
	return config, outline, nil
}

func cure(message string) string {
	switch {
	case strings.Contains(message, "oneof"):
		return "; keep only one of them"
	case strings.Contains(message, "is repeated"):
		return "; give it once"
	case strings.Contains(message, "escape code"):
		return `; write a backslash as \\`
	case strings.Contains(message, "for string type"):
		return "; put text in straight quotes"
	case strings.Contains(message, "int32 type"), strings.Contains(message, "int64 type"):
		return "; write a whole number in its range, without quotes"
	case strings.Contains(message, "for bool type"):
		return "; write true or false"
	}
	return ""
}

// Outline is a field of a config's text, or an item of a list, with all that it holds.
type Outline struct {
	name, value string
	line        int
	fields      []*Outline
	// text is the value, and whole the field with its name and any list that the value is in.
	text, whole span
}

// Line follows a path, and returns the line of the last step that it finds, or 0. A step is the name of a field;
// or, among the items of the field before it, Item(i), or the name or key of one. A nil Outline has no lines.
func (o *Outline) Line(path ...string) (line int) {
	if o == nil {
		return 0
	}
	found := []*Outline{o}
	for _, step := range path {
		if found = follow(found, step); len(found) == 0 {
			break
		}
		line = found[0].line
	}
	return line
}

// Item is the step of a path that chooses an item of a list, from 0.
func Item(i int) string { return "#" + strconv.Itoa(i) }

func follow(from []*Outline, step string) []*Outline {
	if number, ok := strings.CutPrefix(step, "#"); ok {
		if i, err := strconv.ParseUint(number, 10, 31); err == nil && int(i) < len(from) {
			return from[i : i+1]
		}
	}
	var fields, items []*Outline
	for _, o := range from {
		for _, field := range o.fields {
			switch {
			case field.name == step:
				fields = append(fields, field)
			case field.value == step && (field.name == "name" || field.name == "key" || field.name == "model_name"):
				items = append(items, o)
			case field.name == "value" || field.name == "step":
				// A path may leave out these two, which only wrap what it is after.
				items = append(items, follow([]*Outline{field}, step)...)
			}
		}
	}
	if len(fields) > 0 {
		return fields
	}
	return items
}
