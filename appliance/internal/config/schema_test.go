package config

import (
	"bytes"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/goccy/go-yaml"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"gantry/appliance/internal/config/schema"
	"gantry/internal/testenv"
)

func publishedSchemaPath() string {
	return filepath.Join(testenv.Root(), "configs", "gantry.schema.json")
}

// publishedSchema is checked against its draft as it is compiled.
func publishedSchema(t *testing.T) *jsonschema.Schema {
	t.Helper()
	compiled, err := jsonschema.NewCompiler().Compile(publishedSchemaPath())
	if err != nil {
		t.Fatal(err)
	}
	return compiled
}

func validate(t *testing.T, s *jsonschema.Schema, text string) error {
	t.Helper()
	data, err := yaml.YAMLToJSON([]byte(text))
	if err != nil {
		t.Fatalf("%v in:\n%s", err, text)
	}
	instance, err := jsonschema.UnmarshalJSON(bytes.NewReader(data))
	if err != nil {
		t.Fatal(err)
	}
	return s.Validate(instance)
}

func TestThePublishedSchemaIsTheProgramsOwn(t *testing.T) {
	var own bytes.Buffer
	published, err := os.ReadFile(publishedSchemaPath())
	if err = errors.Join(err, schema.Write(&own)); err != nil || !bytes.Equal(own.Bytes(), published) {
		t.Errorf("run: gantry schema > configs/gantry.schema.json (%v)", err)
	}
	if !strings.HasPrefix(sampleConfig(t), "# yaml-language-server: $schema=gantry.schema.json\n") {
		t.Error("the sample does not start by naming the schema")
	}
}

// forms returns a schema's alternatives, with references followed.
func forms(s *jsonschema.Schema) []*jsonschema.Schema {
	if s.Ref != nil {
		return forms(s.Ref)
	}
	all := []*jsonschema.Schema{s}
	for _, form := range s.AnyOf {
		all = append(all, forms(form)...)
	}
	return all
}

// The reader lists a section's keys when it finds a list in its place. This asks it at every place that the schema knows.
func TestTheSchemaAndTheReaderKnowTheSameKeys(t *testing.T) {
	site, places := newSite(t), 0
	readersKeys := func(path, template string) []string {
		text := strings.Replace(template, "VALUE", "[x]", 1)
		if strings.HasPrefix(path, "camera_defaults") { // which is read only for a camera
			text = strings.Replace(text, "{", "{cameras: [{}], ", 1)
		}
		if path != "" && !strings.HasPrefix(path, "models") {
			text = strings.Replace(text, "{", "{models: {repository: models}, ", 1)
		}
		var faults *Faults
		if _, err := site.parse(text); !errors.As(err, &faults) {
			return nil
		}
		for _, fault := range faults.List {
			if _, keys, found := strings.Cut(fault.Problem, "colon; the keys are "); found && fault.Key == path {
				return strings.Split(keys, ", ")
			}
		}
		return nil
	}
	var walk func(s *jsonschema.Schema, path, template string)
	walk = func(s *jsonschema.Schema, path, template string) {
		var keys []string
		for _, form := range forms(s) {
			keys = append(keys, slices.Collect(maps.Keys(form.Properties))...)
			if len(form.Properties) > 0 && form.AdditionalProperties != false {
				t.Errorf("%s: the schema takes unknown keys", path)
			}
			for key, property := range form.Properties {
				if forms(property)[0].Description == "" {
					t.Errorf("%s.%s has no description", path, key)
				}
				walk(property, strings.TrimPrefix(path+"."+key, "."), strings.Replace(template, "VALUE", "{"+key+": VALUE}", 1))
			}
			if item, ok := form.Items.(*jsonschema.Schema); ok {
				walk(item, path+"[0]", strings.Replace(template, "VALUE", "[VALUE]", 1))
			}
		}
		got := readersKeys(path, template)
		if path == "camera_defaults" { // known only to be refused with advice
			got = slices.DeleteFunc(got, func(key string) bool { return key == "name" })
		}
		if slices.Sort(keys); !slices.Equal(got, keys) {
			t.Errorf("%s:\nthe reader has %v\nthe schema has %v", path, got, keys)
		}
		places++
	}
	walk(publishedSchema(t), "", "VALUE")
	if places < 200 {
		t.Errorf("only %d places were compared", places)
	}
}

