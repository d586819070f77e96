package sparkplug

import (
	"strings"
	"testing"
	"time"

	"gantry/appliance/internal/broker"
	"gantry/appliance/internal/testbroker"
)

func TestPrimaryHostGatesEverything(t *testing.T) {
	r := newRig(t)
	r.config.PrimaryHost = "scada1"
	r.pace.host = time.Millisecond
	r.state(false, 100)
	r.publish("STATE/scada2", []byte(`{"online":true,"timestamp":200}`), true)
	r.start()
	r.log.Await(t, "until the primary host is online")
	malformed := []string{
		"ONLINE", "{", "null", `{"online":true}`, `{"timestamp":200}`, `{"online":"true","timestamp":200}`, `{"online":true,"timestamp":-1}`,
		`{"online":true,"timestamp":200}` + strings.Repeat(" ", 1<<20), strings.Repeat("[", 60000),
	}
	for _, payload := range malformed {
		r.publish("STATE/scada1", []byte(payload), false)
	}
	r.state(true, 99)
	r.awaitCount(&r.node.stats.ignoredStates, len(malformed)+1)
	if sent := r.node.stats.messages.Load(); sent != 0 {
		t.Fatalf("%d messages before the host was online", sent)
	}

	r.state(true, 200)
	r.await("NBIRTH", "", "bdSeq", int64(0))
	r.state(false, 199) // the will of an earlier session
	r.awaitCount(&r.node.stats.ignoredStates, len(malformed)+2)
	r.see("dock", 1)
	r.awaitLive("dock", "counts/person", int64(1))

	r.state(false, 200)
	r.await("NDEATH", "", "bdSeq", int64(0))
	happened := time.Now().Add(-time.Second)
	r.cross("dock", "gate", happened)
	r.awaitStored("dock", 1)
	r.state(true, 300)
	r.await("NBIRTH", "", "bdSeq", int64(1))
	r.await("DBIRTH", "dock", "lines/gate/in", int64(1))
	if got := r.awaitCrossings(1)[0].metrics["lines/gate/in"]; !got.historical || got.at.UnixMilli() != happened.UnixMilli() {
		t.Errorf("the crossing of %v came as %+v", happened, got)
	}
}

func TestFollowsThePrimaryHostAndNextServerDownTheList(t *testing.T) {
	r := newRig(t)
	second := testbroker.Start(t, testbroker.Options{})
	other := newScada(t, second)
	r.config.Brokers = append(r.config.Brokers, broker.Broker{Address: second.Address})
	r.config.PrimaryHost = "scada1"
	r.pace.host = 300 * time.Millisecond
	other.state(true, 500)
	r.start()
	other.await("DBIRTH", "dock")
	if n := len(r.all(func(message) bool { return true })); n != 0 {
		t.Errorf("%d messages on the broker that has no host", n)
	}

	r.state(true, 100) // each broker has its own timestamps
	other.state(false, 500)
	other.await("NDEATH", "")
	bdSeq := r.await("NBIRTH", "").value("bdSeq")

	other.state(true, 600)
	r.publish(ncmd, command(set(nextServerMetric, true)), false)
	r.await("NDEATH", "", "bdSeq", bdSeq)
	other.await("NBIRTH", "")

	second.Kill()
	r.await("NBIRTH", "")
}
