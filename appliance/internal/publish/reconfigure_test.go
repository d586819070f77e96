package publish

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"gantry/appliance/internal/feed"
	"gantry/appliance/internal/testbroker"
)

var yard = feed.Camera{Name: "yard"}

func (r *rig) reconfigure(t *testing.T, cameras ...feed.Camera) {
	t.Helper()
	if err := r.feed.Reconfigure(cameras, feed.Shifts{}, []string{Reader}, 0); err != nil {
		t.Fatal(err)
	}
}

// replace ends the publisher, and starts another on the same feed.
func (r *rig) replace(t *testing.T, config Config) {
	t.Helper()
	r.Close()
	next, err := start(config, filepath.Dir(r.store.path), r.feed, r.log, time.Hour)
	if err != nil {
		t.Fatal(err)
	}
	r.Publisher = next
}

func expectCleared(t *testing.T, broker *testbroker.Broker, topics ...string) {
	t.Helper()
	late := broker.Subscribe()
	for _, topic := range topics {
		if retained := late.All(topic); len(retained) > 0 {
			t.Errorf("%s still holds %s", topic, retained[0].Payload)
		}
	}
}

func TestReloadsChangeOnlyTheirOwnCameras(t *testing.T) {
	t.Parallel()
	broker := testbroker.Start(t, testbroker.Options{})
	client := broker.Subscribe()
	p, _ := run(t, setup{config: configFor(broker), before: func(f *feed.Feed) { f.State(good(2)) }})
	client.Await(dockState, has("quality", "good"))
	var topics []string
	for i := range 1000 {
		name := fmt.Sprint("shed", i/50)
		p.reconfigure(t, dock, feed.Camera{Name: name, Zones: []feed.Part{{Name: fmt.Sprint(i)}}})
		if i%50 == 0 {
			topics = append(topics, cameraTopic(prefix, name, stateLevel))
			client.Await(topics[i/50], nil)
		}
	}
	p.reconfigure(t, dock, yard)
	client.Await(yardState, has("reason", "starting"))
	expectCleared(t, broker, topics...)
	if states, connections := len(client.All(dockState)), p.Stats().Connections; states != 1 || connections != 1 {
		t.Errorf("the unchanged camera had %d states over %d connections", states, connections)
	}

	p.reconfigure(t, feed.Camera{Name: "dock", Labels: []string{"dog"}, Zones: []feed.Part{{Name: "pen"}}, Lines: dock.Lines[:1]}, yard)
	got := string(client.Await(dockState, has("reason", "starting")).Payload)
	if want := `"counts":null,"zones":{"pen":{"count":null,"occupied":null,"by_label":null}},"lines":{"gate":{"in":0,"out":0,` +
		`"by_label":{"person":{"in":0,"out":0}},"since_reset":{"in":0,"out":0}}},"rules":{}}`; !strings.HasSuffix(got, want) {
		t.Errorf("got %s, want it to end with %s", got, want)
	}
	p.shutDown()
	if len(p.states.heartbeats) != 3 || !slices.Equal(p.store.Cameras, []string{"dock", "yard"}) {
		t.Errorf("it still keeps %v and %v", p.states.heartbeats, p.store.Cameras)
	}
}

func TestACameraRemovedInAnOutageIsClearedAndItsEventsArrive(t *testing.T) {
	t.Parallel()
	broker := testbroker.Start(t, testbroker.Options{Persistent: true})
	client := broker.SubscribePersistently()
	p, log := run(t, setup{config: configFor(broker), cameras: []feed.Camera{yard}})
	p.reconfigure(t, yard, dock)
	p.feed.State(good(2))
	client.Await(dockState, has("quality", "good"))
	broker.Stop()
	log.Await(t, "cannot connect")
	cross(p.feed, 2)
	p.reconfigure(t, yard)
	broker.Restart()
	client.Resume()
	client.Await(dockEvents, has("total", 2.0))
	client.Await(dockEvents, has("reason", "stopped"))
	client.Await(dockState, func(m testbroker.Message) bool { return len(m.Payload) == 0 })
	expectCleared(t, broker, dockState)
}

func TestMovingToAnotherBrokerLeavesNothingGood(t *testing.T) {
	t.Parallel()
	first, second := testbroker.Start(t, testbroker.Options{}), testbroker.Start(t, testbroker.Options{})
	client := second.Subscribe()
	p, _ := run(t, setup{config: configFor(first), before: func(f *feed.Feed) { f.State(good(2)) }})
	p.online()
	first.Subscribe().Await(status, has("online", true))
	p.replace(t, configFor(second))
	cross(p.feed, 1)
	client.Await(dockState, has("quality", "good"))
	client.Await(status, has("online", true))
	client.Await(dockEvents, has("total", 1.0))
	left := first.Subscribe()
	if state := left.Await(dockState, nil); state.Fields["reason"] != "stopped" || state.Fields["counts"] != nil || at(state, "zones", "bay", "occupied") != nil {
		t.Errorf("left behind: %s", state.Payload)
	}
	left.Await(status, has("online", false))
}

func TestAPrefixLeftInAnOutageIsClearedAfterIt(t *testing.T) {
	t.Parallel()
	broker := testbroker.Start(t, testbroker.Options{Persistent: true})
	config := configFor(broker)
	p, log := run(t, setup{config: config, before: func(f *feed.Feed) { f.State(good(2)) }})
	p.online()
	broker.Subscribe().Await(status, has("online", true))
	broker.Stop()
	log.Await(t, "cannot connect")
	for _, config.Prefix = range []string{"typo", "plant/line3"} {
		p.replace(t, config)
	}
	broker.Restart()
	broker.Subscribe().Await("plant/line3/cameras/dock/state", has("quality", "good"))
	expectCleared(t, broker, dockState, status, boxTags)
	if saved, err := readRecord(p.store.path); err != nil || len(saved.Retired) > 0 || saved.Interrupted {
		t.Errorf("saved %+v, %v", saved, err)
	}
}

func TestACommandIsLoggedWithItsSender(t *testing.T) {
	t.Parallel()
	d := newDesk(t, token)
	d.ask(`"command":"reset_totals","line":"gate","id":"hmi-2 ` + token + `"`)
	want := `name=reset_totals camera=dock line=gate by=mqtt who="holder of the mqtt.commands token, through broker ` +
		d.setup.config.Brokers[0].Address + `, id hmi-2 ***"`
	if !strings.Contains(d.log.String(), want) {
		t.Errorf("the log lacks %s", want)
	}
}
