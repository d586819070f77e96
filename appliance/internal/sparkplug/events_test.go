package sparkplug

import (
	"encoding/json"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"gantry/appliance/internal/broker"
	"gantry/appliance/internal/feed"
	"gantry/appliance/internal/testbroker"
	"gantry/pipeline"
)

func TestLiveEventCarriesItsIdentityAndNoTags(t *testing.T) {
	r := newRig(t)
	r.start()
	r.await("DBIRTH", "dock", "event/id", "", "event/seq", int64(0))
	r.cross("dock", "gate", time.Now())
	m := r.await("DDATA", "dock", "event/kind", "line_crossed", "event/line", "gate", "event/direction", "in", "event/label", "person")
	var event feed.Event
	check(t, json.Unmarshal([]byte(m.value("event/json").(string)), &event))
	if event.ID == "" || m.value("event/id") != event.ID || m.value("event/seq") != int64(event.Seq) || event.Total != 1 ||
		m.metrics["event/id"].historical || m.value("lines/gate/in") != nil {
		t.Errorf("got %+v", m)
	}

	// A clean stop sends the last events and acknowledges them, so the next run repeats none.
	r.cross("dock", "gate", time.Now())
	r.stop()
	r.open()
	r.start()
	r.cross("dock", "gate", time.Now())
	got := r.awaitCrossings(3)
	if got[1].metrics["event/id"].historical || got[2].value("event/id") == got[1].value("event/id") || got[2].value("event/id") == event.ID {
		t.Errorf("got %+v", got)
	}
}

func TestReplayIsInOrderPacedAndBehindLiveData(t *testing.T) {
	const events = 20 * batchSize
	r := newRig(t, "yard")
	first := time.Now().Add(-time.Hour)
	for i := range events {
		r.cross("dock", "gate", first.Add(time.Duration(i)*time.Second))
	}
	r.blind(pipeline.ReasonOffline)
	r.pace.linger = 0 // the backlog alone must hold the DDEATH back
	r.awaitStored("dock", events)
	began := time.Now()
	r.start()
	r.awaitCount(&r.node.stats.births, 1)
	r.see("yard", 7)
	r.await("DBIRTH", "dock", "lines/gate/in", int64(events))
	r.await("DDATA", "yard", "counts/person", int64(7))
	r.await("DDATA", "dock", "lines/gate/in", int64(events)) // the end of the replay comes after the live value
	if took, least := time.Since(began), (events/batchSize-1)*batchPause; took < least {
		t.Errorf("the replay took %v, want at least %v", took, least)
	}
	got := r.crossings()
	for i, m := range got {
		total := m.metrics["lines/gate/in"]
		if m.device != "dock" || total.value != int64(i+1) || !total.historical || !m.metrics["event/id"].historical ||
			total.at.UnixMilli() != first.Add(time.Duration(i)*time.Second).UnixMilli() {
			t.Fatalf("event %d of %d came as %+v", i+1, len(got), m)
		}
	}
	r.await("DDEATH", "dock")
	r.awaitAcknowledged()
}

func TestReplayedBlindnessNullsHistory(t *testing.T) {
	r := newRig(t)
	r.see("dock", 0)
	r.blind(pipeline.ReasonTooOld)
	r.see("dock", 4)
	time.Sleep(3 * time.Millisecond) // events have their time to the millisecond
	r.start()
	r.await("DBIRTH", "dock", "counts/person", int64(4))
	expectUnknown(t, r.await("DDATA", "dock", "event/kind", "quality_changed", "quality", "stale"), 500)
	r.awaitLive("dock", "counts/person", int64(4))
}

func TestEventsThatTheSocketTookButTheBrokerNeverGotAreSentAgain(t *testing.T) {
	r := newRig(t)
	cable := r.broker.Cable(t)
	r.config.Brokers = []broker.Broker{{Address: cable.Address}}
	r.start()
	r.cross("dock", "gate", time.Now())
	r.awaitCrossings(1)
	r.awaitAcknowledged()

	cable.LoseMessages()
	sent := r.node.stats.events.Load()
	r.cross("dock", "gate", time.Now())
	testbroker.Eventually(t, "the event to be written", func() bool { return r.node.stats.events.Load() > sent })
	time.Sleep(3 * batchPause) // room for a wrong acknowledgement
	cable.Cut()
	if got := r.awaitCrossings(2)[1].metrics["lines/gate/in"]; got.value != int64(2) || !got.historical {
		t.Errorf("got %+v", got)
	}
}

func TestEventsWithNoLivingDeviceGoToTheNode(t *testing.T) {
	r := newRig(t, "yard")
	r.cross("yard", "gate", time.Now())
	r.cross("dock", "door.1", time.Now())
	r.stop()
	r.store.Cameras = slices.Clone(r.store.Cameras[:1])
	r.store.Cameras[0].Lines = r.store.Cameras[0].Lines[:1]
	r.open()
	r.start()
	r.await("NDATA", "", "event/camera", "yard", "event/kind", "line_crossed")
	r.await("DDATA", "dock", "event/line", "door.1") // with no total, which no birth has listed
	r.blind(pipeline.ReasonOffline)
	r.await("DDEATH", "dock")
	check(t, r.feed.Do(feed.Command{Name: feed.ResetTotals, Camera: "dock", By: "local"}))
	r.await("NDATA", "", "event/camera", "dock", "event/kind", "totals_reset")
}

func TestIsHistory(t *testing.T) {
	for _, c := range []struct {
		event, session time.Duration
		want           bool
	}{
		{time.Second, time.Hour, false}, {2 * time.Second, time.Second, true}, {time.Minute, time.Hour, true}, {-time.Hour, time.Hour, true},
	} {
		if got := isHistory(c.event, c.session); got != c.want {
			t.Errorf("%+v gives %v", c, got)
		}
	}
}

// The host checks the rules on every message. Here it must also get every event, in order but for repeats.
func TestRandomCutsRebirthsAndLossesKeepTheSequence(t *testing.T) {
	r := newRig(t)
	cable := r.broker.Cable(t)
	r.config.Brokers = []broker.Broker{{Address: cable.Address}}
	r.pace.rebirth, r.pace.linger = 20*time.Millisecond, 5*time.Millisecond
	r.start()
	random, crossed := rand.New(rand.NewPCG(1, 2)), 0
	for range 800 {
		switch roll := random.IntN(100); {
		case roll < 1:
			cable.Cut()
		case roll < 5:
			r.publish(ncmd, command(set(rebirthMetric, true)), false)
		case roll < 20:
			r.blind(pipeline.Reason(3 + random.IntN(4)))
		case roll < 60:
			r.see("dock", random.IntN(3))
		default:
			r.cross("dock", "gate", time.Now())
			crossed++
		}
		time.Sleep(time.Duration(random.IntN(6)) * time.Millisecond)
	}
	r.see("dock", 9)
	r.awaitLive("dock", "counts/person", int64(9))
	r.awaitLive("dock", "lines/gate/in", int64(crossed))
	testbroker.Eventually(t, "every crossing", func() bool {
		ids := map[any]bool{}
		for _, m := range r.crossings() {
			ids[m.value("event/id")] = true
		}
		return len(ids) == crossed
	})
	var newest int64
	for _, m := range r.all(func(m message) bool { return m.value("event/seq") != nil }) {
		seq := m.value("event/seq").(int64)
		if seq > newest+1 {
			t.Fatalf("event %d came after %d", seq, newest)
		}
		newest = max(newest, seq)
	}
}
