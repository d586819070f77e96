package e2e

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"gantry/appliance/internal/testbroker"
)

func TestAHangupReloadsWhatChangedAndABadFileChangesNothing(t *testing.T) {
	t.Parallel()
	s, broker := newSite(t, seededModel(t)), testbroker.Start(t, testbroker.Options{})
	client := broker.Subscribe()
	_, dock := walkerCamera(t, "dock", 1.5, "")
	yard := strings.Replace(dock, "name: dock", "name: yard", 1)
	configure := func(cameras ...string) {
		s.configure("mqtt: {url: 'tcp://%s'}\ncameras: [%s]", broker.Address, strings.Join(cameras, ", "))
	}
	with := func(entry, keys string) string { return "{" + keys + ", " + entry[1:] }
	configure(dock, yard)

	box := appliance{prepare(t, "run", "--config", s.config).start()}
	box.await(&box.stderr, "msg=listening")
	for range 20 { // most likely while the model loads
		box.signal(syscall.SIGHUP)
	}
	box.await(&box.stderr, "msg=reloaded by=SIGHUP changes=none")
	good := client.Await(stateTopic("dock"), has("quality", "good"))
	client.Await(eventsTopic("yard"), has("kind", "line_crossed"))

	configure(with(dock, "fsp: 3"))
	box.signal(syscall.SIGHUP)
	box.await(&box.stderr, "reload refused; the old config keeps running")
	if metrics := box.metrics(); !strings.Contains(metrics, "gantry_config_last_reload_successful 0") || !strings.Contains(metrics, `camera="yard"`) {
		t.Error("the metrics do not show a refusal beside the old cameras")
	}

	configure(with(dock, "title: Dock"), with(yard, "confidence: 0.3"))
	if output := succeed(t, "reload", "--config", s.config); !strings.Contains(output, "camera dock updated") || !strings.Contains(output, "camera yard restarted") {
		t.Errorf("gantry reload printed %q", output)
	}
	client.Await(eventsTopic("yard"), has("reason", "stopped"))
	client.Await(eventsTopic("yard"), has("kind", "line_crossed"))
	configure(with(dock, "title: Dock"))
	box.signal(syscall.SIGHUP)
	client.Await(stateTopic("yard"), func(m testbroker.Message) bool { return len(m.Payload) == 0 })
	box.await(&box.stderr, "camera yard removed")
	if metrics := box.metrics(); strings.Contains(metrics, `camera="yard"`) || !strings.Contains(metrics, `gantry_camera_disconnects_total{camera="dock"} 0`) {
		t.Error("want no metrics of yard, and no disconnect of dock")
	}
	expectUndisturbed(t, client, "dock", good)

	check(t, os.Remove(s.config))
	box.signal(syscall.SIGHUP)
	box.await(&box.stderr, "no such file")
	box.signal(syscall.SIGHUP)
	box.stop()
	expectNoSecret(t, "the log", box.stderr.String())
	client.Sync()
	expectOneCount(t, client.All(eventsTopic("yard")), client.All(stateTopic("yard")))
}

// expectOneCount fails unless the events are one sequence, and the totals only rise, to no more than their sum.
func expectOneCount(t *testing.T, events, states []testbroker.Message) {
	t.Helper()
	var want gateTotals
	for i, event := range events {
		if fmt.Sprint(event.Fields["seq"]) != fmt.Sprint(i+1) || event.Fields["epoch"] != events[0].Fields["epoch"] {
			t.Fatalf("event %d is %s", i+1, event.Payload)
		}
		if event.Fields["kind"] == "line_crossed" {
			want.add(event.Fields["direction"].(string))
		}
	}
	var last inAndOut
	for _, state := range states {
		if len(state.Payload) == 0 {
			continue
		}
		got := parseState(t, state).Lines.Gate.inAndOut
		if got.In < last.In || got.Out < last.Out || got.In > want.In || got.Out > want.Out {
			t.Fatalf("the totals went from %+v to %+v, and the events add up to %+v", last, got, want.inAndOut)
		}
		last = got
	}
	if last == (inAndOut{}) {
		t.Error("no state had any totals")
	}
}
