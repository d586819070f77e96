package publish

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"gantry/appliance/internal/box"
	"gantry/appliance/internal/feed"
	"gantry/appliance/internal/testbroker"
	"gantry/pipeline"
	"gantry/pipeline/vision"
)

// varying matches the fields whose values depend on the run.
var varying = regexp.MustCompile(`"(heartbeat|epoch|blind_seconds|store_bytes|backlog|id)":[^,}]+`)

func TestPayloads(t *testing.T) {
	t.Parallel()
	broker := testbroker.Start(t, testbroker.Options{})
	client := broker.Subscribe()
	titled := dock
	titled.Title, titled.Lines = `Dock "A"`, dock.Lines[:1]
	p, _ := run(t, setup{config: configFor(broker), cameras: []feed.Camera{titled}})
	expect := func(topic string, match func(testbroker.Message) bool, qos byte, want string) {
		t.Helper()
		got := client.Await(topic, match)
		text := varying.ReplaceAllString(string(got.Payload), `"$1":_`)
		if stamp, ok := got.Fields["time"].(string); ok && strings.Contains(want, `"time":_`) {
			text = strings.Replace(text, `"`+stamp+`"`, "_", 1)
		}
		if text != want || got.QoS != qos {
			t.Errorf("%s at QoS %d:\n got %s\nwant %s", topic, got.QoS, text, want)
		}
	}
	expect(status, nil, 1, `{"schema":1,"online":false}`)
	client.Await(dockState, has("reason", "starting"))
	p.feed.SetStatus(&feed.Status{Version: "1.2", Engine: "cuda", Precision: "fp16"})
	expect(status, nil, 1, `{"schema":1,"online":true,"version":"1.2","engine":"cuda","precision":"fp16"}`)
	p.feed.SetBox(box.Report{GPUTemperatureC: new(61.0)})
	expect(boxTags, has("gpu_temperature_c", 61.0), 1, `{"backlog":_,"bad_commands":0,"clock_synchronised":null,"cpu_fallback":false,`+
		`"disk_free_bytes":null,"disk_used_percent":null,"engine":"cuda","epoch":_,"gpu_temperature_c":61,"heartbeat":_,`+
		`"precision":"fp16","schema":1,"store_alarm":"","store_bytes":_,"time":_,"valid_for_s":15,"version":"1.2"}`)

	const head = `{"schema":1,"camera":"dock","title":"Dock \"A\"","time":_,"heartbeat":_,"valid_for_s":15,"epoch":_,`
	const lines = `"lines":{"gate":{"in":3,"out":0,"by_label":{"person":{"in":3,"out":0}},"since_reset":{"in":3,"out":0}}},`
	state := good(2)
	state.Warnings = []pipeline.Reason{pipeline.ReasonDark}
	p.feed.State(state)
	cross(p.feed, 3)
	expect(dockState, func(m testbroker.Message) bool { return at(m, "lines", "gate", "in") == 3.0 }, 1, head+
		`"quality":"good","reason":"ok","reason_code":0,"blind_seconds":_,`+
		`"warnings":{"frozen":false,"covered":false,"dark":true,"blurred":false,"moved":false},"counts":{"person":2,"truck":0},`+
		`"zones":{"bay":{"count":2,"occupied":true,"by_label":{"person":2}}},`+lines+`"rules":{"near_miss":false}}`)
	state.Quality, state.Reason, state.Warnings = pipeline.Stale, pipeline.ReasonTooOld, nil
	p.feed.State(state)
	expect(dockState, has("quality", "stale"), 1, head+`"quality":"stale","reason":"too_old","reason_code":6,"blind_seconds":_,`+
		`"warnings":{"frozen":false,"covered":false,"dark":false,"blurred":false,"moved":false},"counts":null,`+
		`"zones":{"bay":{"count":null,"occupied":null,"by_label":null}},`+lines+`"rules":{"near_miss":null}}`)
	expect(dockEvents, has("total", 1.0), 1, `{"schema":1,"id":_,"epoch":_,"seq":2,"camera":"dock","kind":"line_crossed",`+
		`"line":"gate","direction":"in","label":"person","track":7,"total":1,"time":_}`)

	at := time.Date(2026, 3, 4, 6, 7, 8, 90e6, time.FixedZone("CET", 3600))
	p.Detections(pipeline.Result{Camera: "dock", Frame: 7, Time: at, Latency: 12500 * time.Microsecond, Width: 640, Height: 360,
		Model: "yolov8s", Detections: []vision.Detection{{Label: "person", Score: 0.91, Box: [4]float32{1, 2, 3.5, 4}}}})
	expect(dockBoxes, nil, 0, `{"schema":1,"camera":"dock","frame":7,"time":"2026-03-04T05:07:08.090Z","width":640,"height":360,`+
		`"model":"yolov8s","latency_ms":12.5,"detections":[{"label":"person","class_id":0,"score":0.91,"box":[1,2,3.5,4]}]}`)

	late := broker.Subscribe()
	for _, topic := range Topics(p.config, []feed.Camera{titled}) {
		if retained := len(late.All(topic.Name)) > 0; retained != topic.Retained {
			t.Errorf("%s is retained: %v", topic.Name, retained)
		}
	}
}

