package config

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"gantry/appliance/internal/testbroker"
)

func (s site) faults(text string) *Faults {
	s.t.Helper()
	_, err := Load(s.write("gantry.yaml", text))
	var faults *Faults
	if !errors.As(err, &faults) {
		s.t.Fatalf("got %v, want faults in:\n%s", err, text)
	}
	faults.File = ""
	return faults
}

// Each of these starts a file, so that a case's own text begins on line 5.
const (
	top      = "state_dir: .\nnode: n\n\n\n"
	inMQTT   = "state_dir: .\nnode: n\nmqtt:\n  url: tcp://b\n  "
	inCamera = "state_dir: .\ncameras:\n- name: a\n  url: rtsp://c/\n  "
)

func TestEachFaultHasOneMessageWithItsLine(t *testing.T) {
	s := newSite(t)
	s.write("blank", "\n")
	s.write("lines", "a\nb\n")
	ours, theirs := testbroker.NewCertificates(t), testbroker.NewCertificates(t)
	for text, want := range map[string]string{
		"":                                     ":1: the file has no settings",
		"just some words":                      ":1: expected 'key: value' lines",
		"\x89PNG\r\n\x1a\n\x00":                "not plain text",
		"state_dir: .\nmqtt: {url: 'tcp://b'}": ":2: mqtt: needs a top-level node",
		"\nmodels: {repository: nowhere}":      ":2: models.repository: cannot read " + s.dir + "/nowhere",
		"models: {repository: models}\nstate_dir: blank": ":2: state_dir: " + s.dir + "/blank is a file",

		top + "camras: []":                                             `:5: camras: unknown key; did you mean "cameras"?`,
		top + "Server: {}":                                             `:5: Server: unknown key; did you mean "server"?`,
		top + "```yaml":                                                ":5: this line is Markdown",
		top + "node: m":                                                ":5: node: already set on line 2",
		top + "---\nnode: m":                                           ":6: a second document",
		top + "server:\n\thttp: off":                                   ":6: indented with a tab",
		top + "server: {http: off":                                     ":5: not valid YAML",
		top + "models: {engine: gpu}":                                  `:5: models.engine: "gpu" is not one of auto, `,
		top + "models: {config_name: tuned.pbtxt}":                     `:5: models.config_name: found "tuned.pbtxt", expected only the NAME`,
		top + "mqtt:\n  url: ${BROKER}":                                ":6: mqtt.url: Gantry does not fill in",
		top + "cameras: [{name: a, url: /dev/null}]":                   "is no video file",
		top + "server: {http: 8000}":                                   `:5: server.http: found "8000", expected host:port`,
		top + "server: {http: ':70000'}":                               "a port up to 65535",
		top + "server: {http: '0.0.0.0:8001', open: on}":               ":5: server.http: has the port that server.grpc has by default",
		top + "server: {grpc: 'localhost:1', metrics: '127.0.0.1:01'}": ":5: server.metrics: has the port of server.grpc",
		top + "mqtt:":                                                  ":5: mqtt: needs a url",
		top + "mqtt: {url: 'broker:1883'}":                             ":5: mqtt.url: must start with tcp://",
		top + "mqtt: {url: 'tcp://b/plant'}":                           "only a host and a port",
		top + "mqtt: {url: 'tcp://b:0'}":                               "the port must be from 1",
		top + "mqtt: {url: []}":                                        "the list is empty",
		top + "cameras: {name: a}":                                     ":5: cameras: expected a list",
		top + "cameras: [{url: 'rtsp://c/'}]":                          ":5: cameras[0]: needs a name",
		top + "cameras: [{name: a}]":                                   ":5: cameras[0]: needs a url",
		top + "cameras: [{name: a, url: gone.mp4}]":                    `"gone.mp4" is no video file`,
		top + "cameras: [{name: a, url: 'ftp://c'}]":                   `the scheme "ftp" is not supported`,
		top + "camera_defaults: {name: a}":                             ":5: camera_defaults.name: each camera needs a name of its own",
		top + "camera_defaults: {url: 'rtsp://c/', classes: [cat]}\ncameras: [{name: a}, {name: b}]": `:5: camera_defaults.classes[0]: "cat" is not a label`,
		top + "cameras: [{name: a/b, url: 'rtsp://c/'}]":                                             `"a/b" holds /, + or #`,
		top + "cameras: [{name: 'a#', url: 'rtsp://c/'}]":                                            `"a#" holds /, + or #`,
		top + "cameras: [{name: a\u200b, url: 'rtsp://c/'}]":                                         "an invisible character",
		top + "cameras: [{name: '..', url: 'rtsp://c/'}]":                                            "cannot be a name",

		inMQTT + "prefix: plant/#":                                         `:5: mqtt.prefix: "plant/#" is no topic`,
		inMQTT + "detections: maybe":                                       "neither true nor false",
		inMQTT + "password: a":                                             "a password but no username",
		inMQTT + "tls: {ca: " + ours.CA + "}":                              ":5: mqtt.tls: would not be used",
		inMQTT + "tls: {ca: lines}":                                        "holds no PEM certificate",
		inMQTT + "tls: {cert: " + ours.Cert + "}":                          "cert and key go together",
		inMQTT + "tls: {cert: " + ours.Cert + ", key: " + theirs.Key + "}": "does not match",

		inCamera + "confdence: 0.5":                            `:5: cameras[0].confdence: unknown key; did you mean "confidence"?`,
		inCamera + "\n- {name: a, url: 'rtsp://d/'}":           `:6: cameras[1].name: the camera on line 3 is called "a" too`,
		inCamera + "confidence: 25":                            "such as 0.25 for 25%",
		inCamera + "confidence: 0,5":                           "write decimals with a point",
		inCamera + "confidence: {person: 0}":                   ":5: cameras[0].confidence.person: found \"0\"",
		inCamera + "confidence: {persons: 0.5}":                `did you mean "person"?`,
		inCamera + "confidence: {person: .1, Person: .1}":      "in this map twice",
		inCamera + "confidence: 1":                             "above 0 and below 1",
		inCamera + "confidence: {person: 0.999999999}":         "above 0 and below 1",
		inCamera + "color_range: pc":                           `:5: cameras[0].color_range: "pc" is not one of auto, full, limited`,
		inCamera + "password: ${DOCK_PASSWORD}":                ":5: cameras[0].password: Gantry does not fill in",
		inCamera + "fps: ${FPS:-5}":                            "does not fill in",
		inCamera + "classes: [1]":                              `not by number; write "truck"`,
		inCamera + "model: [yolov8s, 'yolov8s:1']":             "listed twice",
		inCamera + "fps: -1":                                   `:5: cameras[0].fps: found "-1"`,
		inCamera + "fps: NaN":                                  `found "NaN"`,
		inCamera + "fps:":                                      ":5: cameras[0].fps: has no value",
		inCamera + "fps: [5]":                                  "expected one value",
		inCamera + "picture_timeout: soon":                     "such as 5s",
		inCamera + "picture_timeout: 4000":                     "from 100ms to 1h",
		inCamera + "max_result_age: 0.2":                       "would keep going stale",
		inCamera + "model: yolov8n":                            `did you mean "yolov8s"?`,
		inCamera + "model: ../models/yolov8s":                  "is not in",
		inCamera + "model: yolov8s:3":                          "has no version 3; it has [1 2]",
		inCamera + "model: yolov8s:new":                        "a version from 1",
		inCamera + "model: [yolov8s, yolov8s]":                 "listed twice",
		inCamera + "model: yolov8s:1\n  classes: truck":        `:6: cameras[0].classes: "truck" is not a label of the model; the labels are person`,
		inCamera + "classes:\n  - person\n  - trukc":           `:7: cameras[0].classes[1]: "trukc" is not a label of the model; did you mean "truck"?`,
		inCamera + "classes: person, truck":                    "in brackets",
		inCamera + "title: “Dock”":                             ":5: cameras[0].title: has typographic quotes",
		inCamera + "password_file: gone":                       ":5: cameras[0].password_file: cannot read that file: no such file",
		inCamera + "password_file: blank":                      "is empty",
		inCamera + "password_file: lines":                      "several lines",
		inCamera + "password: #1":                              "quote a value that starts with #",
		inCamera + "password: a\n  password_file: gantry.yaml": "password is set too, on line 5",
	} {
		faults := s.faults(text)
		if got := faults.Lines(); !strings.Contains(got, want) || len(faults.List) > 1 && !strings.Contains(want, "set too") {
			t.Errorf("%s\n got %swant %s", text, got, want)
		}
	}
}

