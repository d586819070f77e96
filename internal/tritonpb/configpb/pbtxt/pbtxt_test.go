package pbtxt

import (
	"errors"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	"gantry/internal/tritonpb/configpb"
)

func expect(t *testing.T, given string, got *configpb.ModelConfig, err error, plain string) {
	t.Helper()
	want := &configpb.ModelConfig{}
	if err := prototext.Unmarshal([]byte(plain), want); err != nil {
		t.Fatal(err)
	}
	if err != nil || !proto.Equal(got, want) {
		t.Errorf("%s\ngave %v, %v\nwant %v", given, got, err, want)
	}
}

var spellings = map[string]string{
	`max_batch_size: 0 name: "" max_batch_size: 8; name: "m"`:                           `name: "m" max_batch_size: 8`,
	`instance_group [{ kind: KIND_AUTO, kind: KIND_GPU; gpus: 0 gpus: [1,]; }, ],`:      `instance_group { kind: KIND_GPU gpus: [0, 1] }`,
	`input: [ < name: 'a' "b" optional: False optional: True dims: [ - 1, 0x10 ] > ]`:   `input { name: "ab" optional: true dims: [-1, 16] }`,
	"\f name:\v\"m\u00a0#,]\"\u00a0# a comment's \" [\ninput []":                        `name: "m\u00a0#,]"`,
	`output { reshape: { shape: [ ] } } dynamic_batching: { }`:                          `output { reshape {} } dynamic_batching {}`,
	`parameters [{ key: "a" value: { string_value: "{'x': \"\\\"}" } }, { key: "b" },]`: `parameters { key: "a" value { string_value: "{'x': \"\\\"}" } } parameters { key: "b" }`,
	`sequence_batching { direct { minimum_slot_utilization: 5e-1f } }`:                  `sequence_batching { direct { minimum_slot_utilization: 0.5 } }`,
}

func TestSpellings(t *testing.T) {
	for given, plain := range spellings {
		got, _, err := Parse(given)
		expect(t, given, got, err, plain)
	}
}

func TestFaultsNameTheirLineAndCure(t *testing.T) {
	for given, want := range map[string]string{
		"max_batch_size: eight":                        "line 2: invalid value for int32 type: eight; write a whole number",
		"max_batch_size: ${size}":                      "line 2: found $ in place of the value of max_batch_size; fill in the template",
		"max_batch_size: 4\nmax_batch_size: 8":         `line 3: non-repeated field "max_batch_size" is repeated; give it once`,
		"max_batch_size = 4":                           `line 2: found "=" in place of the colon after max_batch_size`,
		"name: “m”":                                    "line 2: found “ in place of the value of name; use straight quotes",
		"name: \"m\nbackend: \"b\"":                    "line 2: a quote is not closed",
		"name: m":                                      "put text in straight quotes",
		`name: "C:\models"`:                            `write a backslash as \\`,
		"// note":                                      "a comment starts with #",
		"input {\nname: \"x\"\n\n":                     "line 3: the file ends too early",
		"input [{}\n{}]":                               `line 3: found "{" in place of a comma or ]`,
		"input { data_type: \"TYPE_FP32\" }":           "write one of TYPE_INVALID, TYPE_BOOL",
		"input { shape: [1] }":                         "line 2: unknown field: shape; here you can set name, data_type, format, dims",
		"dynamic_batching [{}]":                        "line 2: dynamic_batching takes one value",
		"dynamic_batching {}\nsequence_batching {}":    "keep only one of them",
		"input " + strings.Repeat("{ input ", 100_000): "line 2: unknown field: input",
		strings.Repeat("#", MaxBytes):                  "the limit is 1048576",
	} {
		if _, _, err := Parse("# name: {\n" + given); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80s gave %v, want %s", given, err, want)
		}
	}
}

func TestOutline(t *testing.T) {
	_, outline, err := Parse(`input [ { name: "dims" },
		{ name: "b"
		  dims: 1 } ]
		model_warmup { inputs { key: "x" value {
		  dims: 1 } } }
		ensemble_scheduling {
		  step { model_name: "a" } }`)
	if err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]int{
		"output": 0, "input": 1, "input #1": 2, "input b dims": 3, "input #0 dims": 1, "input #7": 1, "input b absent": 2,
		"model_warmup inputs x dims": 5, "ensemble_scheduling a": 7,
	} {
		if got := outline.Line(strings.Fields(path)...); got != want {
			t.Errorf("%s is on line %d, want %d", path, got, want)
		}
	}
}

const looseJSON = `{"name": "a,]", backend : 'b: "it\'s"', "maxBatchSize": "8", "platform": null, "input": {"data_type": "type_fp32", "dims": 3, "optional": "true"},
	"dynamic_batching": {"priority_levels": 18446744073709551615, "priority_queue_policy": {"1": {"timeout_action": "delay"},},},}`

func TestJSON(t *testing.T) {
	got, err := ParseJSON(looseJSON)
	expect(t, looseJSON, got, err, `name: "a,]" backend: "b: \"it's\"" max_batch_size: 8 input { data_type: TYPE_FP32 dims: 3 optional: true }
		dynamic_batching { priority_levels: 18446744073709551615 priority_queue_policy { key: 1 value { timeout_action: DELAY } } }`)
	for given, want := range map[string]string{
		`{"max_batchsize": 1}`: `unknown field "max_batchsize"`, `name: "m"`: "one JSON object", `{} {}`: "more follows", `[]`: "one JSON object",
		`{"input": ` + strings.Repeat("[", 250_000): "depth", strings.Repeat(" ", MaxBytes+1): "the limit",
	} {
		if _, err := ParseJSON(given); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80s gave %v, want %s", given, err, want)
		}
	}
}

// Whatever prototext reads must be read alike, and any fault must have a line of the text.
func FuzzParse(f *testing.F) {
	for given, plain := range spellings {
		f.Add(given)
		f.Add(plain)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, _, err := Parse(text)
		var fault *Error
		if err != nil && (!errors.As(err, &fault) || fault.Line < 1 || fault.Line > strings.Count(text, "\n")+1) {
			t.Errorf("got %v", err)
		}
		if want := (&configpb.ModelConfig{}); prototext.Unmarshal([]byte(text), want) == nil && (err != nil || !proto.Equal(got, want)) {
			t.Errorf("got %v, %v; want %v", got, err, want)
		}
	})
}

func FuzzParseJSON(f *testing.F) {
	f.Add(looseJSON)
	f.Add(`{"input": [{"name": "x", "dims": [-1, "2"]}], "parameters": {"k": {"string_value": "v\\"}}}`)
	f.Fuzz(func(t *testing.T, text string) {
		got, err := ParseJSON(text)
		if want := (&configpb.ModelConfig{}); protojson.Unmarshal([]byte(text), want) == nil && (err != nil || !proto.Equal(got, want)) {
			t.Errorf("got %v, %v; want %v", got, err, want)
		}
	})
}
