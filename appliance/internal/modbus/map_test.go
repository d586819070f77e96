package modbus

import (
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"gantry/appliance/internal/box"
	"gantry/appliance/internal/feed"
	"gantry/pipeline"
	"gantry/pipeline/count"
)

const u = unknown

func dock() *feed.Camera {
	labels := []string{"truck", "person", "dog"}
	return &feed.Camera{
		Name: "dock", Labels: labels, ModbusAddress: 100,
		Zones: []feed.Part{{Name: "bay", Labels: labels, ModbusAddress: 110}, {Name: "yard", Labels: labels, ModbusAddress: feed.NoAddress}},
		Lines: []feed.Part{{Name: "gate", Labels: labels, ModbusAddress: 120}},
		Rules: []feed.Part{{Name: "near_miss", ModbusAddress: 130}},
	}
}

func busyDock() Snapshot {
	view := feed.View{
		Camera: dock(),
		State: pipeline.State{
			Quality: pipeline.Good, Blind: 70000*time.Second + 900*time.Millisecond,
			Warnings: []pipeline.Reason{pipeline.ReasonDark, pipeline.ReasonMoved},
			Counts:   map[string]int{"truck": 1, "person": 4, "dog": 0},
			Zones:    map[string]count.ZoneState{"bay": {Count: 3, Occupied: true, ByLabel: map[string]int{"truck": 1, "person": 2}}},
			Rules:    map[string]bool{"near_miss": true},
		},
		Lines: map[string]feed.LineTotals{"gate": {Totals: feed.Totals{In: 0x12345678, Out: 1<<32 + 9}, SinceReset: feed.Totals{In: 65536, Out: 2}}},
	}
	return Snapshot{Cameras: []feed.View{view}, Heartbeat: 42, Epoch: "123456789"}
}

func expectWords(t *testing.T, s Snapshot, start int, want ...uint16) {
	t.Helper()
	if got, mapped := s.read(start, len(want)); !mapped || !slices.Equal(got, want) {
		t.Errorf("at %d: got %v (mapped %v), want %v", start, got, mapped, want)
	}
}

// PLC programs depend on these numbers.
func TestTheMapIsAsPromised(t *testing.T) {
	s := busyDock()
	expectWords(t, s, 100, 42, 1, 0, 20, 1, 4464, u, 1, 4, 0)
	expectWords(t, s, 110, 42, 1, 3, 1, u, u, 1, 2, 0, u)
	expectWords(t, s, 120, 42, 1, 0x1234, 0x5678, 0, 9, 1, 0, 0, 2)
	expectWords(t, s, 130, 42, 1, 1, u, u)

	expectWords(t, s, 9960, 42, 3, 1, u, 0, u, u, u, u, u, 0, 0, 0x4bf4, 0x3928, 1, 0, u)
	s.Box = feed.BoxView{
		Status:  &feed.Status{Engine: "cpu", PassedOver: []feed.PassedOver{{Engine: "cuda"}}},
		Backlog: 65537, StoreAlarm: feed.AlarmDamaged,
		Report: box.Report{DiskFreeBytes: new(int64(70e9)), DiskUsedPercent: new(52.6), GPUTemperatureC: new(71.0), ClockSynchronised: new(false)},
	}
	expectWords(t, s, 9960, 42, 1, 1, 1, 2, 0, 71, 53, 1, 4464, 1, 1)

	const want = "[{box 9960 30} {camera 100 10} {zone 110 9} {line 120 10} {rule 130 5}]"
	if got := extents(*dock()); got != want {
		t.Errorf("blocks %s, want %s", got, want)
	}
}

func extents(cameras ...feed.Camera) string {
	var all []string
	for _, b := range Blocks(cameras) {
		all = append(all, fmt.Sprintf("{%s %d %d}", b.Kind, b.Start, b.Length))
	}
	return fmt.Sprint(all)
}

func TestABlindCameraIsUnknownButKeepsItsTotals(t *testing.T) {
	for quality, code := range map[pipeline.Quality]uint16{pipeline.Stale: 2, pipeline.Bad: 3, "": 3} {
		s := busyDock() // its counts stay, to show that quality alone decides
		s.Cameras[0].State.Quality, s.Cameras[0].State.Reason = quality, pipeline.ReasonTooOld
		expectWords(t, s, 100, 42, code, 6, 20, 1, 4464, u, u, u, u)
		expectWords(t, s, 110, 42, code, u, u, u, u, u, u, u)
		expectWords(t, s, 120, 42, code, 0x1234, 0x5678)
		expectWords(t, s, 130, 42, code, u)
		expectWords(t, s, 9974, 1, 1)
	}
}

func TestACountNeverReadsAsUnknown(t *testing.T) {
	s := busyDock()
	s.Cameras[0].State.Counts = map[string]int{"truck": 65535, "person": 65536}
	expectWords(t, s, 107, 32767, 32767, 0)
}

