package sparkplug

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"gantry/appliance/internal/sparkplug/payloadpb"
	"gantry/appliance/internal/testbroker"
)

func TestFloodOfRebirthsIsCoalescedAndStarvesNothing(t *testing.T) {
	r := newRig(t)
	r.pace.rebirth = 200 * time.Millisecond
	r.see("dock", 1)
	began := time.Now()
	r.start()
	r.await("DBIRTH", "dock")
	r.cross("dock", "gate", time.Now())
	for requests := 0; requests < 300 || r.count("NBIRTH") < 3 || len(r.crossings()) == 0; requests++ {
		if time.Since(began) > testbroker.Patience {
			t.Fatal("the flood starves births or events")
		}
		r.publish(ncmd, command(set(rebirthMetric, true)), false)
	}
	r.see("dock", 2)
	r.awaitLive("dock", "counts/person", int64(2))
	births := r.all(func(m message) bool { return m.kind == "NBIRTH" && m.value("bdSeq") == int64(0) })
	if most := int(time.Since(began)/r.pace.rebirth) + 1; len(births) < 3 || len(births) > most || r.count("NDEATH") > 0 {
		t.Errorf("%d births of bdSeq 0, want 3 to %d, and %d deaths", len(births), most, r.count("NDEATH"))
	}
}

func TestWrites(t *testing.T) {
	r := newRig(t)
	r.config.Commands = true
	r.cross("dock", "gate", time.Now())
	r.cross("dock", "door.1", time.Now())
	r.start()
	r.await("DBIRTH", "dock", resetTotalsMetric, false, acceptViewMetric, false, "Device Control/Reset Line/door_x2E_1", false)
	r.awaitLive("dock", "lines/door_x2E_1/since_reset/in", int64(1))

	r.publish(dcmd, command(set(resetTotalsMetric, false), set("Device Control/Reset Line/door_x2E_1", true)), false)
	r.awaitLive("dock", "lines/door_x2E_1/since_reset/in", int64(0))
	r.awaitLive("dock", "event/kind", "totals_reset")
	r.awaitLive("dock", "lines/gate/since_reset/in", int64(1))

	typed := set(acceptViewMetric, true)
	typed.Datatype = new(typeBoolean)
	r.publish(dcmd, command(typed, typed, set(resetTotalsMetric, true)), false)
	r.awaitLive("dock", "lines/gate/since_reset/in", int64(0))
	r.awaitLive("dock", "lines/gate/in", int64(1))
	r.awaitCount(&r.accepted, 1)
	r.awaitCount(&r.node.stats.ignoredCommands, 0)
}

// expectNothingObeyed uses a rebirth, which follows the commands before it, to see the totals afresh.
func (r *rig) expectNothingObeyed(ignored int) {
	r.t.Helper()
	r.awaitCount(&r.node.stats.ignoredCommands, ignored)
	r.publish(ncmd, command(set(rebirthMetric, true)), false)
	r.await("NBIRTH", "", "bad_commands", int64(ignored), "cameras/dock/lines/gate/since_reset/in", int64(1))
	if r.count("NBIRTH") != 2 || r.count("NDEATH") != 0 || r.accepted.Load() != 0 {
		r.t.Error("a command was obeyed")
	}
}

func TestWritesAreOffByDefault(t *testing.T) {
	r := newRig(t)
	r.cross("dock", "gate", time.Now())
	r.start()
	if _, listed := r.await("DBIRTH", "dock").metrics[resetTotalsMetric]; listed {
		t.Error("the birth offers a control that does not work")
	}
	r.publish(dcmd, command(set(resetTotalsMetric, true), set(acceptViewMetric, true)), false)
	r.expectNothingObeyed(1)
	r.log.Await(t, "mqtt.sparkplug.commands")
}

func TestRetainedAndMalformedCommandsAreIgnoredAndCounted(t *testing.T) {
	r := newRig(t)
	r.config.Commands = true
	r.publish(ncmd, command(set(nextServerMetric, true)), true)
	r.publish(dcmd, command(set(resetTotalsMetric, true)), true)
	r.cross("dock", "gate", time.Now())
	r.start()
	r.awaitCrossings(1)
	r.awaitAcknowledged() // which has brought the retained NCMD again
	ignored := 2
	for topic, name := range map[string]string{ncmd: rebirthMetric, dcmd: resetTotalsMetric} {
		mistyped, null := set(name, true), set(name, true)
		mistyped.Datatype, null.IsNull = new(typeInt64), new(true)
		good := command(set(name, true))
		for _, payload := range [][]byte{
			nil, []byte(`{"rebirth":true}`), good[:len(good)-1], command(), command(mistyped), command(null),
			command(&payloadpb.Metric{Name: &name}), command(set("counts/person", true)), command(set("", true)),
			command(&payloadpb.Metric{Name: &name, Value: &payloadpb.Metric_StringValue{StringValue: "true"}}),
			bytes.Repeat(good, 50000), bytes.Repeat([]byte{0x7b}, 60000), // the second opens groups without end
		} {
			r.publish(topic, payload, false)
			ignored++
		}
	}
	r.publish("plant/DCMD/box/nowhere", command(set(resetTotalsMetric, true)), false)
	r.publish(ncmd, command(set(rebirthMetric, false)), false) // well formed, and asks for nothing
	r.expectNothingObeyed(ignored + 1)
	if lines := strings.Count(r.log.String(), "ignored a command"); lines != 5 {
		t.Errorf("%d log lines for %d commands", lines, ignored+1)
	}
}
