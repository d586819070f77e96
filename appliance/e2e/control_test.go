package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gantry/appliance/internal/testbroker"
)

func TestCommandsFromAShellAndOverMQTT(t *testing.T) {
	const token = secret + "-0123456789"
	s, broker := newSite(t, seededModel(t)), testbroker.Start(t, testbroker.Options{})
	// No socket's address can hold this folder's path.
	deep := filepath.Join(t.TempDir(), strings.Repeat("plant", 25))
	check(t, os.Rename(s.dir, deep))
	s.dir, s.config = deep, filepath.Join(deep, "gantry.yaml")
	client := broker.Subscribe()
	_, entry := walkerCamera(t, "dock", 1.5, "")
	s.configure("mqtt: {url: 'tcp://%s', commands: {token: %s}}\ncameras: [%s]", broker.Address, token, entry)
	command := func(exit int, output string, args ...string) {
		t.Helper()
		p := prepare(t, append([]string{"command", "--config", s.config}, args...)...).start()
		if code := p.wait(); code != exit || !strings.Contains(p.stdout.String()+p.stderr.String(), output) {
			t.Errorf("%q: exit code %d, want %d and %q", args, code, exit, output)
		}
	}
	command(2, "only with reset-totals", "accept-view", "--camera", "dock", "--line", "gate")
	command(2, "--line is empty", "reset-totals", "--camera", "dock", "--line", "")
	s.run().kill()
	command(1, "no gantry takes commands", "reset-totals", "--camera", "dock")

	box := s.run()
	command(1, "gaet", "reset-totals", "--camera", "dock", "--line", "gaet")
	command(0, "done", "accept-view", "--camera", "dock")
	for by, reset := range map[string]func(){
		"local": func() { command(0, "done", "reset-totals", "--camera", "dock", "--line", "gate") },
		"mqtt": func() {
			client.Publish("gantry/line3/cameras/dock/command", `{"command":"reset_totals","token":"`+token+`"}`, false)
			client.Await("gantry/line3/cameras/dock/answer", has("ok", true))
		},
	} {
		client.Await(eventsTopic("dock"), has("kind", "line_crossed"))
		reset()
		if event := client.Await(eventsTopic("dock"), has("kind", "totals_reset")); event.Fields["by"] != by {
			t.Errorf("a reset by %s: %s", by, event.Payload)
		}
	}
	expectNoSecret(t, "the metrics", box.metrics())
	box.stop()
	expectNoSecret(t, "the log", box.stderr.String())

	client.Sync()
	var want gateTotals
	for _, event := range client.All(eventsTopic("dock")) {
		switch event.Fields["kind"] {
		case "totals_reset":
			want.SinceReset = inAndOut{}
		case "line_crossed":
			want.add(event.Fields["direction"].(string))
			want.SinceReset.add(event.Fields["direction"].(string))
		}
	}
	got := parseState(t, broker.Subscribe().Await(stateTopic("dock"), nil)).Lines.Gate
	if got.inAndOut != want.inAndOut || got.SinceReset != want.SinceReset {
		t.Errorf("the gate has %+v, and its events add up to %+v", got, want)
	}
}
