package overview

import (
	"context"
	"encoding/json"
	"strings"
	"testing"
	"time"
	"unicode"

	"go.uber.org/goleak"

	"gantry/appliance/internal/box"
	"gantry/appliance/internal/feed"
	"gantry/pipeline"
	"gantry/pipeline/count"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type loop struct {
	stats pipeline.Stats
	err   string
}

func (l loop) Stats() pipeline.Stats   { return l.stats }
func (l loop) ConnectionError() string { return l.err }

func openFeed(t *testing.T) *feed.Feed {
	var cameras []feed.Camera
	for _, name := range []string{"dock", "yard"} {
		cameras = append(cameras, feed.Camera{
			Name: name, Zones: []feed.Part{{Name: "bay"}}, Lines: []feed.Part{{Name: "gate"}}, Rules: []feed.Part{{Name: "helmet"}},
		})
	}
	f, err := feed.Open(feed.Config{Dir: t.TempDir(), Cameras: cameras})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		f.Stop()
		f.Close()
	})
	return f
}

// expect ignores how wide the columns are.
func expect(t *testing.T, text string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(strings.Join(strings.Fields(text), " "), want) {
			t.Errorf("no %q in\n%s", want, text)
		}
	}
}

func TestUnknownIsNeverZero(t *testing.T) {
	f := openFeed(t)
	source := Source{Node: "line3", Started: time.Now().Add(-50 * time.Hour), Feed: f, MQTT: &Broker{}}
	expect(t, Build(source).Table(), "NOT READY", "up 2d02h", "Engine ?", "MQTT NOT CONNECTED", "? of disk free", "dock bad starting ? ? ? ?")

	f.SetStatus(&feed.Status{Engine: "cpu", Precision: "fp32", PassedOver: []feed.PassedOver{{Model: "m", Engine: "cuda", Reason: "no driver"}}})
	f.State(pipeline.State{
		Camera: "dock", Quality: pipeline.Good, Counts: map[string]int{"person": 2, "truck": 0},
		Zones: map[string]count.ZoneState{"bay": {}}, Rules: map[string]bool{"helmet": true},
	})
	source.Running = map[string]Running{"dock": loop{stats: pipeline.Stats{Shedding: true}}}
	source.Meter = &Meter{cards: []box.Card{{MemoryUsedBytes: new(2e9), MemoryTotalBytes: new(8e9)}}}
	source.LastReload = &Reload{Time: time.Now(), Error: "line 3: wrong\nline 4: wrong too"}
	report := Build(source)
	expect(t, report.Table(), "line3 running", "FALLEN BACK", "m is not on cuda: no driver", "load ?, memory 2.0 GB of 8.0 GB",
		"FAILED: line 3: wrong line 4", "dock good ok ? ? ? person 2 yard", "dock zone bay 0, clear", "dock rule helmet RAISED",
		"yard zone bay ? yard line gate in 0, out 0", "yard rule helmet ?", "dock shedding")
	blind, err := json.Marshal(report.Cameras[1])
	if err != nil {
		t.Fatal(err)
	}
	expect(t, string(blind), `"analysed_fps":null,"result_age_s":null`, `"counts":null,"zones":{"bay":{"count":null,"occupied":null}},"rules":{"helmet":null}`)
}

func TestARefusedModelIsShownOnce(t *testing.T) {
	const refusal = "model m: new version REFUSED"
	for failure, want := range map[string]string{"": "NOT EVERY MODEL: ", "line 3: wrong": "FAILED: line 3: wrong ", refusal: "FAILED: "} {
		table := Report{LastReload: &Reload{Error: failure, RefusedModels: []string{refusal}}}.Table()
		if expect(t, table, want+refusal); strings.Count(table, refusal) != 1 {
			t.Error(table)
		}
	}
}

func TestTextCannotSteerTheTerminal(t *testing.T) {
	const text = "Süd\x1b[2J\u009b\r\n\t\xff\u202e\a"
	table := Report{
		Node: text, LastReload: &Reload{Error: text},
		Cameras: []Camera{{Name: text, ConnectionError: text + strings.Repeat("x", 9000), Counts: map[string]int{text: 1}, Zones: map[string]Zone{text: {}}}},
	}.Table()
	if strings.ContainsFunc(table, func(c rune) bool { return c != '\n' && !unicode.IsPrint(c) }) || len(table) > 2000 {
		t.Errorf("%q", table)
	}
	expect(t, table, `Süd\x1b[2J\u009b\r\n\t`)
}

func TestRatesCoverTheLastSeconds(t *testing.T) {
	var (
		meter Meter
		stats pipeline.Stats
		now   time.Time
	)
	run := func(seconds int, received, analysed uint64) string {
		for range seconds {
			now, stats.Received, stats.Analysed = now.Add(time.Second), stats.Received+received, stats.Analysed+analysed
			meter.sample(map[string]Running{"dock": loop{stats: stats}}, now)
		}
		in, out := meter.rates("dock", stats, now)
		return known(in, rate) + " " + known(out, rate)
	}
	got := []string{run(1, 25, 5), run(100, 25, 5), run(5, 25, 1), run(5, 0, 0)}
	stats = pipeline.Stats{} // a reload has restarted the camera
	got = append(got, run(0, 0, 0), run(1, 10, 2), run(1, 10, 2))
	expect(t, strings.Join(got, ", "), "? ?, 25.0 5.0, 25.0 1.0, 0.0 0.0, ? ?, ? ?, 10.0 2.0")

	ctx, cancel := context.WithCancel(t.Context())
	meter.Run(ctx, func() map[string]Running {
		cancel()
		return nil
	})
	if len(meter.samples) != 0 {
		t.Error("a removed camera is remembered")
	}
}