func TestAllFaultsAreListedInOrder(t *testing.T) {
	var lines []int
	for _, fault := range newSite(t).faults("cameras:\n- name: a+\n  url: rtsp://c/\n  fsp: 1\n  classes: [cat]\nnode: a/b\nstate_dir: .\nsever: {}").List {
		lines = append(lines, fault.Line)
	}
	equal(t, lines, []int{2, 4, 5, 6, 8})
}

func TestNoFaultShowsAPassword(t *testing.T) {
	s := newSite(t)
	for _, slip := range []string{
		"password: *hunter2", "password: &hunter2", "password: !hunter2", "password: @hunter2", "password: `hunter2",
		"password: [hunter2", "password: {hunter2}", "password: 'hunter2", `password: "hunter2\q"`, "password: hunter2: x",
		"password: |hunter2", "password: “hunter2”", "password:hunter2", "password:hunter2: x", "password = hunter2",
		" password: hunter2", " password:hunter2", "pasword: hunter2", "password_file: hunter2", "password: hunter2\n  fps: [",
		"password: hunter2\n  password: hunter2", "fps: 5 password hunter2", "model: rtsp://u:hunter2@c/",
		"\n- {name: b, url: 'rtsp://c/', password: a,hunter2}",
		"\n- rtsp://u:hunter2@c/", "\n- name: rtsp://u:hunter2@c/", "\n- url: rtps://u:hunter2@c/", "\n- url: u:hunter2@c/",
		"\n- url: rtsp://u:hunter2@c:port/", "\n- url: c/video?pwd=hunter2", "\nmqtt: {url: 'u:hunter2@b'}", "\nmqtt: {url: 'tcp://u:hunter2'}",
	} {
		if got := s.faults(inCamera + slip).Lines(); strings.Contains(got, "hunter2") {
			t.Errorf("%s\nshows the password: %s", slip, got)
		}
	}
}

