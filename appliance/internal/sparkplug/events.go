package sparkplug

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"gantry/appliance/internal/broker"
	"gantry/appliance/internal/feed"
	"gantry/appliance/internal/sparkplug/payloadpb"
	"gantry/pipeline"
)

const (
	// batchSize is far below the 1,000 messages that Mosquitto queues for a subscriber before it drops any.
	batchSize = 50
	// batchPause follows each batch. It paces a replay, and lets a STATE that came with the confirmation take effect.
	batchPause = 100 * time.Millisecond
	// lateAfter is the age at which an event is history, though the connection never broke.
	lateAfter = 10 * time.Second
)

// courier joins the goroutine that waits for the store and the broker to the one that sends.
type courier struct {
	// batches has room for the one batch that is under way, so that a stop finds it there.
	batches chan []feed.Event
	// sent answers each batch, and settled says that it has left the backlog.
	sent, settled chan struct{}
}

func newCourier() *courier {
	return &courier{batches: make(chan []feed.Event, 1), sent: make(chan struct{}, 1), settled: make(chan struct{}, 1)}
}

// fetchEvents hands stored events over a batch at a time, and acknowledges each once the broker is known to have it.
func (s *session) fetchEvents(ctx context.Context) error {
	for {
		batch, err := s.events.Next(ctx, batchSize)
		if err != nil {
			return err
		}
		s.courier.batches <- batch
		select {
		case <-s.courier.sent:
		case <-ctx.Done():
			return nil
		}
		if err := s.confirm(); err != nil {
			return err
		}
		if !sleep(ctx, batchPause) || isClosed(s.host.gone) {
			return nil
		}
		s.events.Ack(batch[len(batch)-1].Position)
		raise(s.courier.settled)
	}
}

// confirm returns nil once the broker has read every message written so far. QoS 0 has no acknowledgement, but TCP keeps
// order, so the answer to a later packet serves as one. Repeating a subscription publishes nothing, needs no further
// right on the broker, and by MQTT 3.1.1 (3.8.4) interrupts no delivery.
func (s *session) confirm() error {
	err := s.conn.Subscribe(s.config.topic("NCMD", ""), 1, s.onNodeCommand)
	if errors.Is(err, broker.ErrSubscriptionRefused) {
		return nil // an answer all the same
	}
	return err
}

func (s *session) sendBatch(batch []feed.Event) error {
	// A camera that has returned must be born before its events.
	if err := s.sendChanges(); err != nil {
		return err
	}
	for _, event := range batch {
		if isClosed(s.host.gone) {
			return errHostOffline
		}
		if err := s.sendEvent(event); err != nil {
			return err
		}
	}
	raise(s.courier.sent)
	s.lastBatch = time.Now()
	return s.sendDeaths(batch[len(batch)-1].Time.Add(-s.pace.linger))
}

// sendLastEvents runs at a stop, once fetchEvents has ended. A longer backlog stays for the next start.
func (s *session) sendLastEvents(ended context.Context) error {
	var batch []feed.Event
	select {
	case batch = <-s.courier.batches:
	default:
	}
	stored, _ := s.events.Next(ended, batchSize) // it fails if there are none
	for _, event := range append(batch, stored...) {
		if err := s.sendEvent(event); err != nil {
			return err
		}
	}
	return nil
}

// sendEvent uses the node's metrics if the camera's device is dead or gone, as only a living device may have data.
func (s *session) sendEvent(event feed.Event) error {
	payload, err := json.Marshal(event)
	if err != nil {
		return err
	}
	metrics := eventMetrics(event, payload)
	d := s.device(event.Camera)
	owner, born := "", &s.own
	if d != nil && !d.dead {
		owner, born = d.name(), &d.table
	}
	historical := isHistory(time.Since(event.Time.Round(0)), time.Since(s.began))
	if historical && d != nil {
		implied, onNode := d.names.metrics(impliedTags(event, d.view.Camera), event.Quality)
		if owner == "" {
			implied = onNode
		}
		// The event may name a line or rule that has since left the config.
		implied = slices.DeleteFunc(implied, func(m metric) bool { _, listed := born.sent[m.name]; return !listed })
		metrics = append(implied, metrics...)
	}
	encoded := make([]*payloadpb.Metric, len(metrics))
	for i, m := range metrics {
		if historical {
			encoded[i] = m.encode(event.Time)
			encoded[i].IsHistorical = new(true)
		} else {
			encoded[i] = m.encode(born.eventTime(event.Time))
		}
	}
	if err := s.sendData(owner, encoded); err != nil {
		return err
	}
	s.lastEvent, s.anyEvent = event.Position, true
	s.stats.events.Add(1)
	if historical {
		s.stats.historical.Add(1)
	}
	return nil
}

// isHistory compares ages, not times, as the session's is not moved by a step of the clock. An event from the future
// was stored before the clock was set back.
func isHistory(eventAge, sessionAge time.Duration) bool {
	return eventAge > min(sessionAge+time.Millisecond, lateAfter) || eventAge < -time.Second
}

// impliedTags adds, to an event of going blind, a null for all that is then unknown. Else a historian would draw a
// replayed "rule cleared" on through the blind time.
func impliedTags(event feed.Event, camera *feed.Camera) []feed.Tag {
	tags := event.Tags()
	if event.Kind != feed.QualityChanged || event.Quality == pipeline.Good {
		return tags
	}
	return append(tags, slices.DeleteFunc(camera.Blank().Tags(), func(tag feed.Tag) bool { return tag.Value != nil })...)
}
