package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gantry/appliance/internal/overview"
	"gantry/appliance/internal/testbroker"
)

func TestAReplacementBoxGoesOnCounting(t *testing.T) {
	t.Parallel()
	old, broker := newSite(t, seededModel(t)), testbroker.Start(t, testbroker.Options{})
	client := broker.Subscribe()
	_, entry := walkerCamera(t, "dock", 1.5, "")
	check(t, os.WriteFile(filepath.Join(old.dir, "dock.password"), []byte(password), 0o600))
	entry = strings.Replace(entry, "password: '"+password+"'", "password_file: dock.password", 1)
	old.configure("mqtt: {url: 'tcp://%s'}\ncameras: [%s]", broker.Address, entry)
	fails := func(text string, args ...string) {
		t.Helper()
		if p := prepare(t, args...).start(); p.wait() != 1 || !strings.Contains(p.stderr.String(), text) {
			t.Errorf("%q: want exit code 1 and %q", args, text)
		}
	}
	status := func(s *site) (report overview.Report) {
		t.Helper()
		check(t, json.Unmarshal([]byte(succeed(t, "status", "--json", "--config", s.config)), &report))
		return report
	}
	total := func(r overview.Report) uint64 { return r.Cameras[0].Lines["gate"].In }
	crossed := func(epoch string) uint64 {
		return uint64(client.Await(eventsTopic("dock"), func(m testbroker.Message) bool {
			return m.Fields["epoch"] == epoch && m.Fields["direction"] == "in"
		}).Fields["total"].(float64))
	}

	box := old.run()
	var before overview.Report
	testbroker.Eventually(t, "crossings and a rate", func() bool {
		before = status(old)
		return total(before) >= 2 && before.Cameras[0].AnalysedFPS != nil && *before.Cameras[0].AnalysedFPS > 0 && before.MQTT.Connected
	})
	archive := filepath.Join(t.TempDir(), "line3.tar.gz")
	if said := succeed(t, "backup", archive, "--config", old.config); !strings.Contains(said, "holds secrets") || strings.Contains(said, "NOT") {
		t.Error(said)
	}
	fails("a gantry is running", "restore", archive, "--config", old.config, "--force")
	if said := succeed(t, "reload", "--config", old.config); said != "nothing changed\n" {
		t.Error(said)
	}
	old.configure("cameras: [{name: ")
	fails("not valid YAML", "reload", "--config", old.config)
	if said := succeed(t, "status", "--config", old.config); !strings.Contains(said, "FAILED") || !strings.Contains(said, "line gate") {
		t.Error(said)
	}
	box.stop()
	fails("no gantry takes commands", "status", "--config", old.config)
	check(t, os.RemoveAll(old.dir))

	next := &site{t: t, config: filepath.Join(t.TempDir(), "etc", "gantry.yaml")}
	if said := succeed(t, "restore", archive, "--config", next.config, "--state-dir", t.TempDir()); !strings.Contains(said, "then start Gantry") {
		t.Error(said)
	}
	box = next.run()
	after := status(next)
	if first := crossed(after.Store.Epoch); after.Store.Epoch == before.Store.Epoch || first <= total(before) {
		t.Errorf("%d in the epoch %s went on with %d in %s", total(before), before.Store.Epoch, first, after.Store.Epoch)
	}
	box.stop()
}
