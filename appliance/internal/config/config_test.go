package config

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"gantry/appliance/internal/access"
	"gantry/appliance/internal/broker"
	"gantry/appliance/internal/feed"
	"gantry/appliance/internal/publish"
	"gantry/appliance/internal/sources"
	"gantry/appliance/internal/testbroker"
	"gantry/internal/testenv"
	"gantry/pipeline"
	"gantry/pipeline/decode"
	"gantry/pipeline/infer/repository"
)

// site is a folder with a repository of configs and labels, and no weights: checking must not load any.
type site struct {
	t   testing.TB
	dir string
}

func newSite(t testing.TB) site {
	s := site{t, t.TempDir()}
	for version, labels := range map[string]string{
		"yolov8s/1": "person\n", "yolov8s/2": "person\ntruck\ntraffic light\n", "helmets/1": "Helmet\n007\n",
		"door/1": "shut\nopen\n",
	} {
		name, number := filepath.Split(version)
		ensemble := fmt.Sprintf(`ensemble_scheduling { step { model_name: %q model_version: -1 } }`, filepath.Clean(name))
		name = "models/" + filepath.Clean(name)
		s.write(name+"/config.pbtxt", `backend: "onnxruntime"`)
		s.write(name+"/"+number+"/labels.txt", labels)
		s.write(name+"_pipeline/config.pbtxt", ensemble)
		s.write(name+"_pipeline/"+number+"/empty", "")
	}
	s.write("models/door_classify/config.pbtxt", "")
	return s
}

func (s site) write(name, content string) string {
	s.t.Helper()
	path := filepath.Join(s.dir, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		s.t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		s.t.Fatal(err)
	}
	return path
}

func (s site) load(text string) *Config {
	s.t.Helper()
	config, err := Load(s.write("gantry.yaml", text))
	if err != nil {
		s.t.Fatal(err)
	}
	config.Digest = Digest{} // it tells spellings apart
	return config
}

func equal(t *testing.T, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("\n got %+v\nwant %+v", got, want)
	}
}

const everyKey = `# Line 3
cameras:
  - name: dock
    title: "Tür 1"
    url: rtsp://127.0.0.1:8554/dock
    password: 'p#ss: @word'
    confidence: {PERSON: 0.5, helmet: .7}
    model: [yolov8s, helmets]
    classes: [Person, traffic light, helmet, 007]
    transport: UDP
    max_result_age: 1m
  - name: yard
    url: clips/yard.mp4
    model: yolov8s:1
    fps: 0
    iou: 0.6
    picture_timeout: 500ms

node: line3
state_dir: state
models: {repository: models, engine: cpu, control: poll, poll_interval: 2s, config_name: tuned}
server: {open: true, http: 0.0.0.0:9000, grpc: off, metrics: "[::1]:0"}
mqtt:
  url: [tcp://first, "mqtt://old:p%40ss@second:1884/"]
  username: box
  prefix: plant/vision/
  client_id: box-3
  detections: no
camera_defaults:
  fps: 2.5
  confidence: 0.4
  username: viewer
  password_file: secret
  picture_timeout: 10
`

func everyKeySite(t testing.TB) site {
	s := newSite(t)
	s.write("secret", "\uFEFF two words \r\n")
	s.write("clips/yard.mp4", "")
	return s
}

