package live

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/coder/websocket"
)

// closeGrace is how long a viewer has to hear why it is ended.
const closeGrace = 500 * time.Millisecond

// ending is why a socket closes.
type ending struct {
	// reason is the label in metrics.
	reason string
	status websocket.StatusCode
	// text must fit a close frame: 123 bytes.
	text string
}

func (e *ending) Error() string { return e.text }

var (
	left     = &ending{"left", websocket.StatusNormalClosure, ""}
	stopping = &ending{"stopping", websocket.StatusGoingAway, "the box is stopping"}
	stalled  = &ending{"stalled", websocket.StatusTryAgainLater, "pictures were not acknowledged in time"}
	revoked  = &ending{"revoked", websocket.StatusPolicyViolation, "the login has ended; log in again"}
)

// socket is a viewer's connection.
type socket struct {
	*viewer
	conn   *websocket.Conn
	raw    net.Conn
	opened time.Time
}

// run returns when the connection has closed. The request's context ends if its token is revoked.
func (s *socket) run(request context.Context) {
	s.opened = time.Now()
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan *ending, 2)
	var running sync.WaitGroup
	running.Go(func() { ended <- s.read(ctx) })
	running.Go(func() { ended <- s.write(ctx) })
	var why *ending
	select {
	case why = <-ended:
	case <-request.Done():
		why = revoked
	case <-s.hub.open.Done():
		why = stopping
	}
	cancel()
	s.hub.metrics.ended.WithLabelValues(why.reason).Inc()
	cut := time.AfterFunc(closeGrace, func() { s.raw.Close() })
	defer cut.Stop()
	_ = s.conn.Close(why.status, why.text) // fails if the peer has gone
	s.raw.Close()
	running.Wait()
}

func (s *socket) write(ctx context.Context) *ending {
	// A page cannot see pings. By these beats it tells cameras that send nothing from a connection that has died.
	beats := time.NewTicker(s.hub.stallLimit / 3)
	defer beats.Stop()
	for {
		var err error
		select {
		case <-s.wake:
			if next := s.next(); next != nil && ctx.Err() == nil {
				if err = s.send(websocket.MessageBinary, next.preamble(time.Since(s.opened)), next.jpeg); err == nil {
					s.hub.metrics.sent.Inc()
					s.hub.metrics.bytes.Add(float64(len(next.jpeg)))
				}
				s.nudge()
			}
		case <-beats.C:
			if s.stalled() {
				return stalled
			}
			err = s.send(websocket.MessageText, []byte("{}"))
		case <-ctx.Done():
			return left
		}
		if err != nil {
			return s.broken()
		}
	}
}

func (s *socket) send(kind websocket.MessageType, parts ...[]byte) error {
	// The library closes the connection when this ends, so it is not the context that asks for an orderly close.
	ctx, cancel := context.WithTimeout(context.Background(), s.hub.stallLimit)
	defer cancel()
	message, err := s.conn.Writer(ctx, kind)
	if err != nil {
		return err
	}
	for _, part := range parts {
		if _, err := message.Write(part); err != nil {
			return errors.Join(err, message.Close())
		}
	}
	return message.Close()
}

// broken names the cause of a failed read or write. A write that timed out fails both.
func (s *socket) broken() *ending {
	if s.stalled() {
		return stalled
	}
	return left
}
