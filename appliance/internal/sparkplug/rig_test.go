package sparkplug

import (
	"log/slog"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"gantry/appliance/internal/broker"
	"gantry/appliance/internal/feed"
	"gantry/appliance/internal/testbroker"
	"gantry/pipeline"
	"gantry/pipeline/count"
)

const (
	ncmd = "plant/NCMD/box"
	dcmd = "plant/DCMD/box/dock"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// rig is a real feed and a real broker with a host on it. The test plays the cameras.
type rig struct {
	*scada
	broker   *testbroker.Broker
	config   Config
	pace     pace
	store    feed.Config
	feed     *feed.Feed
	node     *Node
	log      testbroker.Log
	accepted atomic.Int64
}

func newRig(t *testing.T, cameras ...string) *rig {
	t.Helper()
	t.Parallel()
	r := &rig{broker: testbroker.Start(t, testbroker.Options{}), pace: defaultPace}
	r.scada = newScada(t, r.broker)
	r.config = Config{Brokers: []broker.Broker{{Address: r.broker.Address}}, ClientID: "box-sparkplug", Group: "plant", Node: "box"}
	r.store = feed.Config{
		Dir: t.TempDir(), Readers: []string{"sparkplug"}, AcceptView: func(string) { r.accepted.Add(1) },
		Log: slog.New(slog.NewTextHandler(&r.log, nil)),
	}
	for _, name := range append([]string{"dock"}, cameras...) {
		labels := []string{"person", "tv/monitor"}
		r.store.Cameras = append(r.store.Cameras, feed.Camera{
			Name: name, Labels: labels, Zones: []feed.Part{{Name: "bay", Labels: labels}},
			Lines: []feed.Part{{Name: "gate", Labels: labels}, {Name: "door.1", Labels: labels}}, Rules: []feed.Part{{Name: "no_helmet"}},
		})
	}
	r.open()
	t.Cleanup(func() {
		r.stop()
		if t.Failed() {
			t.Log(r.log.String())
		}
	})
	return r
}

func (r *rig) open() {
	r.t.Helper()
	var err error
	r.feed, err = feed.Open(r.store)
	check(r.t, err)
	r.feed.SetStatus(&feed.Status{Version: "1.0", Engine: "cpu", Precision: "fp32"})
}

func (r *rig) start() { r.node = start(r.config, r.pace, r.feed, r.store.Log) }

// stop keeps the service's order.
func (r *rig) stop() {
	if r.feed == nil {
		return
	}
	r.feed.Stop()
	if r.node != nil {
		r.node.Close()
	}
	check(r.t, r.feed.Close())
	r.feed, r.node = nil, nil
}

func (r *rig) see(camera string, people int) {
	counts := map[string]int{"person": people, "tv/monitor": 0}
	r.feed.State(pipeline.State{
		Camera: camera, Time: time.Now(), Quality: pipeline.Good, Counts: counts, Rules: map[string]bool{"no_helmet": false},
		Zones: map[string]count.ZoneState{"bay": {Count: people, Occupied: people > 0, ByLabel: counts}},
	})
}

func (r *rig) blind(reason pipeline.Reason) {
	quality := pipeline.Bad
	if reason == pipeline.ReasonTooOld {
		quality = pipeline.Stale
	}
	r.feed.State(pipeline.State{Camera: "dock", Time: time.Now(), Quality: quality, Reason: reason})
}

func (r *rig) cross(camera, line string, at time.Time) {
	r.feed.Record(camera, at, count.Event{Kind: count.LineCrossed, Line: line, Direction: "in", Label: "person", Track: 1}, feed.Evidence{})
}

func (r *rig) awaitStored(camera string, total int) {
	r.t.Helper()
	testbroker.Eventually(r.t, "the store", func() bool {
		for _, view := range r.feed.Cameras() {
			if view.Camera.Name == camera {
				return view.Lines["gate"].In == uint64(total)
			}
		}
		return false
	})
}

func (r *rig) awaitAcknowledged() {
	r.t.Helper()
	testbroker.Eventually(r.t, "an empty backlog", func() bool { return r.feed.Box().Backlog == 0 })
}

func (r *rig) awaitCount(counter *atomic.Int64, n int) {
	r.t.Helper()
	testbroker.Eventually(r.t, "a counter to rise", func() bool { return counter.Load() >= int64(n) })
	if got := counter.Load(); got != int64(n) {
		r.t.Errorf("counted %d, want %d", got, n)
	}
}