func TestEveryKey(t *testing.T) {
	s := everyKeySite(t)
	got := s.load(everyKey)
	equal(t, got.MQTT, &publish.Config{Prefix: "plant/vision", ClientID: "box-3", Brokers: []broker.Broker{
		{Address: "first:1883", Username: "box"}, {Address: "second:1884", Username: "box", Password: "p@ss"},
	}})
	equal(t, got.DefaultSource.Username, "viewer")
	got.MQTT, got.DefaultSource = nil, sources.Config{}
	for i := range got.Cameras { // these have a test of their own
		got.Cameras[i].View, got.Cameras[i].Feed, got.Cameras[i].ModelLabels = pipeline.ViewConfig{}, feed.Camera{}, nil
	}
	equal(t, got, &Config{
		Path: s.dir + "/gantry.yaml", Node: "line3", StateDir: s.dir + "/state",
		Models: Models{Repository: s.dir + "/models", Engine: "cpu", Control: repository.Poll, PollInterval: 2 * time.Second, ConfigName: "tuned"},
		Server: Server{HTTP: "0.0.0.0:9000", Metrics: "[::1]:0", Access: access.Config{Open: true}},
		Cameras: []Camera{{
			Name: "dock", Title: "Tür 1", Models: []string{"yolov8s", "helmets"}, FPS: 2.5,
			Source: sources.Config{URL: "rtsp://127.0.0.1:8554/dock", Username: "viewer", Password: "p#ss: @word",
				Transport: "udp", Interval: 400 * time.Millisecond, Loop: true, Paced: true},
			Confidence: 0.4, LabelConfidence: map[string]float32{"person": 0.5, "Helmet": 0.7},
			Classes:        []string{"person", "traffic light", "Helmet", "007"},
			PictureTimeout: 10 * time.Second, MaxResultAge: time.Minute,
		}, {
			Name: "yard", Models: []string{"yolov8s:1"}, Confidence: 0.4, IoU: 0.6, PictureTimeout: 500 * time.Millisecond,
			Source: sources.Config{URL: s.dir + "/clips/yard.mp4", Username: "viewer", Password: " two words ",
				Transport: "tcp", Interval: fastestPoll, Loop: true, Paced: true},
		}},
	})
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	wide := func(order binary.AppendByteOrder, text string) string {
		var data []byte
		for _, unit := range utf16.Encode([]rune(text)) {
			data = order.AppendUint16(data, unit)
		}
		return string(data)
	}
	replace := func(from, to string) string { return strings.ReplaceAll(everyKey, from, to) }
	s := everyKeySite(t)
	want := s.load(everyKey)
	for name, text := range map[string]string{
		"BOM":               "\uFEFF" + everyKey,
		"CRLF":              replace("\n", "\r\n"),
		"CR":                replace("\n", "\r"),
		"UTF-16 by Notepad": wide(binary.LittleEndian, "\uFEFF"+replace("\n", "\r\n")),
		"UTF-16 big-endian": wide(binary.BigEndian, "\uFEFF"+everyKey),
		"ANSI in a comment": replace("Line 3", "Stra\xdfe 3"),
		"trailing blanks":   replace("\n", " \t\n"),
		"no last line end":  strings.TrimSpace(everyKey),
		"DOS end mark":      everyKey + "\x1a",
		"no-break spaces":   strings.NewReplacer("  ", "\u00a0\u00a0", "node: ", "node:\u00a0").Replace(everyKey),
		"tab after a colon": replace("fps: ", "fps:\t"),
		"tabbed comment":    replace("\n\n", "\n\t# note\n"),
		"document marks":    "%YAML 1.2\n---\n" + everyKey + "...\n",
		"quoted numbers":    replace("2.5", `"2.5"`),
	} {
		t.Run(name, func(t *testing.T) { equal(t, site{t, s.dir}.load(text), want) })
	}
}

func TestTextStaysAsTyped(t *testing.T) {
	s := newSite(t)
	for _, text := range []string{"007", "1e3", "no", "0x1F", "1_000", "1.10", "null", "true", ".inf", "2024-01-02", "12:30", "0o17", "-0"} {
		got := s.load(fmt.Sprintf("node: %[1]s\nstate_dir: .\nmqtt:\n  url: tcp://b\n  username: %[1]s\n  password: %[1]s\n"+
			"cameras:\n- name: %[1]s\n  url: rtsp://c/\n  password: %[1]s\n", text))
		equal(t, []string{got.Node, got.MQTT.Brokers[0].Username, got.MQTT.Brokers[0].Password, got.Cameras[0].Name, got.Cameras[0].Source.Password},
			[]string{text, text, text, text, text})
	}
}

func TestAnchorsAndMerges(t *testing.T) {
	cameras := newSite(t).load(`state_dir: .
cameras:
  - &first {name: a, url: "rtsp://c/1", fps: 1, classes: &people [person]}
  - name: b
    <<: *first
    fps: 2
  - {name: c, url: "rtsp://c/3", classes: *people}
`).Cameras
	equal(t, []any{cameras[1].Name, cameras[1].Source.URL, cameras[1].FPS, cameras[2].Classes},
		[]any{"b", "rtsp://c/1", 2.0, []string{"person"}})
}

