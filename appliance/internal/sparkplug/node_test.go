package sparkplug

import (
	"bytes"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"

	"gantry/appliance/internal/box"
	"gantry/appliance/internal/broker"
	"gantry/appliance/internal/testbroker"
	"gantry/pipeline"
)

func TestWillIsTheSmallestDeath(t *testing.T) {
	will, err := (&Node{config: Config{Group: "plant", Node: "box"}}).death(nil)
	check(t, err)
	want := []byte{0x12, 0x0b, 0x0a, 0x05, 'b', 'd', 'S', 'e', 'q', 0x20, 0x04, 0x58, 0x00}
	if !bytes.Equal(will.Payload, want) || will.Topic != "spBv1.0/plant/NDEATH/box" || will.QoS != 1 || will.Retain {
		t.Errorf("got %+v", will)
	}
}

func expectUnknown(t *testing.T, m message, quality uint32) {
	t.Helper()
	for _, name := range []string{
		"counts/person", "counts/tv_x2F_monitor", "zones/bay/count", "zones/bay/occupied", "zones/bay/by_label/person", "rules/no_helmet",
	} {
		if r, present := m.metrics[name]; !present || r.value != nil || r.quality != quality {
			t.Errorf("%s of %s is %+v (present: %v), want null of quality %d", name, m.kind, r, present, quality)
		}
	}
}

func TestBlindCameraIsNeverAnEmptyRoom(t *testing.T) {
	r := newRig(t)
	r.start()
	r.await("NBIRTH", "", "bdSeq", int64(0), "Node Control/Rebirth", false, "engine", "cpu", "gpu_temperature_c", nil)
	expectUnknown(t, r.await("DBIRTH", "dock", "reason", "starting"), 0)
	r.see("dock", 0)
	r.await("DDATA", "dock", "quality", "good", "counts/person", int64(0), "zones/bay/occupied", false)
	r.cross("dock", "gate", time.Now())
	r.await("DDATA", "dock", "lines/gate/in", int64(1))

	r.blind(pipeline.ReasonTooOld)
	expectUnknown(t, r.await("DDATA", "dock", "quality", "stale"), 500)
	r.blind(pipeline.ReasonCovered)
	expectUnknown(t, r.await("DDATA", "dock", "reason", "covered"), 0)
	r.see("dock", 2)
	r.blind(pipeline.ReasonOffline)
	r.await("DDATA", "dock", "counts/person", int64(2))
	expectUnknown(t, r.await("DDATA", "dock", "reason", "offline", "reason_code", int64(3)), 0)
	r.await("DDEATH", "dock")

	r.blind(pipeline.ReasonLoginRefused)
	r.awaitLive("", "cameras/dock/reason", "login_refused")
	r.awaitLive("", "cameras/dock/lines/gate/in", int64(1))
	r.see("dock", 3)
	r.await("DBIRTH", "dock", "counts/person", int64(3), "lines/gate/in", int64(1))

	r.stop()
	expectUnknown(t, r.await("DDATA", "dock", "reason", "stopped"), 0)
	r.await("DDEATH", "dock")
	r.await("NDEATH", "", "bdSeq", int64(0))
	if births, deaths := r.count("NBIRTH"), r.count("DDEATH"); births != 1 || deaths != 2 {
		t.Errorf("%d NBIRTH and %d DDEATH, want 1 and 2", births, deaths)
	}
}

func TestCameraOfflineFromTheStartHasTagsAndIsDead(t *testing.T) {
	r := newRig(t, "yard")
	r.blind(pipeline.ReasonOffline)
	r.start()
	for range 2 {
		r.await("NBIRTH", "", "cameras/dock/reason", "offline", "cameras/dock/lines/gate/in", int64(0))
		expectUnknown(t, r.await("DBIRTH", "dock", "reason", "offline"), 0)
		r.await("DBIRTH", "yard")
		r.await("DDEATH", "dock")
		r.publish(ncmd, command(set(rebirthMetric, true)), false)
	}
}

func TestSeqWrapsAndOnlyChangesAreSent(t *testing.T) {
	r := newRig(t)
	r.start()
	r.await("DBIRTH", "dock")
	for people := range 300 {
		r.see("dock", people)
		r.see("dock", people)
		if people%15 == 14 {
			r.await("DDATA", "dock", "counts/person", int64(people))
		}
	}
	if n := len(r.all(func(m message) bool { return m.value("counts/person") != nil })); n != 300 {
		t.Errorf("%d messages for 300 changes", n)
	}
}

