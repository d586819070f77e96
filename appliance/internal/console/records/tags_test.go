package records

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"gantry/appliance/internal/broker"
	"gantry/appliance/internal/config"
	"gantry/appliance/internal/feed"
	"gantry/appliance/internal/modbus"
	"gantry/appliance/internal/publish"
	"gantry/appliance/internal/sparkplug"
	"gantry/appliance/internal/testbroker"
	"gantry/pipeline"
)

type tagsPage struct {
	Total, Offset int
	Rows          []struct{ Protocol, Path, Field, Value, State string }
}

// awaitTags waits until the dock's tags, named by protocol and path, each read as a value and a state.
func (r *rig) awaitTags(want map[string]string) {
	r.t.Helper()
	var wrong string
	defer func() {
		if wrong != "" {
			r.t.Log(wrong)
		}
	}()
	testbroker.Eventually(r.t, "the tags", func() bool {
		got := map[string]string{}
		for _, row := range getJSON[tagsPage](r, "/v1/console/tags?camera=dock&limit=1000").Rows {
			got[row.Protocol+" "+row.Path] = strings.TrimSpace(row.Value + " " + row.State)
		}
		wrong = ""
		for tag, reading := range want {
			if got[tag] != reading {
				wrong += fmt.Sprintf("%s is %q, want %q\n", tag, got[tag], reading)
			}
		}
		return wrong == ""
	})
}

func TestValuesAreThoseOfTheOutputs(t *testing.T) {
	r := twoCameras(t)
	server, log := testbroker.Start(t, testbroker.Options{}), slog.New(slog.DiscardHandler)
	scada, brokers := server.Subscribe(), []broker.Broker{{Address: server.Address}}
	r.config.Modbus = &modbus.Config{}
	r.config.MQTT = &publish.Config{Brokers: brokers, Prefix: "gantry/line3", ClientID: "json", Detections: true}
	r.config.Sparkplug = &sparkplug.Config{Brokers: brokers, ClientID: "sparkplug", Group: "plant", Node: "line3"}
	publisher, err := publish.Start(*r.config.MQTT, t.TempDir(), r.feed, log)
	check(t, err)
	defer publisher.Close()
	node := sparkplug.Start(*r.config.Sparkplug, r.feed, log)
	defer node.Close()
	r.publisher.Store(publisher)
	r.node.Store(node)
	r.feed.SetStatus(&feed.Status{Version: "1"})
	r.awaitTags(map[string]string{
		"mqtt counts/person": "null unknown", "sparkplug counts/person": "null unknown", "modbus counts/person": "65535 unknown",
		"mqtt lines/gate/in": "0 current", "mqtt events/kind": "unsent",
	})

	r.change("dock", pipeline.ReasonOK, time.Now())
	r.cross("dock", "gate", time.Now())
	publisher.Detections(pipeline.Result{Camera: "dock", Frame: 9})
	sent := scada.Await("gantry/line3/cameras/dock/events", testbroker.Has("kind", "line_crossed"))
	id := fmt.Sprintf("%q current", sent.Fields["id"])
	r.awaitTags(map[string]string{
		"mqtt counts/tv/monitor": "1 current", "sparkplug counts/tv/monitor": "1 current", "modbus counts/tv/monitor": "1 current",
		"mqtt quality": `"good" current`, "sparkplug quality": `"good" current`, "modbus quality": "1 current",
		"mqtt lines/gate/in": "1 current", "sparkplug lines/gate/in": "1 current", "modbus lines/gate/in": "1 current",
		"mqtt events/id": id, "sparkplug event/id": id, "mqtt events/zone": "absent", "mqtt detections/frame": "9 current",
	})

	r.change("dock", pipeline.ReasonOffline, time.Now())
	r.awaitTags(map[string]string{
		"mqtt counts/tv/monitor": "null unknown", "sparkplug counts/tv/monitor": "null unknown", "modbus counts/tv/monitor": "65535 unknown",
		"mqtt lines/gate/in": "1 current", "sparkplug lines/gate/in": "1 stale", "mqtt detections/frame": "9 stale",
	})

	server.Kill()
	r.awaitTags(map[string]string{"mqtt lines/gate/in": "offline", "sparkplug lines/gate/in": "offline", "modbus lines/gate/in": "1 current"})
}

func TestTagsAreSearchedPagedAndExported(t *testing.T) {
	var cameras []config.Camera
	for i := range 32 {
		cameras = append(cameras, camera(fmt.Sprint("cam", i), "Gate", 100*i))
	}
	r := newRig(t, cameras...)
	if p := getJSON[tagsPage](r, "/v1/console/tags"); p.Total != 0 {
		t.Errorf("with no output: %+v", p)
	}
	r.config = &config.Config{Cameras: cameras, Modbus: &modbus.Config{}, MQTT: &publish.Config{Prefix: "gantry/line3"}}
	for query, want := range map[string][3]int{
		"search=gate/since_reset/IN":                   {64, 0, 64},
		"search=cam31/+since_reset/in&protocol=modbus": {1, 0, 1},
		"search=400153":                                {1, 0, 1},
		"search=backlog&box=true":                      {2, 0, 2},
		"search=backlog&camera=cam1":                   {0, 0, 0},
		"search=since_reset/in&limit=10&offset=990":    {64, 60, 4},
	} {
		if p := getJSON[tagsPage](r, "/v1/console/tags?"+query); [3]int{p.Total, p.Offset, len(p.Rows)} != want {
			t.Errorf("%s: %d rows from %d of %d, want %v", query, len(p.Rows), p.Offset, p.Total, want)
		}
	}
	const row = "modbus,cam1,cameras/cam1/lines/Gate/in,,,152,400153,2,uint32,All crossings in\r\n"
	if _, got, _ := strings.Cut(r.get("/v1/console/tags.csv?search=400153").Body.String(), "\n"); got != row {
		t.Errorf("exported %q", got)
	}
}