func sampleConfig(t testing.TB) string {
	t.Helper()
	sample, err := os.ReadFile(filepath.Join(testenv.Root(), "configs", "gantry.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	return string(sample)
}

func TestTheSampleHoldsTheDefaults(t *testing.T) {
	s := newSite(t)
	// Only the repository must exist.
	got := s.load(strings.Replace(sampleConfig(t), "# repository: /srv/models", "repository: models", 1))
	want := s.load("models: {repository: models}\ncameras: [{name: dock, url: 'rtsp://127.0.0.1:8554/cam'}]")
	equal(t, got, want)
}

// withExamples takes the # off the keys that are commented out.
func withExamples(sample string) string {
	return regexp.MustCompile(`(?m)^( *)# ( *(- \{)?[a-z_]+:)`).ReplaceAllString(sample, "$1$2")
}

func TestTheSamplesExamplesWork(t *testing.T) {
	s := newSite(t)
	certificates := testbroker.NewCertificates(t)
	s.write("mqtt.password", "a\n")
	s.write("dock.password", "b\n")
	s.write("command.token", "0123456789abcdef\n")
	s.write("scada.token", "0123456789abcdef\n")
	text := withExamples(sampleConfig(t))
	got := s.load(strings.NewReplacer("/srv/", "", "plant-ca.pem", certificates.CA, "box.pem", certificates.Cert,
		"box.key", certificates.Key).Replace(text))
	equal(t, got.MQTT.Brokers, []broker.Broker{{Address: "broker.example:8883", TLS: true, Username: "gantry", Password: "a"}})
	if tls := got.MQTT.TLS; tls.RootCAs == nil || len(tls.Certificates) != 1 || got.Cameras[0].Source.Password != "b" {
		t.Errorf("got %+v", got)
	}
	plain := s.load("node: line3\nstate_dir: .\nmqtt: {url: 'mqtts://b'}").MQTT
	equal(t, []any{plain.Prefix, plain.ClientID, plain.Detections, plain.Brokers[0].Address},
		[]any{got.MQTT.Prefix, got.MQTT.ClientID, got.MQTT.Detections, "b:8883"})
}

func TestACamerasOwnLoginBeatsTheDefaultOne(t *testing.T) {
	s := newSite(t)
	for keys, want := range map[string][2]string{
		"url: 'rtsp://c/a@b'":                  {"admin", "shared"},
		"url: 'rtsp://viewer:own@c/'":          {"", ""},
		"url: 'rtsp://viewer@c:554/'":          {"", "shared"},
		"url: 'rtsp://v:own@c/', password: p":  {"", "p"},
		"url: 'rtsp://c/', password: ''":       {"admin", ""},
		"url: 'rtsp://c/', password: '${odd}'": {"admin", "${odd}"},
	} {
		source := s.load("state_dir: .\ncamera_defaults: {username: admin, password: shared}\ncameras: [{name: a, " + keys + "}]").Cameras[0].Source
		if got := [2]string{source.Username, source.Password}; got != want {
			t.Errorf("%s: the login beside the URL is %q, want %q", keys, got, want)
		}
	}
}

func TestColorRange(t *testing.T) {
	cameras := newSite(t).load(`{state_dir: ., camera_defaults: {url: 'rtsp://c/', color_range: Full},
  cameras: [{name: a}, {name: b, color_range: limited}, {name: c, color_range: auto}]}`).Cameras
	equal(t, []decode.Range{cameras[0].ColorRange, cameras[1].ColorRange, cameras[2].ColorRange},
		[]decode.Range{decode.FullRange, decode.LimitedRange, ""})
}

func TestOutlinePassesOverAllButBrokenSyntax(t *testing.T) {
	got, err := Outline("a.yaml", "typo: 007\ncameras: [&a {password_file: gone}, {<<: *a, fps: }]")
	equal(t, []any{got, err}, []any{map[string]string{"typo": "007", "cameras[0].password_file": "gone", "cameras[1].password_file": "gone"}, nil})
	if _, err := Outline("a.yaml", "\nnode: ["); err == nil || !strings.Contains(err.Error(), "a.yaml:2: not valid YAML") {
		t.Errorf("got %v", err)
	}
}
