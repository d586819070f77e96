package sparkplug

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"gantry/appliance/internal/broker"
)

var (
	errHostOffline = fmt.Errorf("the primary host went offline: %w", broker.ErrNext)
	errHostAbsent  = fmt.Errorf("the primary host is not online here: %w", broker.ErrNext)
)

// hostWatch follows the primary host's STATE on one connection. Only the receiving path changes it.
type hostWatch struct {
	// online is closed when the host is first online, and gone when it goes offline after that.
	online, gone chan struct{}
	newest       float64
}

func newHostWatch() *hostWatch {
	return &hostWatch{online: make(chan struct{}), gone: make(chan struct{})}
}

func (h *hostWatch) receive(payload []byte) error {
	var state struct {
		Online    *bool    `json:"online"`
		Timestamp *float64 `json:"timestamp"`
	}
	if len(payload) > broker.MaxIncoming || json.Unmarshal(payload, &state) != nil ||
		state.Online == nil || state.Timestamp == nil || *state.Timestamp < 0 {
		return errors.New(`it is not of the form {"online": true, "timestamp": 1700000000000}`)
	}
	if *state.Timestamp < h.newest { // equal is current: a host's will has the time of its birth
		return errors.New("its timestamp is older than that of the one before")
	}
	h.newest = *state.Timestamp
	switch {
	case *state.Online && !isClosed(h.online):
		close(h.online)
	case !*state.Online && isClosed(h.online) && !isClosed(h.gone):
		close(h.gone)
	}
	return nil
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// awaitHost returns nil once the primary host is online, or stop is closed. With several brokers it gives up in time.
func (s *session) awaitHost(stop <-chan struct{}) error {
	if s.config.PrimaryHost == "" {
		return nil
	}
	topic := namespace + "/STATE/" + s.config.PrimaryHost
	err := s.subscribe(topic, func(m broker.Message) {
		if err := s.host.receive(m.Payload); err != nil && isWorthLogging(s.stats.ignoredStates.Add(1)) {
			s.log.Warn("ignored a STATE message", "err", err, "so_far", s.stats.ignoredStates.Load())
		}
	})
	if err != nil {
		return err
	}
	for patience := time.After(s.pace.host); ; {
		select {
		case <-s.host.online:
			if isClosed(s.host.gone) {
				return errHostOffline
			}
			return nil
		case <-stop:
			return nil
		case <-s.conn.Alive().Done():
			return s.lost()
		case <-patience:
			if len(s.config.Brokers) > 1 {
				return errHostAbsent
			}
			s.log.Warn("publishing nothing until the primary host is online; if it is, check mqtt.sparkplug.primary_host", "topic", topic)
		}
	}
}

// isWorthLogging keeps a flood out of the log: it passes the 1st, 2nd, 4th, 8th... of a kind.
func isWorthLogging(count int64) bool { return count&(count-1) == 0 }