func TestLimits(t *testing.T) {
	s := newSite(t)
	laughs := "a0: &a0 [x, x, x, x, x, x, x, x]\n"
	for i := range 20 {
		laughs += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d, ", i), 8))
	}
	for name, text := range map[string]string{
		"aliases of aliases": laughs, "an alias in its own anchor": "node: &a [*a]", "a merge of itself": "server: &a {<<: *a}",
		"brackets": "node: " + strings.Repeat("[", 100_000), "dashes": strings.Repeat("- ", 100_000),
	} {
		if got := s.faults(text).Lines(); !strings.Contains(got, "nested more than 32 deep") {
			t.Errorf("%s: %.200s", name, got)
		}
	}
	if _, err := Load(s.write("large.yaml", strings.Repeat("#\n", maxFileBytes))); err == nil || !strings.Contains(err.Error(), "the limit is") {
		t.Errorf("a large file: %v", err)
	}
	if got := s.faults(strings.Repeat("key:\n  inner: 1\n", 50_000)).Lines(); !strings.Contains(got, ":4001: over 2000 keys") {
		t.Errorf("a wide map: %.200s", got)
	}
	many := "state_dir: .\ncameras:\n"
	for i := range 1000 {
		many += fmt.Sprintf("- name: camera-%d\n  url: rtsp://c/%[1]d\n  classes: [person, truck]\n", i)
	}
	equal(t, len(s.load(many).Cameras), 1000)
}

func TestAnySlipGivesAConfigOrFaults(t *testing.T) {
	s := everyKeySite(t)
	pieces := []string{"", "\n", " ", ":", ": ", "- ", "[", "]", "{", "}", ",", "'", `"`, "&a ", "*a", "!", "!!str ", "? ", "|", ">", "<<: ", "#", "---\n", "%", "\\"}
	slips := rapid.Custom(func(t *rapid.T) string {
		text := everyKey
		for range rapid.IntRange(1, 3).Draw(t, "slips") {
			at := rapid.IntRange(0, len(text)).Draw(t, "at")
			end := min(len(text), at+rapid.IntRange(0, 12).Draw(t, "cut"))
			text = text[:at] + rapid.SampledFrom(pieces).Draw(t, "piece") + text[end:]
		}
		return text
	})
	for seed := range 500 {
		text := slips.Example(seed)
		var faults *Faults
		if config, err := Load(s.write("gantry.yaml", text)); (config == nil) != errors.As(err, &faults) {
			t.Fatalf("got %v, %v from:\n%s", config, err, text)
		}
	}
}
