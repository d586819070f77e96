package feed

import (
	"os"
	"testing"
	"time"
)

// overflow is about twice the events that the smallest store holds.
const overflow = 1200

func (r *rig) checkFileNearCap() {
	r.t.Helper()
	info, err := os.Stat(r.path())
	if err != nil || info.Size() > r.config.MaxBytes*11/10 {
		r.t.Fatalf("file has %d bytes (%v) under a cap of %d", info.Size(), err, r.config.MaxBytes)
	}
	equal(r.t, "store_bytes", r.Box().StoreBytes, info.Size())
}

func TestALongOutageMakesOneGapForEachCamera(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		r.cross("dock", 10)
		events := r.drain("mqtt")
		for range 2 {
			r.cross("dock", overflow/2)
			r.cross("yard", overflow/2)
			r.pass(time.Minute)
			r.crash()
			r.start()
		}
		r.checkFileNearCap()
		backlog, before := r.Box().Backlog, len(events)
		events = append(events, r.drain("mqtt")...)
		equal(t, "gaps", len(ofKind(Gap, events)), 2)
		equal(t, "events after the outage", len(events)-before, backlog+2)
		equal(t, "dock lost some", accountedFor(t, "dock", events) > 0, true)
		equal(t, "yard lost some", accountedFor(t, "yard", events) > 0, true)
		equal(t, "total", r.gate().In, 10+overflow)
		r.pass(time.Minute)
		equal(t, "later events", len(r.drain("mqtt")), 0)
	}, smallStore)
}

func TestALostGapIsToldAgain(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		r.cross("dock", overflow)
		events := r.next("mqtt", 50)
		r.Reader("mqtt").Ack(events[49].Position)
		r.pass(tickPeriod)
		r.cross("dock", overflow)
		events = append(events, r.drain("mqtt")...)
		equal(t, "gaps", len(ofKind(Gap, events)), 2)
		accountedFor(t, "dock", events)
	}, smallStore)
}

func TestASlowReaderIsToldOfEveryLoss(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		var events []Event
		for range 15 {
			r.cross("dock", 100)
			events = append(events, r.next("mqtt", 20)...)
			r.Reader("mqtt").Ack(events[len(events)-1].Position)
		}
		events = append(events, r.drain("mqtt")...)
		equal(t, "lost some", accountedFor(t, "dock", events) > 0, true)
		equal(t, "backlog", r.Box().Backlog, 0)
	}, smallStore)
}

func TestABurstLargerThanTheStore(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		r.cross("dock", overflow/2)
		release := r.hang()
		r.cross("dock", overflow)
		release()
		r.checkFileNearCap()
		accountedFor(t, "dock", r.drain("mqtt"))
	}, smallStore)
}

func TestAcknowledgedEventsGoUnremarked(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		var events []Event
		for range 4 {
			r.cross("dock", overflow/4)
			events = append(events, r.drain("mqtt")...)
		}
		equal(t, "lost by the reader that kept up", accountedFor(t, "dock", events), 0)
		late := r.drain("sparkplug")
		equal(t, "lost by the other", accountedFor(t, "dock", late) > 0, true)
		equal(t, "the gap's reader", r.drain("mqtt")[0].Reader, "sparkplug")
	}, smallStore, func(c *Config) { c.Readers = []string{"mqtt", "sparkplug"} })
}

func TestAReaderConfiguredLaterStartsThere(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		r.cross("dock", overflow)
		equal(t, "backlog", r.Box().Backlog, 0)
		r.checkFileNearCap()
		r.config.Readers = []string{"mqtt"}
		r.restart()
		r.cross("dock", 1)
		events := r.drain("mqtt")
		equal(t, "events", len(events), 1)
		equal(t, "total", events[0].Total, overflow+1)
	}, smallStore, func(c *Config) { c.Readers = nil })
}

func TestAReaderThatReturnsToTheConfigResumes(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		r.cross("dock", 5)
		r.config.Readers = nil
		r.restart()
		r.cross("dock", overflow)
		equal(t, "backlog", r.Box().Backlog, 0)
		equal(t, "gaps while it is away", r.stats.gaps, 0)
		r.config.Readers = []string{"mqtt"}
		r.restart()
		equal(t, "lost some", accountedFor(t, "dock", r.drain("mqtt")) > 0, true)
	}, smallStore)
}

func TestALoweredCapShrinksTheFile(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		r.cross("dock", overflow)
		r.config.MaxBytes = MinBytes
		r.restart()
		r.cross("dock", 200)
		r.checkFileNearCap()
		r.restart()
		equal(t, "alarm", r.Box().StoreAlarm, "")
		accountedFor(t, "dock", r.drain("mqtt"))
	})
}
