package config

import (
	"strings"
	"testing"
	"time"

	"gantry/appliance/internal/evidence"
	"gantry/appliance/internal/feed"
	"gantry/appliance/internal/modbus"
	"gantry/appliance/internal/sparkplug"
	"gantry/pipeline"
	"gantry/pipeline/count"
)

const square = "[[0, 0], [1, 0], [1, 1], [0, 1]]"

const plantKeys = `node: line3
state_dir: .
store: {max_size: 1.5 GB}
shifts: {times: [22:00, 6am, "14:00:30", 6:00], time_zone: Europe/Berlin}
evidence: {max_size: 2GiB, max_age: 30d, url: "http://box3:8000/"}
modbus: {listen: 127.0.0.1:5020}
mqtt:
  url: tcp://b
  commands: {token: 0123456789abcdef}
  sparkplug: {group: plant1, primary_host: scada, commands: yes}
camera_defaults:
  checks: warn
  evidence: {clip: true, events: rule_raised, after: 10s}
cameras:
  - name: dock
    url: rtsp://c/
    model: [yolov8s, helmets]
    classes: [truck, person, helmet]
    modbus_address: 0
    min_size: 0.001
    checks: {moved: off, dark: bad}
    rules:
      - {name: bare, class: person, without: HELMET, zone: BAY, on_delay: 2, modbus_address: 40}
      - {name: near, together: [person, truck], off_delay: 1.5s}
    masks: [{name: poster, polygon: ` + square + `, classes: person}]
    zones: [{name: bay, polygon: ` + square + `, anchor: centre, confidence: 0.5, max_size: 0.5, dwell: 5 min, modbus_address: 20}]
    lines: [{name: gate, from: [0.5, 1], to: [.5, 0], classes: [Truck]}]
  - {name: yard, url: 'rtsp://d/', model: [yolov8s:2], evidence: off}
`

func TestKeysForThePlant(t *testing.T) {
	got := newSite(t).load(plantKeys)
	equal(t, []any{got.StoreBytes, got.Shifts.Times, got.Shifts.Location.String(), got.Modbus, got.MQTT.CommandToken}, []any{
		int64(1.5e9), []time.Duration{6 * time.Hour, 14*time.Hour + 30*time.Second, 22 * time.Hour}, "Europe/Berlin",
		&modbus.Config{Listen: "127.0.0.1:5020"}, "0123456789abcdef",
	})
	equal(t, got.Evidence, evidence.Config{MaxBytes: 2 << 30, MaxAge: 30 * day, URL: "http://box3:8000"})
	equal(t, got.Sparkplug, &sparkplug.Config{
		Brokers: got.MQTT.Brokers, ClientID: "gantry-line3-sparkplug", Group: "plant1", Node: "line3", PrimaryHost: "scada", Commands: true,
	})

	dock, yard, whole := got.Cameras[0], got.Cameras[1], count.Polygon{{X: 0, Y: 0}, {X: 1, Y: 0}, {X: 1, Y: 1}, {X: 0, Y: 1}}
	equal(t, dock.Counting, count.Config{
		MinSize: 0.001,
		Masks:   []count.Mask{{Polygon: whole, Classes: []string{"person"}}},
		Zones: []count.Zone{{Name: "bay", Polygon: whole, Dwell: 5 * time.Minute,
			Filter: count.Filter{Confidence: 0.5, MaxSize: 0.5, Anchor: count.Center}}},
		Lines: []count.Line{{Name: "gate", From: count.Point{X: 0.5, Y: 1}, To: count.Point{X: 0.5}, Filter: count.Filter{Classes: []string{"truck"}}}},
		Rules: []count.Rule{
			{Name: "bare", Zone: "bay", Class: "person", Without: "Helmet", OnDelay: 2 * time.Second},
			{Name: "near", Together: [2]string{"person", "truck"}, OffDelay: 1500 * time.Millisecond},
		},
	})
	labels := []string{"truck", "person", "Helmet"}
	equal(t, got.FeedCameras(), []feed.Camera{{
		Name: "dock", Labels: labels,
		Zones: []feed.Part{{Name: "bay", Labels: labels, ModbusAddress: 20}},
		Lines: []feed.Part{{Name: "gate", Labels: labels[:1], ModbusAddress: feed.NoAddress}},
		Rules: []feed.Part{{Name: "bare", ModbusAddress: 40}, {Name: "near", ModbusAddress: feed.NoAddress}},
	}, {Name: "yard", Labels: []string{"person", "truck", "traffic light"}, LabelsFromModel: true, ModbusAddress: feed.NoAddress}})
	equal(t, dock.View, pipeline.ViewConfig{
		Frozen: pipeline.Warn, Covered: pipeline.Warn, Dark: pipeline.Fail, Blurred: pipeline.Warn, Moved: pipeline.Ignore,
	})
	equal(t, dock.Evidence, &evidence.CameraConfig{
		Events: []string{"rule_raised"}, Snapshot: true, Clip: true, After: 10 * time.Second, Counting: dock.Counting,
	})
	equal(t, []any{yard.Evidence == nil, yard.View.Moved}, []any{true, pipeline.Warn})
}

