package taglist

import (
	"fmt"
	"slices"
	"testing"

	"gantry/appliance/internal/config"
	"gantry/appliance/internal/feed"
	"gantry/appliance/internal/modbus"
	"gantry/appliance/internal/publish"
	"gantry/appliance/internal/sparkplug"
)

func site() *config.Config {
	labels := []string{"person"}
	return &config.Config{
		MQTT:      &publish.Config{Prefix: "gantry/line3", Detections: true},
		Sparkplug: &sparkplug.Config{Group: "plant1", Node: "line3"},
		Modbus:    &modbus.Config{},
		Cameras: []config.Camera{{Feed: feed.Camera{
			Name: "dock", Labels: labels, ModbusAddress: 0,
			Zones: []feed.Part{{Name: "bay", Labels: labels, ModbusAddress: feed.NoAddress}},
			Lines: []feed.Part{{Name: "gate.2", Labels: labels, ModbusAddress: 130}},
		}}},
	}
}

func places(rows []Row, tag string) []string {
	var found []string
	for _, r := range rows {
		switch {
		case r.Tag() != tag:
		case r.Protocol == Modbus:
			found = append(found, fmt.Sprint(r.Address, " ", r.Type))
		default:
			found = append(found, r.Topic+" "+r.Field)
		}
	}
	slices.Sort(found)
	return found
}

func TestATagIsListedWhereverItIsOffered(t *testing.T) {
	rows := Rows(site())
	for tag, want := range map[string][]string{
		"cameras/dock/lines/gate.2/in": {
			"132 uint32", "gantry/line3/cameras/dock/state lines/gate.2/in",
			"spBv1.0/plant1/DDATA/line3/dock lines/gate_x2E_2/in",
		},
		"cameras/dock/counts/person":   {"7 uint16", "gantry/line3/cameras/dock/state counts/person", "spBv1.0/plant1/DDATA/line3/dock counts/person"},
		"cameras/dock/zones/bay/count": {"gantry/line3/cameras/dock/state zones/bay/count", "spBv1.0/plant1/DDATA/line3/dock zones/bay/count"},
		"cameras/dock/events/quality":  {"gantry/line3/cameras/dock/events quality"},
		"box/cameras/dock/quality":     {"spBv1.0/plant1/NDATA/line3 cameras/dock/quality"},
		"box/backlog":                  {"9970 uint32", "gantry/line3/box backlog", "spBv1.0/plant1/NDATA/line3 backlog"},
		"box/status/online":            {"gantry/line3/status online"},
		"box/bdSeq":                    {"spBv1.0/plant1/NDATA/line3 bdSeq"},
	} {
		if got := places(rows, tag); !slices.Equal(got, want) {
			t.Errorf("%s is at %q, want %q", tag, got, want)
		}
	}
	for _, r := range rows {
		if r.Type == "" || r.Description == "" {
			t.Errorf("no type or no description: %+v", r)
		}
	}
}

func TestAnOutputThatIsOffIsNotListed(t *testing.T) {
	c := site()
	c.MQTT, c.Sparkplug = nil, nil
	if got := places(Rows(c), "cameras/dock/quality"); !slices.Equal(got, []string{"1 uint16"}) {
		t.Errorf("with Modbus alone: %q", got)
	}
	c.Modbus = nil
	if rows := Rows(c); len(rows) > 0 {
		t.Errorf("with no output: %v", rows)
	}
}