func TestAClassifiersBlock(t *testing.T) {
	camera := &feed.Camera{Name: "press", Classifiers: []feed.Part{{Name: "sure", ModbusAddress: 10}, {Name: "unsure", ModbusAddress: 15}}}
	s := Snapshot{Heartbeat: 42, Cameras: []feed.View{{Camera: camera, State: pipeline.State{
		Quality: pipeline.Good, Counts: map[string]int{},
		Classes: map[string]pipeline.Class{"sure": {Label: "open", ID: 2, Confidence: 0.9}, "unsure": {ID: -1, Confidence: 0.3}},
	}}}}
	expectWords(t, s, 7, u) // with no detector, the count of objects is not 0
	expectWords(t, s, 10, 42, 1, 2, 900, u, 42, 1, u, 300, u)
	s.Cameras[0].State.Quality = pipeline.Bad
	expectWords(t, s, 10, 42, 3, u, u)
}

func TestTheHeartbeatIsNeverZeroOrUnknown(t *testing.T) {
	for seconds, want := range map[time.Duration]uint32{0: 1, 1: 2, 32766: 32767, 32767: 1, 65534: 1} {
		if got := heartbeatAfter(seconds * time.Second); got != want {
			t.Errorf("after %d s: %d, want %d", seconds, got, want)
		}
	}
}

func TestAModelsLabelsTakeNoRegisters(t *testing.T) {
	s := busyDock()
	c := s.Cameras[0].Camera
	c.ModbusAddress, c.LabelsFromModel, c.Zones[0].LabelsFromModel = 0, true, true
	const want = "[{box 9960 30} {camera 0 8} {zone 110 6} {line 120 10} {rule 130 5}]"
	for _, labels := range [][]string{{"person"}, make([]string, 80)} {
		c.Labels, c.Zones[0].Labels = labels, labels
		if got := extents(*c); got != want {
			t.Errorf("with %d labels: %s, want %s", len(labels), got, want)
		}
		expectWords(t, s, 0, 42, 1, 0, 20, 1, 4464, u, 5, u)
	}
}

func TestOnlyWhatHasAnAddressHasRegisters(t *testing.T) {
	s := busyDock()
	s.Cameras[0].Camera.ModbusAddress = feed.NoAddress
	if _, mapped := s.read(0, 110); mapped {
		t.Error("a camera with no address has registers")
	}
	expectWords(t, s, 109, u, 42, 1, 3)
}

func TestAnyRangeAgreesWithTheList(t *testing.T) {
	s := busyDock()
	listed, taken := map[int]uint16{}, map[int]bool{}
	for _, b := range Blocks([]feed.Camera{*dock()}) {
		for i := range b.Length {
			taken[b.Start+i] = true
		}
	}
	for _, r := range append(s.BoxRegisters(), s.CameraRegisters(s.Cameras[0])...) {
		for i, half := range []uint16{uint16(r.Value >> 16), uint16(r.Value)}[2-r.Words:] {
			if _, twice := listed[r.Address+i]; twice || !taken[r.Address+i] {
				t.Fatalf("%s lies on another register or outside its block", r.Path)
			}
			listed[r.Address+i] = half
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		start := rapid.OneOf(rapid.IntRange(0, 140), rapid.IntRange(9900, 10000)).Draw(t, "start")
		words, mapped := s.read(start, rapid.IntRange(1, maxQuantity).Draw(t, "quantity"))
		meets := false
		for i, got := range words {
			want, isListed := listed[start+i]
			if isListed && got != want || !isListed && got != unknown {
				t.Fatalf("%d reads %d", start+i, got)
			}
			meets = meets || taken[start+i]
		}
		if mapped != meets {
			t.Fatalf("mapped is %v", mapped)
		}
	})
}

func TestRegistersEqualTheFeedsTags(t *testing.T) {
	for _, view := range []feed.View{busyDock().Cameras[0], dock().Blank()} {
		tags := map[string]uint32{}
		for _, tag := range view.Tags() {
			switch value := tag.Value.(type) {
			case nil:
				tags[tag.Path] = unknown
			case bool:
				tags[tag.Path] = flag(value, true)
			case int64:
				tags[tag.Path] = uint32(value)
			case float64:
				tags[tag.Path] = uint32(math.Floor(value))
			}
		}
		compared := 0
		for _, r := range (Snapshot{}).CameraRegisters(view) {
			if want, shared := tags[r.Path]; shared {
				if compared++; r.Value != want {
					t.Errorf("%s is %d, and its tag %d", r.Path, r.Value, want)
				}
			}
		}
		if compared != 15 {
			t.Errorf("%d registers have a tag's path, want 15", compared)
		}
	}
}