func TestDriftingValuesMakeNoStream(t *testing.T) {
	r := newRig(t)
	r.pace.drift = time.Hour
	r.blind(pipeline.ReasonDark)
	r.feed.SetBox(box.Report{DiskFreeBytes: new(int64(1000))})
	r.start()
	r.await("DBIRTH", "dock")
	for i := range 20 {
		r.feed.State(pipeline.State{
			Camera: "dock", Time: time.Now(), Quality: pipeline.Bad, Reason: pipeline.ReasonDark, Blind: time.Duration(i) * time.Second,
		})
		r.feed.SetBox(box.Report{DiskFreeBytes: new(int64(i))})
		time.Sleep(2 * time.Millisecond)
	}
	r.see("dock", 1)
	if m := r.await("DDATA", "dock", "quality", "good"); m.value("blind_seconds") == nil {
		t.Error("blind_seconds did not come with the return of sight")
	}
	drifting := r.all(func(m message) bool {
		return m.kind == "DDATA" && m.value("blind_seconds") != nil || m.kind == "NDATA" && m.value("disk_free_bytes") != nil
	})
	if len(drifting) != 1 {
		t.Errorf("want one message with a drifting value: %v", drifting)
	}
}

func TestDriftingValuesArriveInTime(t *testing.T) {
	r := newRig(t)
	r.pace.drift = 50 * time.Millisecond
	r.feed.SetBox(box.Report{DiskFreeBytes: new(int64(1000))})
	r.start()
	before := r.await("DBIRTH", "dock").value("blind_seconds").(float64)
	r.feed.SetBox(box.Report{DiskFreeBytes: new(int64(999))})
	r.await("NDATA", "", "disk_free_bytes", int64(999))
	testbroker.Eventually(t, "blind_seconds to rise", func() bool {
		return len(r.all(func(m message) bool { now, _ := m.value("blind_seconds").(float64); return now > before })) > 0
	})
}

func TestBdSeqCountsConnectsAcrossRestarts(t *testing.T) {
	r := newRig(t)
	check(t, r.feed.SetNumber(bdSeqKey, 254))
	cable := r.broker.Cable(t)
	// A dial that fails sends no CONNECT, and must take no number.
	r.config.Brokers = []broker.Broker{{Address: testbroker.FreeAddress(t)}, {Address: cable.Address}}
	r.start()
	r.await("NBIRTH", "", "bdSeq", int64(254))
	cable.Cut()
	r.await("NDEATH", "", "bdSeq", int64(254))
	r.await("NBIRTH", "", "bdSeq", int64(255))
	r.stop()
	r.await("NDEATH", "", "bdSeq", int64(255))
	r.open()
	r.start()
	r.await("NBIRTH", "", "bdSeq", int64(0))
	if n := r.count("NDEATH"); n != 2 {
		t.Errorf("%d deaths, want 2: a clean stop must not also fire the will", n)
	}
	want := "# HELP gantry_sparkplug_online 1 between NBIRTH and NDEATH.\n# TYPE gantry_sparkplug_online gauge\ngantry_sparkplug_online 1\n"
	check(t, testutil.CollectAndCompare(r.node.Collector(), strings.NewReader(want), "gantry_sparkplug_online"))
}

func TestStalledBrokerDoesNotHoldUpClose(t *testing.T) {
	r := newRig(t)
	r.start()
	r.await("DBIRTH", "dock")
	r.broker.Signal(syscall.SIGSTOP)
	r.stop()
	r.broker.Signal(syscall.SIGCONT)
	r.log.Await(t, "without a clean stop")
}

func TestListIsWhatIsBorn(t *testing.T) {
	r := newRig(t, "yard.2")
	r.config.Commands = true
	r.start()
	births := map[string]message{"": r.await("NBIRTH", ""), "dock": r.await("DBIRTH", "dock"), "yard.2": r.await("DBIRTH", "yard.2")}
	listed := Metrics(r.config, r.store.Cameras)
	if born := len(births[""].metrics) + len(births["dock"].metrics) + len(births["yard.2"].metrics); born != len(listed) {
		t.Errorf("%d metrics are born, and %d listed", born, len(listed))
	}
	for _, l := range listed {
		if _, born := births[l.Camera].metrics[l.Name]; !born || l.Type == "" || l.Description == "" || strings.Contains(l.Name, ".") {
			t.Errorf("%+v (born: %v)", l, born)
		}
	}
}
