package publish

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"sync/atomic"
	"time"

	"gantry/appliance/internal/broker"
	"gantry/appliance/internal/feed"
)

// boxSpacing is the least time between box messages for figures that move all the time, such as the backlog.
const boxSpacing = time.Second

// states keeps the retained topics true: each camera's state, the box and the status.
type states struct {
	prefix string
	feed   *feed.Feed
	store  *store
	period time.Duration
	// heartbeats counts each topic's messages.
	heartbeats      map[string]uint64
	sent, overtaken atomic.Uint64
}

// told is what one connection's broker knows of the box.
type told struct {
	status *statusBody
	alarm  string
	at     time.Time
	// due fires when a change that was held back may go. It is nil if there is none.
	due <-chan time.Time
}

// send tells a new broker everything, as it may have forgotten it, and then each change.
func (s *states) send(ctx context.Context, conn *broker.Conn) error {
	watcher := s.feed.Watch()
	defer watcher.Close()
	earlier := s.overtaken.Load()
	countOvertaken := func() { s.overtaken.Store(earlier + watcher.Overtaken()) }
	defer countOvertaken()
	ticker := time.NewTicker(s.period)
	defer ticker.Stop()
	var last told
	for beat, boxDue, stopping := false, true, false; ; {
		changes := s.take(watcher, beat, stopping)
		countOvertaken()
		if changes.Reconfigured {
			if err := s.follow(conn, changes.Cameras); err != nil {
				return err
			}
		}
		var bodies []topicBody
		for _, view := range changes.Views {
			topic := cameraTopic(s.prefix, view.Camera.Name, stateLevel)
			bodies = append(bodies, topicBody{topic, newStateBody(view, s.nextHeartbeat(topic))})
		}
		// The status comes last, so that a reader who sees the box come online never pairs that with a state from before a crash.
		if boxDue || changes.Box {
			bodies = append(bodies, s.boxBodies(&last, boxDue, stopping)...)
		}
		if err := retain(conn, bodies); err != nil {
			return err
		}
		s.sent.Add(uint64(len(changes.Views)))
		if stopping {
			return nil
		}
		beat, boxDue = false, false
		select {
		case <-conn.Alive().Done():
			return nil
		case <-ctx.Done():
			stopping, boxDue = true, true
		case <-ticker.C:
			beat, boxDue = true, true
		case <-last.due:
			boxDue = true
		case <-watcher.Changed():
		}
	}
}

// take adds to the changes, for a heartbeat, the present view of each camera that has none, and at a stop a last view
// of each that still runs.
func (s *states) take(watcher *feed.Watcher, beat, stopping bool) feed.Changes {
	if !beat && !stopping {
		return watcher.TakeChanges()
	}
	present := s.feed.Cameras() // first, so that no view is followed by an older one
	changes := watcher.TakeChanges()
	newest, changed := map[string]feed.View{}, map[string]bool{}
	for _, view := range present {
		newest[view.Camera.Name] = view
	}
	for _, view := range changes.Views {
		newest[view.Camera.Name], changed[view.Camera.Name] = view, true
	}
	for _, camera := range changes.Cameras {
		view, due := newest[camera.Name], !changed[camera.Name]
		if stopping {
			view, due = view.Stopped()
		}
		if due {
			changes.Views = append(changes.Views, view)
		}
	}
	return changes
}

// follow clears what the broker retains of cameras that have left the config, now or while it was away.
func (s *states) follow(conn *broker.Conn, cameras []*feed.Camera) error {
	names, inUse := make([]string, len(cameras)), []string{boxTopic(s.prefix)}
	for i, camera := range cameras {
		names[i], inUse = camera.Name, append(inUse, cameraTopic(s.prefix, camera.Name, stateLevel))
	}
	maps.DeleteFunc(s.heartbeats, func(topic string, _ uint64) bool { return !slices.Contains(inUse, topic) })
	s.store.follow(names)
	var clearings []broker.Message
	for _, topic := range s.store.toClear(conn.Broker()) {
		clearings = append(clearings, broker.Message{Topic: topic, QoS: 1, Retain: true})
	}
	if err := conn.Send(clearings...); err != nil {
		return err
	}
	s.store.cleared(conn.Broker())
	return nil
}

func (s *states) nextHeartbeat(topic string) uint64 {
	s.heartbeats[topic]++
	return s.heartbeats[topic]
}

// boxBodies holds back a change that is neither due, nor of the status or the alarm.
func (s *states) boxBodies(last *told, due, stopping bool) []topicBody {
	box, now := s.feed.Box(), time.Now()
	if stopping {
		box.Status = nil // the goodbye that follows discards the will
	}
	status := newStatusBody(box.Status)
	statusChanged := !reflect.DeepEqual(status, last.status)
	if wait := boxSpacing - now.Sub(last.at); wait > 0 && !due && !statusChanged && box.StoreAlarm == last.alarm {
		if last.due == nil {
			last.due = time.After(wait)
		}
		return nil
	}
	*last = told{status: status, alarm: box.StoreAlarm, at: now}
	topic := boxTopic(s.prefix)
	bodies := []topicBody{{topic, newBoxBody(box, s.feed.Epoch(), now, s.nextHeartbeat(topic))}}
	if statusChanged {
		bodies = append(bodies, topicBody{statusTopic(s.prefix), status})
	}
	return bodies
}

type topicBody struct {
	topic string
	body  any
}

// retain publishes the bodies in order, and waits until the broker has acknowledged them all.
func retain(conn *broker.Conn, bodies []topicBody) (err error) {
	messages := make([]broker.Message, len(bodies))
	for i, b := range bodies {
		if messages[i], err = retained(b.topic, b.body); err != nil {
			return err
		}
	}
	return conn.Send(messages...)
}