func TestClassifiers(t *testing.T) {
	got := newSite(t).load(`state_dir: .
camera_defaults: {url: 'rtsp://c/'}
cameras:
  - {name: both, model: [yolov8s, door:1]}
  - name: alone
    model: none
    zones: [{name: left, polygon: ` + square + `}]
    classifiers: [{name: gate, model: door, zone: Left, confidence: 0.8, modbus_address: 7}]
`).Cameras
	equal(t, []any{got[0].Models, got[0].Classifiers}, []any{[]string{"yolov8s"}, []Classifier{{Name: "door", Model: "door:1"}}})
	equal(t, got[1].Classifiers, []Classifier{{Name: "gate", Model: "door", Zone: "left", Confidence: 0.8}})
	// With no detector, a zone's count would be a false 0.
	equal(t, got[1].Feed, feed.Camera{
		Name: "alone", Classifiers: []feed.Part{{Name: "gate", ModbusAddress: 7}}, LabelsFromModel: true, ModbusAddress: feed.NoAddress,
	})
}

func TestRulesLoadWithNoModelAddressOrSecret(t *testing.T) {
	s := site{t, t.TempDir()}
	got, err := LoadRules(s.write("gantry.yaml", `mqtt: {url: 'tcp://b', password_file: gone}
cameras: [{name: a, password_file: gone, zones: [{name: z, classes: [Person, truck], polygon: `+square+`}]}]`), []string{"person"})
	if err != nil {
		t.Fatal(err)
	}
	equal(t, got.Cameras[0].ModelLabels, []string{"person", "truck"})
	equal(t, got.Cameras[0].Counting.Zones[0].Classes, []string{"person", "truck"})
}

