package publish

import (
	"log/slog"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"gantry/appliance/internal/broker"
	"gantry/appliance/internal/feed"
	"gantry/appliance/internal/testbroker"
	"gantry/pipeline"
	"gantry/pipeline/count"
	"gantry/pipeline/vision"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	prefix      = "gantry/line3"
	status      = prefix + "/status"
	dockState   = prefix + "/cameras/dock/state"
	yardState   = prefix + "/cameras/yard/state"
	dockBoxes   = prefix + "/cameras/dock/detections"
	dockEvents  = prefix + "/cameras/dock/events"
	dockCommand = prefix + "/cameras/dock/command"
	dockAnswer  = prefix + "/cameras/dock/answer"
	boxTags     = prefix + "/box"

	// unsentLimit is how many changes of a camera the feed keeps for a watcher.
	unsentLimit = 32
)

var has = testbroker.Has

func configFor(servers ...*testbroker.Broker) Config {
	config := Config{Prefix: prefix, ClientID: "gantry-line3", Detections: true}
	for _, server := range servers {
		config.Brokers = append(config.Brokers, broker.Broker{Address: server.Address})
	}
	return config
}

var dock = feed.Camera{
	Name: "dock", Labels: []string{"person", "truck"},
	Zones: []feed.Part{{Name: "bay", Labels: []string{"person"}}},
	Lines: []feed.Part{{Name: "gate", Labels: []string{"person"}}, {Name: "door", Labels: []string{"truck"}}},
	Rules: []feed.Part{{Name: "near_miss"}},
}

type setup struct {
	config    Config
	dir       string
	cameras   []feed.Camera
	heartbeat time.Duration
	// before fills the feed before the publisher starts.
	before func(*feed.Feed)
}

// rig is a publisher on a real feed.
type rig struct {
	*Publisher
	// accepted gets the camera of each accept_view.
	accepted chan string
	// shutDown stops both in the appliance's order.
	shutDown func()
}

// run starts a publisher for the camera dock, with no heartbeat, unless the setup says otherwise.
func run(t testing.TB, s setup) (*rig, *testbroker.Log) {
	t.Helper()
	if s.dir == "" {
		s.dir = t.TempDir()
	}
	if s.cameras == nil {
		s.cameras = []feed.Camera{dock}
	}
	if s.heartbeat == 0 {
		s.heartbeat = time.Hour
	}
	text := new(testbroker.Log)
	log := slog.New(slog.NewTextHandler(text, &slog.HandlerOptions{Level: slog.LevelDebug}))
	r := &rig{accepted: make(chan string, 4*commandBurst)}
	f, err := feed.Open(feed.Config{
		Dir: s.dir, Cameras: s.cameras, Readers: []string{Reader}, Log: log, AcceptView: func(camera string) { r.accepted <- camera },
	})
	if err != nil {
		t.Fatal(err)
	}
	if s.before != nil {
		s.before(f)
	}
	if r.Publisher, err = start(s.config, s.dir, f, log, s.heartbeat); err != nil {
		t.Fatal(err)
	}
	r.shutDown = sync.OnceFunc(func() {
		f.Stop()
		r.Close()
		if err := f.Close(); err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(func() {
		r.shutDown()
		if t.Failed() {
			t.Log(text)
		}
	})
	return r, text
}

func (r *rig) online() { r.feed.SetStatus(&feed.Status{Version: "1"}) }

func good(people int) pipeline.State {
	return pipeline.State{Camera: "dock", Time: time.Now(), Quality: pipeline.Good, Counts: map[string]int{"person": people, "truck": 0},
		Zones: map[string]count.ZoneState{"bay": {Count: people, Occupied: people > 0, ByLabel: map[string]int{"person": people}}},
		Rules: map[string]bool{"near_miss": false}}
}

func result(frame uint64, boxes int) pipeline.Result {
	return pipeline.Result{Camera: "dock", Frame: frame, Detections: make([]vision.Detection, boxes)}
}

// cross records people who go in at the gate.
func cross(f *feed.Feed, people int) {
	for range people {
		f.Record("dock", time.Now(), count.Event{Kind: count.LineCrossed, Line: "gate", Direction: "in", Label: "person", Track: 7}, feed.Evidence{})
	}
}

func awaitBacklog(t testing.TB, f *feed.Feed, events int) {
	t.Helper()
	testbroker.Eventually(t, "the backlog", func() bool { return f.Box().Backlog == events })
}

// at follows a path of keys into a message.
func at(m testbroker.Message, keys ...string) any {
	var value any = m.Fields
	for _, key := range keys {
		object, _ := value.(map[string]any)
		value = object[key]
	}
	return value
}