func TestTheSchemaAcceptsTheSamples(t *testing.T) {
	s := publishedSchema(t)
	page, err := os.ReadFile(filepath.Join(testenv.Root(), "docs", "configuration.md"))
	if err != nil {
		t.Fatal(err)
	}
	samples := []string{sampleConfig(t), withExamples(sampleConfig(t)), everyKey, guarded}
	for _, block := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllSubmatch(page, -1) {
		samples = append(samples, string(block[1]))
	}
	for _, text := range samples {
		if err := validate(t, s, text); err != nil {
			t.Errorf("%v in:\n%s", err, text)
		}
	}
}

func TestTheSchemaAndTheReaderAgreeOnValues(t *testing.T) {
	site, s := newSite(t), publishedSchema(t)
	const triangle = "polygon: [[0, 0], [1, 0], [1, 1]]"
	for sound, texts := range map[bool][]string{
		true: {
			inCamera + "picture_timeout: 5", inCamera + "picture_timeout: 5 S", inCamera + "picture_timeout: 1m30s", inCamera + "fps: '2.5'",
			inCamera + "priority: High", inCamera + "motion_gate: Yes", inCamera + "motion_gate: {refresh: 2 minutes}", inCamera + "password: 1234",
			inCamera + "checks: off", inCamera + "classes: Person", inCamera + "zones:", inCamera + "zones: [{name: 1, " + triangle + "}]",
			top + "server:", top + "server: {grpc: OFF, http: '[::1]:0'}", top + "store: {max_size: 1.5 GiB}", top + "cameras:",
		},
		false: {
			top + "camras: []", top + "server: {http: 8000}", top + "server: {open: maybe}", top + "server: {tokens: []}",
			top + "server: {tokens: [{name: a, role: view}]}", top + "server: {tokens: [{name: a, role: view, token: short}]}",
			top + "server: {tokens: [{name: a, role: root, token: 0123456789abcdef}]}", top + "server: {tls: {cert_file: a}}",
			top + "modbus: {listen: ':502', allow: plc1}", top + "store: {max_size: 256}", top + "models: {engine: gpu}", top + "mqtt: {}",
			top + "mqtt: {url: broker}", "state_dir: .\nmqtt: {url: 'tcp://b'}", top + "camera_defaults: {name: a}", top + "cameras: {name: a}",
			top + "cameras: [{url: 'rtsp://c/'}]", top + "cameras: [{name: a/b, url: 'rtsp://c/'}]",
			inCamera + "fsp: 5", inCamera + "fps: -1", inCamera + "fps: 0,5", inCamera + "confidence: 25", inCamera + "confidence: {person: 1}",
			inCamera + "priority: urgent", inCamera + "max_frame_age: soon", inCamera + "motion_gate: {threshold: 0}", inCamera + "motion_gate:",
			inCamera + "modbus_address: 1.5", inCamera + "zones: [{name: a}]", inCamera + "zones: [{name: a, polygon: [[0, 0], [640, 0], [1, 1]]}]",
			inCamera + "rules: [{name: a, class: person}]", inCamera + "evidence: {events: [sunrise]}", inCamera + "checks: {dark: loud}",
		},
	} {
		for _, text := range texts {
			_, readers := site.parse(text)
			if schemas := validate(t, s, text); (readers == nil) != sound || (schemas == nil) != sound {
				t.Errorf("%s\nthe reader says %v\nthe schema says %v", text, readers, schemas)
			}
		}
	}
}
