package feed

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"gantry/pipeline"
	"gantry/pipeline/count"
)

func TestPayloads(t *testing.T) {
	n, at := NewNumberer("E"), time.Date(2026, 1, 2, 4, 4, 5, 0, time.FixedZone("", 3600))
	good, _ := n.Quality(pipeline.State{Camera: "dock", Time: at, Quality: pipeline.Good})
	_, changed := n.Quality(pipeline.State{Camera: "dock", Quality: pipeline.Good})
	equal(t, "an event for the same quality", changed, false)
	for i, test := range []struct {
		event Event
		want  string
	}{
		{good, `"kind":"quality_changed","quality":"good","reason":"ok","reason_code":0,"previous_quality":"bad","previous_reason":"starting"`},
		{n.Event("dock", at, crossing), `"kind":"line_crossed","line":"gate","direction":"in","label":"person","track":7,"box":[10,20,30.5,40],"total":1`},
		{
			n.Event("dock", at, count.Event{Kind: count.ZoneDwell, Zone: "bay", Dwell: 1001 * time.Millisecond, Box: [4]float32{float32(math.NaN())}}),
			`"kind":"zone_dwell","zone":"bay","dwell_s":1.001`,
		},
	} {
		want := fmt.Sprintf(`{"schema":1,"id":"E-dock-%d","epoch":"E","seq":%[1]d,"time":"2026-01-02T03:04:05.000Z","camera":"dock",%s}`, i+1, test.want)
		var gotFields, wantFields map[string]any
		var read Event
		equal(t, "error", json.Unmarshal([]byte(want), &wantFields), nil)
		equal(t, "error", json.Unmarshal(mustJSON(test.event), &read), nil)
		equal(t, "error", json.Unmarshal(mustJSON(read), &gotFields), nil)
		if !reflect.DeepEqual(gotFields, wantFields) {
			t.Errorf("payload is %s, want %s", mustJSON(read), want)
		}
	}
}

func TestTagsAreTheSameListAtAnyQuality(t *testing.T) {
	camera := testCamera("dock")
	blind, good := camera.Blank(), camera.Blank()
	good.State = pipeline.State{
		Quality: pipeline.Good, Counts: map[string]int{"truck": 1}, Rules: map[string]bool{"no_helmet": false},
		Zones: map[string]count.ZoneState{"bay": {Count: 1, Occupied: true}}, Warnings: []pipeline.Reason{pipeline.ReasonDark},
	}
	values := map[string]any{}
	for i, tag := range good.Tags() {
		values[tag.Path] = tag.Value
		unknown, group := blind.Tags()[i], strings.Split(tag.Path, "/")[0]
		equal(t, "path", unknown.Path, tag.Path)
		equal(t, tag.Path+" is unknown while blind", unknown.Value == nil, group == "counts" || group == "zones" || group == "rules")
		equal(t, "type of "+tag.Path, fmt.Sprintf("%T", tag.Value), []string{"bool", "int64", "float64", "string"}[tag.Type])
	}
	for path, want := range map[string]any{
		"counts/person": int64(0), "counts/truck": int64(1), "zones/bay/occupied": true, "warnings/dark": true, "warnings/moved": false,
	} {
		equal(t, path, values[path], want)
	}
	for _, event := range []Event{
		{Kind: "line_crossed", Line: "gate", Direction: count.Out}, {Kind: "rule_cleared", Rule: "no_helmet"},
		{Kind: TotalsReset, Line: "door"}, {Kind: QualityChanged, Quality: pipeline.Good, Reason: "ok"},
	} {
		equal(t, event.Kind+" has tags", len(event.Tags()) > 0, true)
		for _, tag := range event.Tags() {
			equal(t, tag.Path+" of an event", tag.Value, values[tag.Path])
		}
	}
}

func TestCPUFallback(t *testing.T) {
	cuda := []PassedOver{{Engine: "cuda"}}
	equal(t, "on the CPU by choice", (&Status{Engine: "cpu"}).CPUFallback(), false)
	equal(t, "on another GPU engine", (&Status{Engine: "tensorrt", PassedOver: cuda}).CPUFallback(), false)
	equal(t, "on the CPU for want of a GPU", (&Status{Engine: "cpu", PassedOver: cuda}).CPUFallback(), true)
}

// The sample holds three crossings, two of them acknowledged, a reset, a fourth crossing and a clean stop.
func TestFormat1StillOpens(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		equal(t, "alarm", r.Box().StoreAlarm, "")
		equal(t, "epoch", r.Epoch(), "DWMDMMKU5OIA4AZN7U6ZN7EJN7")
		equal(t, "number", r.Number("bdSeq"), 7)
		equal(t, "total", r.gate().ByLabel["person"].In, 4)
		equal(t, "since_reset", r.gate().SinceReset.In, 1)
		equal(t, "blind for a minute at least", r.dock().State.Blind >= time.Minute, true)
		r.cross("dock", 1)
		var kinds []string
		for _, event := range r.drain("mqtt") {
			kinds = append(kinds, fmt.Sprint(event.Camera, event.Seq, " ", event.Kind))
		}
		equal(t, "events", strings.Join(kinds, ", "),
			"dock3 line_crossed, dock4 totals_reset, dock5 line_crossed, dock6 quality_changed, yard1 quality_changed, dock7 line_crossed")
	}, func(c *Config) { equal(t, "error", os.CopyFS(c.Dir, os.DirFS("testdata/format1")), nil) })
}
