package publish

import (
	"syscall"
	"testing"
	"time"

	"gantry/appliance/internal/feed"
	"gantry/appliance/internal/testbroker"
)

// expectInOrder checks that no event came before all those ahead of it had, and that a repeat is an exact copy.
// It returns the last seq.
func expectInOrder(t *testing.T, events []testbroker.Message) int {
	t.Helper()
	var payloads []string
	for _, event := range events {
		switch seq := int(event.Fields["seq"].(float64)); {
		case seq == len(payloads)+1:
			payloads = append(payloads, string(event.Payload))
		case seq > len(payloads):
			t.Fatalf("after seq %d came %s", len(payloads), event.Payload)
		case payloads[seq-1] != string(event.Payload):
			t.Fatalf("a repeat differs:\n%s\n%s", payloads[seq-1], event.Payload)
		}
	}
	return len(payloads)
}

// backlog stores events in rounds that the feed's queue can hold.
func backlog(t testing.TB, events int) func(*feed.Feed) {
	return func(f *feed.Feed) {
		for stored := 0; stored < events; {
			round := min(2000, events-stored)
			cross(f, round)
			stored += round
			testbroker.Eventually(t, "the store", func() bool { return f.Cameras()[0].Lines["gate"].In == uint64(stored) })
		}
	}
}

func TestEventsStayStoredUntilTheBrokerAcknowledges(t *testing.T) {
	t.Parallel()
	broker := testbroker.Start(t, testbroker.Options{})
	client, cable := broker.Subscribe(), broker.Cable(t)
	config := configFor(broker)
	config.Brokers[0].Address = cable.Address
	p, _ := run(t, setup{config: config})
	client.Await(status, nil)

	cable.LoseAnswers()
	cross(p.feed, 3*window)
	client.Await(dockEvents, nil)
	awaitBacklog(t, p.feed, 3*window)
	if sent := p.Stats().EventsSent; sent > 0 || len(client.All(dockEvents)) > window {
		t.Errorf("with no acknowledgement, %d events count as sent and %d arrived", sent, len(client.All(dockEvents)))
	}
	cable.Cut()
	awaitBacklog(t, p.feed, 0)

	cable.LoseMessages()
	lost := cable.Lost()
	cross(p.feed, 5)
	awaitBacklog(t, p.feed, 5)
	testbroker.Eventually(t, "a loss", func() bool { return cable.Lost() > lost })
	cable.Cut()
	awaitBacklog(t, p.feed, 0)
	client.Sync()
	events := client.All(dockEvents)
	if last := expectInOrder(t, events); last != 3*window+5 || len(events) == last {
		t.Errorf("%d messages up to seq %d, want %d events and some repeats", len(events), last, 3*window+5)
	}
}

func TestABacklogDelaysNoState(t *testing.T) {
	t.Parallel()
	const events = 40 * window
	broker := testbroker.Start(t, testbroker.Options{})
	client := broker.Subscribe()
	p, _ := run(t, setup{config: configFor(broker), before: backlog(t, events)})
	client.Await(dockEvents, nil)
	broker.Signal(syscall.SIGSTOP) // so that the backlog cannot drain before the change is made
	sent := p.Stats().EventsSent
	p.feed.State(good(9))
	testbroker.Eventually(t, "the feed", func() bool { return p.feed.Cameras()[0].State.Counts["person"] == 9 })
	broker.Signal(syscall.SIGCONT)

	state := client.Await(dockState, has("quality", "good"))
	last := client.Await(dockEvents, has("seq", float64(events)))
	if sent < events/2 && state.Received.After(last.Received) {
		t.Errorf("the state waited for %d events", events-sent)
	}
	expectInOrder(t, client.All(dockEvents))
}

func TestACleanStopSendsTheLastEventsAndTheNextRunRepeatsNone(t *testing.T) {
	t.Parallel()
	broker := testbroker.Start(t, testbroker.Options{})
	client := broker.Subscribe()
	s := setup{config: configFor(broker), dir: t.TempDir()}
	for round := 1; round <= 2; round++ {
		p, _ := run(t, s)
		p.online()
		client.Await(status, has("online", true))
		cross(p.feed, 2*window)
		p.shutDown()
		client.Sync()
		events := client.All(dockEvents)
		if expectInOrder(t, events) != len(events) || len(events) < round*2*window || events[len(events)-1].Fields["reason"] != "stopped" {
			t.Fatalf("round %d: %d messages, which should each be new and end with the stop", round, len(events))
		}
	}
}

func TestEventsThatAStopLeftGoOutInTheNextRun(t *testing.T) {
	t.Parallel()
	broker := testbroker.Start(t, testbroker.Options{})
	client, cable := broker.Subscribe(), broker.Cable(t)
	s := setup{config: configFor(broker), dir: t.TempDir()}
	s.config.Brokers[0].Address = cable.Address
	p, log := run(t, s)
	client.Await(status, nil)
	cable.LoseMessages()
	cross(p.feed, 2*window)
	p.shutDown()
	log.Await(t, "without a clean stop")

	cable.Cut()
	run(t, s)
	client.Await(dockEvents, has("reason", "stopped"))
	if last := expectInOrder(t, client.All(dockEvents)); last <= 2*window {
		t.Errorf("%d events arrived", last)
	}
}

// BenchmarkDrain sends a backlog from the store to Mosquitto, and to a subscriber.
func BenchmarkDrain(b *testing.B) {
	broker := testbroker.Start(b, testbroker.Options{})
	client := broker.Subscribe()
	var began time.Time
	p, _ := run(b, setup{config: configFor(broker), before: func(f *feed.Feed) {
		backlog(b, b.N)(f)
		b.ResetTimer()
		began = time.Now()
	}})
	client.Await(dockState, nil)
	changed := time.Now()
	p.feed.State(good(1))
	b.ReportMetric(client.Await(dockState, has("quality", "good")).Received.Sub(changed).Seconds()*1000, "state-ms")
	awaitBacklog(b, p.feed, 0)
	b.ReportMetric(float64(b.N)/time.Since(began).Seconds(), "acknowledged/s")
	last := client.Await(dockEvents, has("seq", float64(b.N)))
	b.StopTimer()
	b.ReportMetric(float64(b.N)/last.Received.Sub(began).Seconds(), "received/s")
}