func TestEachFaultInThePlantsKeysHasOneMessageWithItsLine(t *testing.T) {
	const (
		zone = inCamera + "zones:\n  - name: z\n    polygon: "
		line = inCamera + "lines:\n  - {name: l, "
		rule = inCamera + "rules:\n  - {name: r, "
		gate = "from: [0, 0], to: [1, 1]"
	)
	s := newSite(t)
	for _, c := range [][2]string{
		{zone + "[[0, 0], [1, 1], [1, 0], [0, 1]]", ":7: cameras[0].zones[0].polygon: "},
		{zone + "[[0, 0], [1, 1], [1, 0], [0, 1]]", "crosses itself"},
		{zone + "[[0, 0], [640, 0], [640, 480]]", ":7: cameras[0].zones[0].polygon[1]: 640 looks like pixels"},
		{zone + "[[0, 0], [1.01, 0], [1, 1]]", "from 0 to 1"},
		{zone + "[[0, 0], [1, 1]]", "at least 3"},
		{zone + "[0, 0, 1, 0, 1, 1]", "as [x, y]"},
		{zone + "0,0,1,0,1,1", "a list of points"},
		{zone + square + "\n    classes: [persn]", `:8: cameras[0].zones[0].classes[0]: "persn" is not a label of the model; did you mean "person"?`},
		{zone + square + "\n    classes: truck\n  classes: person", `:8: cameras[0].zones[0].classes: "truck" is not among the camera's classes`},
		{zone + square + "\n  - {name: Z, polygon: " + square + "}", `:8: cameras[0].zones[1].name: the zone on line 6 is called "z" too`},
		{zone + square + "\n    min_size: 400", "as a fraction"},
		{zone + square + "\n    min_size: 0.2\n    max_size: 0.1", "nothing would be counted"},
		{zone + square + "\n    on_delay: -1s", "from 0 to 7d"},
		{zone + square + "\n    anchor: top", "not one of bottom, center"},
		{inCamera + "zones: [{name: a+b, polygon: " + square + "}]", "holds /, + or #"},
		{inCamera + "zones: [{polygon: " + square + "}]", "needs a name"},
		{inCamera + "zones: [{name: z}]", "needs 'polygon'"},
		{inCamera + "zones: {bay: 1}", "expected a list"},
		{inCamera + "masks: [{classes: person}]", "needs 'polygon'"},
		{line + "from: [0.5, 0.5], to: [0.5, 0.5]}", ":6: cameras[0].lines[0].to: "},
		{line + "from: [0.5, 0.5]}", "needs 'to'"},
		{rule + "class: person}", "needs either"},
		{rule + "class: person, without: truck, together: [person, truck]}", "needs either"},
		{rule + "class: person, without: Person}", "could never be raised"},
		{rule + "together: [person]}", "expected two classes"},
		{rule + "together: [person, truck], zone: bay}", `has no zone called "bay"`},
		{inCamera + "classifiers: [{model: yolov8s}]", `"yolov8s" is no classifier`},
		{inCamera + "classifiers: [{model: doors}]", `did you mean "door"?`},
		{inCamera + "classifiers: [{name: d}]", "needs 'model'"},
		{inCamera + "classifiers: [{model: door}, {model: door}]", "give each its own name"},
		{inCamera + "classifiers: [{model: door, zone: bay}]", "has no zone called"},
		{zone + square + "\n    modbus_address: 9\n  model: door", ":8: cameras[0].zones[0].modbus_address: with no detector"},
		{inCamera + "model: none", "would report nothing"},
		{line + gate + "}\n  model: door", ":5: cameras[0].lines: needs a detector"},
		{top + "models: {repository: 's3://bucket/models'}", "must be a folder on this box"},
		{inCamera + "checks: {dark: maybe}", "not one of bad, warn, off"},
		{inCamera + "checks: maybe", "not one of bad, warn, off"},
		{inCamera + "evidence: {events: [gap]}", "not one of line_crossed"},
		{inCamera + "modbus_address: 400001", "from 0 to 65535"},
		{inCamera + "modbus_address: 65535", "the last is 65535"},
		{inCamera + "modbus_address: 9961", "of the box's own block"},
		{inCamera + "modbus_address: 9959", "of the box's own block"},
		{line + gate + ", modbus_address: 101}\n  modbus_address: 100", `:6: cameras[0].lines[0].modbus_address: takes registers 101 to`},
		{line + gate + ", modbus_address: 101}\n  modbus_address: 100", `of camera "a" on line 7`},
		{top + "camera_defaults: {url: 'rtsp://c/', modbus_address: 5}\ncameras: [{name: a}, {name: b}]", "shared by several cameras"},
		{top + "modbus: {}", "needs an address"},
		{top + "modbus: {listen: ':8000', allow: 10.0.0.5}", "has the port of server.http"},
		{top + "store: {max_size: 256}", "with its unit"},
		{top + "shifts: {times: [25:00]}", "a time of day"},
		{top + "shifts: {times: 6:00, time_zone: Berlin}", "not a known time zone"},
		{top + "shifts: {time_zone: UTC}", "needs the times"},
		{top + "evidence: {url: box3}", "such as http://box3:8000"},
		{inMQTT + "sparkplug: {}", "needs a group"},
		{inMQTT + "sparkplug: {group: a/b}", "holds /, + or #"},
		{inMQTT + "commands: {token: abc}", "16 to 1024 characters"},
		{inMQTT + "prefix: spBv1.0/plant", "Sparkplug's namespace"},
	} {
		faults := s.faults(c[0])
		if got := faults.Lines(); !strings.Contains(got, c[1]) || len(faults.List) > 1 {
			t.Errorf("%s\n got %swant %s", c[0], got, c[1])
		}
	}
}
