package publish

import (
	"log/slog"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"gantry/appliance/internal/testbroker"
	"gantry/pipeline"
	"gantry/pipeline/vision"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	prefix    = "gantry/line3"
	status    = prefix + "/status"
	dockState = prefix + "/cameras/dock/state"
	yardState = prefix + "/cameras/yard/state"
	dockBoxes = prefix + "/cameras/dock/detections"
)

var has = testbroker.Has

func configFor(brokers ...*testbroker.Broker) Config {
	config := Config{Prefix: prefix, ClientID: "gantry-line3", Detections: true}
	for _, broker := range brokers {
		config.Brokers = append(config.Brokers, Broker{Address: broker.Address})
	}
	return config
}

type setup struct {
	config    Config
	dir       string
	cameras   []Camera
	heartbeat time.Duration
}

// run starts a publisher for the camera dock, with no heartbeat, unless the setup says otherwise.
func run(t *testing.T, s setup) (*Publisher, *testbroker.Log) {
	t.Helper()
	if s.dir == "" {
		s.dir = t.TempDir()
	}
	if s.cameras == nil {
		s.cameras = []Camera{{Name: "dock"}}
	}
	if s.heartbeat == 0 {
		s.heartbeat = time.Hour
	}
	log := new(testbroker.Log)
	p, err := start(s.config, s.dir, s.cameras, slog.New(slog.NewTextHandler(log, nil)), s.heartbeat)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		p.Close()
		if t.Failed() {
			t.Log(log)
		}
	})
	return p, log
}

func good(people int) pipeline.State {
	return pipeline.State{Camera: "dock", Time: time.Now(), Quality: pipeline.Good, Counts: map[string]int{"person": people}}
}

func result(frame uint64, boxes int) pipeline.Result {
	return pipeline.Result{Camera: "dock", Frame: frame, Detections: make([]vision.Detection, boxes)}
}

func TestPayloads(t *testing.T) {
	t.Parallel()
	broker := testbroker.Start(t, testbroker.Options{})
	client := broker.Subscribe()
	p, _ := run(t, setup{config: configFor(broker), dir: sampleStore(t), cameras: []Camera{{Name: "dock", Title: `Dock "A"`}}})
	expect := func(topic string, qos byte, want string) {
		t.Helper()
		if got := client.Await(topic, nil); string(got.Payload) != want || got.QoS != qos {
			t.Errorf("%s at QoS %d:\n got %s\nwant %s", topic, got.QoS, got.Payload, want)
		}
	}
	expect(status, 1, `{"schema":1,"online":false}`)
	client.Await(dockState, has("reason", "starting"))
	p.Online(Status{Version: "1.2", Engine: "cuda", Precision: "fp16"})
	expect(status, 1, `{"schema":1,"online":true,"version":"1.2","engine":"cuda","precision":"fp16"}`)

	at := time.Date(2026, 3, 4, 6, 7, 8, 90e6, time.FixedZone("CET", 3600))
	p.board.cameras["dock"].reported = true // so that the time this test has taken is not added to blind_seconds
	p.State(pipeline.State{Camera: "dock", Time: at, Quality: pipeline.Good, Blind: 1500 * time.Millisecond,
		Counts: map[string]int{"person": 2, "truck": 0}})
	const head = `{"schema":1,"camera":"dock","title":"Dock \"A\"","time":"2026-03-04T05:07:08.090Z",`
	const epoch = `"valid_for_s":15,"epoch":"K5QW2ZJ7XNRT4BHD6MCLV3YPGA",`
	expect(dockState, 1, head+`"heartbeat":2,`+epoch+
		`"quality":"good","reason":"ok","reason_code":0,"blind_seconds":1.5,"counts":{"person":2,"truck":0}}`)
	p.State(pipeline.State{Camera: "dock", Time: at, Quality: pipeline.Stale, Reason: pipeline.ReasonTooOld,
		Counts: map[string]int{"person": 2}})
	expect(dockState, 1, head+`"heartbeat":3,`+epoch+
		`"quality":"stale","reason":"too_old","reason_code":6,"blind_seconds":0,"counts":null}`)

	p.Detections(pipeline.Result{Camera: "dock", Frame: 7, Time: at, Latency: 12500 * time.Microsecond, Width: 640, Height: 360,
		Model: "yolov8s", Detections: []vision.Detection{{Label: "person", Score: 0.91, Box: [4]float32{1, 2, 3.5, 4}}}})
	expect(dockBoxes, 0, `{"schema":1,"camera":"dock","frame":7,"time":"2026-03-04T05:07:08.090Z","width":640,"height":360,`+
		`"model":"yolov8s","latency_ms":12.5,"detections":[{"label":"person","class_id":0,"score":0.91,"box":[1,2,3.5,4]}]}`)

	late := broker.Subscribe()
	if got := [3]int{len(late.All(status)), len(late.All(dockState)), len(late.All(dockBoxes))}; got != [3]int{1, 1, 0} {
		t.Errorf("retained status, state and detections: %v, want 1, 1 and 0", got)
	}
}

func TestHeartbeatRepeatsTheStateWithRisingBlindTime(t *testing.T) {
	t.Parallel()
	broker := testbroker.Start(t, testbroker.Options{})
	client := broker.Subscribe()
	p, _ := run(t, setup{config: configFor(broker), heartbeat: 20 * time.Millisecond})
	blind := func(m testbroker.Message) float64 { return m.Fields["blind_seconds"].(float64) }

	loading := client.Await(dockState, func(m testbroker.Message) bool { return blind(m) > 0.05 })
	p.State(good(1))
	first := client.Await(dockState, has("quality", "good"))
	later := client.Await(dockState, has("heartbeat", first.Fields["heartbeat"].(float64)+5))
	if blind(first) < blind(loading) {
		t.Errorf("blind_seconds fell from %v to %v when the camera began", blind(loading), blind(first))
	}
	if blind(later) != blind(first) || later.Fields["counts"] == nil || later.Fields["time"] == first.Fields["time"] {
		t.Errorf("a heartbeat should change only the time:\n%s\n%s", first.Payload, later.Payload)
	}
}

func TestEveryChangeArrivesInOrder(t *testing.T) {
	t.Parallel()
	broker := testbroker.Start(t, testbroker.Options{})
	client := broker.Subscribe()
	p, _ := run(t, setup{config: configFor(broker)})
	client.Await(dockState, nil)
	for people := range unsentLimit {
		p.State(good(people))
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
	p, _ := run(t, setup{config: configFor(broker), cameras: []Camera{{Name: "dock"}, {Name: "yard"}}})
	p.Online(Status{Version: "1"})
	client.Await(status, has("online", true))
	p.State(good(3))
	p.State(pipeline.State{Camera: "yard", Time: time.Now(), Quality: pipeline.Bad, Reason: pipeline.ReasonDetectorFailed})
	p.Close()

	late := broker.Subscribe()
	for topic, want := range map[string]string{
		status:    `"online":false`,
		dockState: `"quality":"bad","reason":"stopped"`,
		yardState: `"quality":"bad","reason":"detector_failed"`,
	} {
		if got := string(late.Await(topic, nil).Payload); !strings.Contains(got, want) || strings.Contains(got, "person") {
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
	p.Close()
	client.Await(dockState, has("reason", "stopped"))
	if stats := p.Stats(); len(client.All(dockBoxes)) > 0 || stats.DetectionsSent+stats.DetectionsOffline > 0 {
		t.Errorf("a result was queued: %+v", stats)
	}
}
