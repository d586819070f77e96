package publish

import (
	"context"
	"sync"
	"time"

	"gantry/appliance/internal/broker"
	"gantry/appliance/internal/feed"
)

const (
	// window is the most events that await the broker's acknowledgement. It carries 2,500 a second over a round trip of
	// 50 ms, and is all that a state can find ahead of it on the socket, however long the backlog.
	window = 128
	// ackEvery spares the store a call for each event of a backlog.
	ackEvery = 64
)

// flight is an event that the broker has yet to acknowledge.
type flight struct {
	broker.Pending
	position uint64
}

// sendEvents publishes the stored events in order, from the first that no broker has acknowledged.
// When ctx ends it goes on until none is left, or for drainTime.
func (p *Publisher) sendEvents(ctx context.Context, conn *broker.Conn) error {
	reader := p.events
	reader.Rewind()
	flights := make(chan flight, window-2) // and one at each end
	var helpers sync.WaitGroup
	defer helpers.Wait()
	defer close(flights)
	helpers.Go(func() { p.confirm(conn, reader, flights) })

	waiting, stopWaiting := context.WithCancel(conn.Alive())
	defer stopWaiting()
	defer context.AfterFunc(ctx, stopWaiting)()
	sending, stopSending := context.WithCancel(conn.Alive())
	defer stopSending()
	helpers.Go(func() {
		<-waiting.Done()
		select {
		case <-sending.Done():
		case <-time.After(drainTime):
			stopSending()
		}
	})

	for sending.Err() == nil {
		events, err := reader.Next(waiting, window)
		if err != nil && waiting.Err() != nil {
			return nil // nothing is left for a stop, or the connection has ended with a cause of its own
		}
		if err != nil {
			return err
		}
		for i := 0; i < len(events) && sending.Err() == nil; i++ {
			payload, err := events[i].MarshalJSON()
			if err != nil {
				return err
			}
			message := broker.Message{Topic: cameraTopic(p.config.Prefix, events[i].Camera, eventsLevel), Payload: payload, QoS: 1}
			flights <- flight{conn.Publish(message), events[i].Position}
		}
	}
	return nil
}

// confirm tells the feed which events the broker has. It stops at the first that the broker may lack,
// since an acknowledgement to the feed covers all before it.
func (p *Publisher) confirm(conn *broker.Conn, reader *feed.Reader, flights <-chan flight) {
	var position, unreported uint64
	report := func() {
		if unreported > 0 {
			reader.Ack(position)
			p.eventsSent.Add(unreported)
			unreported = 0
		}
	}
	var err error
	for f := range flights {
		if err != nil {
			continue
		}
		if err = conn.Wait(f.Pending); err != nil {
			conn.Abort(err)
			continue
		}
		position, unreported = f.position, unreported+1
		if unreported == ackEvery || len(flights) == 0 {
			report()
		}
	}
	report()
}
