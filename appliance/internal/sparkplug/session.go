package sparkplug

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	"gantry/appliance/internal/broker"
	"gantry/appliance/internal/feed"
	"gantry/appliance/internal/sparkplug/payloadpb"
)

// stopGrace is how long a stalled broker may hold up Close.
const stopGrace = 2 * time.Second

var errNextServer = fmt.Errorf("a host asked for the next server: %w", broker.ErrNext)

// session is one connection. One goroutine numbers and sends every message, and owns the fields from watcher on.
type session struct {
	*Node
	conn                *broker.Conn
	host                *hostWatch
	rebirth, nextServer chan struct{}
	sawRetained         atomic.Bool
	// writable holds, by name, the cameras as their last births listed them.
	writable atomic.Pointer[map[string]*feed.Camera]
	courier  *courier

	watcher *feed.Watcher
	seq     uint8
	own     table
	devices []*device
	// began is the time of the first births, and born that of the latest.
	began, born time.Time
	// lastBatch is when events were last sent.
	lastBatch time.Time
	// lastEvent is the store's position of the last event sent, if anyEvent.
	lastEvent uint64
	anyEvent  bool
}

// serve returns nil after a clean stop.
func (n *Node) serve(ctx context.Context, conn *broker.Conn) error {
	go conn.LimitStop(ctx, stopGrace) // it ends with the connection
	s := &session{Node: n, conn: conn, host: newHostWatch(), rebirth: make(chan struct{}, 1), nextServer: make(chan struct{}, 1)}
	if err := s.subscribe(n.config.topic("NCMD", ""), s.onNodeCommand); err != nil {
		return err
	}
	if err := s.subscribe(n.config.topic("DCMD", "+"), s.onDeviceCommand); err != nil {
		return err
	}
	// Leaving before the birth needs no death.
	if err := s.awaitHost(ctx.Done()); err != nil || ctx.Err() != nil {
		return err
	}
	s.watcher = n.feed.Watch()
	defer s.watcher.Close()
	defer n.stats.online.Store(0)
	take(s.nextServer) // forget a request from before the birth
	s.began = time.Now()
	if err := s.births(); err != nil {
		return err
	}

	n.events.Rewind()
	s.courier = newCourier()
	fetching, stopFetching := context.WithCancel(conn.Alive())
	var fetcher sync.WaitGroup
	fetcher.Go(func() {
		if err := s.fetchEvents(fetching); err != nil && fetching.Err() == nil {
			conn.Abort(err)
		}
	})
	why := s.run(ctx)
	stopFetching()
	if why != nil && !errors.Is(why, broker.ErrNext) {
		conn.Abort(why)
		fetcher.Wait()
		return why
	}
	if why == nil {
		fetcher.Wait()
		if err := s.lastWords(ctx); err != nil {
			return err
		}
	}
	err := s.die()
	fetcher.Wait()
	if err != nil {
		return err
	}
	if s.anyEvent && !isClosed(s.host.gone) {
		s.events.Ack(s.lastEvent) // the death's acknowledgement covers all before it
	}
	return why
}

// subscribe goes on without a subscription that is refused: data with no commands is better than none.
func (s *session) subscribe(filter string, handle func(broker.Message)) error {
	err := s.conn.Subscribe(filter, 1, handle)
	if errors.Is(err, broker.ErrSubscriptionRefused) {
		s.log.Warn("cannot subscribe", "err", err)
		return nil
	}
	return err
}

// run publishes until the session must end, and says why: nil for a clean stop.
func (s *session) run(ctx context.Context) error {
	drift := time.NewTicker(s.pace.drift)
	defer drift.Stop()
	for {
		var err error
		// These two stop data at once, so they must not wait for their turn in the select.
		if isClosed(s.host.gone) {
			return errHostOffline
		}
		if take(s.rebirth) {
			if err := s.beReborn(ctx); err != nil {
				return err
			}
		}
		select {
		case <-ctx.Done():
			return nil
		case <-s.conn.Alive().Done():
			return s.lost()
		case <-s.host.gone:
			return errHostOffline
		case <-s.nextServer:
			s.log.Info("command", "name", "next_server", "by", "sparkplug", "who", s.sender())
			return errNextServer
		case <-s.rebirth:
			err = s.beReborn(ctx)
		case <-s.watcher.Changed():
			err = s.sendChanges()
		case batch := <-s.courier.batches:
			err = s.sendBatch(batch)
		case <-s.courier.settled: // a death may have waited for this
		case <-s.nextDeath():
			err = s.sendDueDeaths()
		case <-drift.C:
			err = s.sendDrift()
		}
		if err != nil {
			return err
		}
	}
}

// beReborn answers all the requests that come within the pause with one set of births, and sends no data until then.
func (s *session) beReborn(ctx context.Context) error {
	if s.rebirthsAsked++; isWorthLogging(s.rebirthsAsked) {
		s.log.Info("command", "name", "rebirth", "by", "sparkplug", "who", s.sender(), "so_far", s.rebirthsAsked)
	}
	select {
	case <-time.After(time.Until(s.born.Add(s.pace.rebirth))):
	case <-ctx.Done():
	case <-s.conn.Alive().Done():
		return s.lost()
	case <-s.host.gone:
		return errHostOffline
	}
	if err := s.births(); err != nil {
		return err
	}
	// A host that never stops asking must not starve events and deaths.
	select {
	case batch := <-s.courier.batches:
		if err := s.sendBatch(batch); err != nil {
			return err
		}
	default:
	}
	return s.sendDueDeaths()
}

// lastWords sends what the feed's Stop has left, and the death of every device.
func (s *session) lastWords(ended context.Context) error {
	if err := s.sendChanges(); err != nil {
		return err
	}
	if err := s.sendLastEvents(ended); err != nil {
		return err
	}
	for _, d := range s.devices {
		if err := s.bury(d); err != nil {
			return err
		}
	}
	return nil
}

func (s *session) die() error {
	death, err := s.death(milliseconds(time.Now()))
	if err != nil {
		return err
	}
	return s.conn.Send(death)
}

// send numbers a message and waits until the socket has taken it. Any failure ends the session, so no number is skipped.
func (s *session) send(kind, device string, metrics []*payloadpb.Metric) error {
	payload, err := proto.Marshal(&payloadpb.Payload{Timestamp: milliseconds(time.Now()), Metrics: metrics, Seq: new(uint64(s.seq))})
	if err != nil {
		return err
	}
	s.seq++
	s.stats.messages.Add(1)
	s.last.note(kind, device, metrics)
	return s.conn.Send(broker.Message{Topic: s.config.topic(kind, device), Payload: payload})
}

// sendData is for the node itself if device is empty.
func (s *session) sendData(device string, metrics []*payloadpb.Metric) error {
	switch {
	case len(metrics) == 0:
		return nil
	case device == "":
		return s.send("NDATA", "", metrics)
	default:
		return s.send("DDATA", device, metrics)
	}
}

func (s *session) lost() error { return context.Cause(s.conn.Alive()) }