func TestHeartbeatRepeatsTheStateWithRisingBlindTime(t *testing.T) {
	t.Parallel()
	broker := testbroker.Start(t, testbroker.Options{})
	client := broker.Subscribe()
	p, _ := run(t, setup{config: configFor(broker), heartbeat: 20 * time.Millisecond})
	blind := func(m testbroker.Message) float64 { return m.Fields["blind_seconds"].(float64) }

	loading := client.Await(dockState, func(m testbroker.Message) bool { return blind(m) > 0.05 })
	p.feed.State(good(1))
	first := client.Await(dockState, has("quality", "good"))
	later := client.Await(dockState, has("heartbeat", first.Fields["heartbeat"].(float64)+5))
	if blind(first) < blind(loading) {
		t.Errorf("blind_seconds fell from %v to %v when the camera began", blind(loading), blind(first))
	}
	if blind(later) != blind(first) || later.Fields["counts"] == nil || later.Fields["time"] == first.Fields["time"] {
		t.Errorf("a heartbeat should change only the time:\n%s\n%s", first.Payload, later.Payload)
	}
	client.Await(boxTags, has("heartbeat", 5.0))
}

func TestEveryChangeArrivesInOrder(t *testing.T) {
	t.Parallel()
	broker := testbroker.Start(t, testbroker.Options{})
	client := broker.Subscribe()
	p, _ := run(t, setup{config: configFor(broker)})
	client.Await(dockState, nil)
	for people := range unsentLimit {
		p.feed.State(good(people))
	}
	for people := range unsentLimit {
		if got := client.Await(dockState, nil); got.Fields["counts"].(map[string]any)["person"] != float64(people) {
			t.Fatalf("change %d: got %s", people, got.Payload)
		}
	}
}

func TestCleanStop(t *testing.T) {
	t.Parallel()
	broker := testbroker.Start(t, testbroker.Options{})
	client := broker.Subscribe()
	p, _ := run(t, setup{config: configFor(broker), cameras: []feed.Camera{dock, {Name: "yard"}}})
	p.online()
	client.Await(status, has("online", true))
	p.feed.State(good(3))
	p.feed.State(pipeline.State{Camera: "yard", Time: time.Now(), Quality: pipeline.Bad, Reason: pipeline.ReasonDetectorFailed})
	p.shutDown()

	late := broker.Subscribe()
	for topic, want := range map[string]string{
		status:    `"online":false`,
		boxTags:   `"engine":null`,
		dockState: `"quality":"bad","reason":"stopped"`,
		yardState: `"quality":"bad","reason":"detector_failed"`,
	} {
		if got := string(late.Await(topic, nil).Payload); !strings.Contains(got, want) || strings.Contains(got, `"counts":{`) {
			t.Errorf("%s retains %s, want %s and no counts", topic, got, want)
		}
	}
}

func TestDetectionsCanBeTurnedOff(t *testing.T) {
	t.Parallel()
	broker := testbroker.Start(t, testbroker.Options{})
	client := broker.Subscribe()
	config := configFor(broker)
	config.Detections = false
	p, _ := run(t, setup{config: config})
	client.Await(dockState, nil)
	p.Detections(result(1, 1))
	p.shutDown()
	client.Await(dockState, has("reason", "stopped"))
	if stats := p.Stats(); len(client.All(dockBoxes)) > 0 || stats.DetectionsSent+stats.DetectionsOffline > 0 {
		t.Errorf("a result was queued: %+v", stats)
	}
}
