package sparkplug

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"gantry/appliance/internal/broker"
	"gantry/appliance/internal/sparkplug/payloadpb"
	"gantry/appliance/internal/testbroker"
)

// reading is a metric as a host sees it.
type reading struct {
	value      any
	quality    uint32
	at         time.Time
	historical bool
}

type message struct {
	kind, device string
	metrics      map[string]reading
}

func (m message) value(name string) any { return m.metrics[name].value }

// scada is a host that fails the test at any message against the rules, whatever the test is about.
type scada struct {
	t    *testing.T
	conn *broker.Conn

	mu       sync.Mutex
	messages []message
	next     int
	seq      uint64
	// born holds the datatypes of the node, under "", and of each living device.
	born map[string]map[string]uint32
	live map[string]reading
}

func newScada(t *testing.T, b *testbroker.Broker) *scada {
	t.Helper()
	conn, err := broker.Connect(t.Context(), broker.Broker{Address: b.Address}, broker.Options{ClientID: "scada"})
	check(t, err)
	t.Cleanup(conn.Close)
	s := &scada{t: t, conn: conn, born: map[string]map[string]uint32{}, live: map[string]reading{}}
	check(t, conn.Subscribe("spBv1.0/plant/#", 1, s.receive))
	return s
}

func (s *scada) receive(m broker.Message) {
	levels := append(strings.Split(m.Topic, "/"), "")
	got := message{kind: levels[2], device: levels[4], metrics: map[string]reading{}}
	if strings.HasSuffix(got.kind, "CMD") {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	var payload payloadpb.Payload
	demand := func(ok bool, rule string) {
		if !ok {
			s.t.Errorf("%s breaks the rule that %s: %v", m.Topic, rule, &payload)
		}
	}
	demand(proto.Unmarshal(m.Payload, &payload) == nil, "payloads decode")
	demand((got.kind[0] == 'N') == (got.device == ""), "only device messages name a device")
	switch got.kind {
	case "NDEATH":
		demand(m.QoS == 1 && payload.Seq == nil && len(payload.GetMetrics()) == 1, "a death has QoS 1, no seq and one metric")
		got.metrics["bdSeq"] = read(payload.GetMetrics()[0])
		if got.value("bdSeq") == s.live[":bdSeq"].value {
			clear(s.born)
		}
		s.messages = append(s.messages, got)
		return
	case "NBIRTH":
		clear(s.born)
		s.seq = 0
	default:
		demand(s.born[""] != nil, "NBIRTH comes first")
		demand((s.born[got.device] == nil) == (got.kind == "DBIRTH"), "only the dead are born, and only the living speak")
	}
	demand(m.QoS == 0 && payload.Timestamp != nil, "it has QoS 0 and a timestamp")
	demand(payload.Seq != nil && payload.GetSeq() == s.seq, fmt.Sprint("the next seq is ", s.seq))
	s.seq = (payload.GetSeq() + 1) % 256
	birth := strings.HasSuffix(got.kind, "BIRTH")
	if birth {
		s.born[got.device] = map[string]uint32{}
	}
	for _, metric := range payload.GetMetrics() {
		name, r := metric.GetName(), read(metric)
		_, twice := got.metrics[name]
		demand(!twice && metric.Timestamp != nil, name+" is there once, with a timestamp")
		demand((metric.Datatype != nil) == birth, "births alone have datatypes")
		if birth {
			s.born[got.device][name] = metric.GetDatatype()
		}
		datatype, listed := s.born[got.device][name]
		wanted := map[string]uint32{"bool": 11, "int64": 4, "float64": 10, "string": 12, "<nil>": datatype}[fmt.Sprintf("%T", r.value)]
		demand(listed && datatype == wanted, name+" has the type of its birth")
		demand(metric.GetIsNull() == (r.value == nil), "null has no value")
		demand(metric.GetIsNull() == (r.quality != 192), "null is not good")
		got.metrics[name] = r
		if key := got.device + ":" + name; !r.historical {
			old := s.live[key]
			isEvent := strings.HasPrefix(name, "event/")
			demand(birth || isEvent || old.value != r.value || old.quality != r.quality, name+" is sent only on change")
			demand(birth || isEvent || !r.at.Before(old.at), name+" does not go back in time")
			s.live[key] = r
		}
	}
	if got.kind == "DDEATH" {
		delete(s.born, got.device)
	}
	s.messages = append(s.messages, got)
}

func read(m *payloadpb.Metric) reading {
	r := reading{quality: 192, at: time.UnixMilli(int64(m.GetTimestamp())), historical: m.GetIsHistorical()}
	switch value := m.GetValue().(type) {
	case *payloadpb.Metric_BooleanValue:
		r.value = value.BooleanValue
	case *payloadpb.Metric_LongValue:
		r.value = int64(value.LongValue)
	case *payloadpb.Metric_DoubleValue:
		r.value = value.DoubleValue
	case *payloadpb.Metric_StringValue:
		r.value = value.StringValue
	}
	if i := slices.Index(m.GetProperties().GetKeys(), "Quality"); i >= 0 && m.GetProperties().GetValues()[i].GetType() == 3 {
		r.quality = m.GetProperties().GetValues()[i].GetIntValue()
	}
	return r
}

// await returns the next message of the kind that holds the pairs of name and value.
func (s *scada) await(kind, device string, pairs ...any) message {
	s.t.Helper()
	var found *message
	testbroker.Eventually(s.t, fmt.Sprint(kind, " ", device, " ", pairs), func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		for ; found == nil && s.next < len(s.messages); s.next++ {
			m := s.messages[s.next]
			matches := m.kind == kind && m.device == device
			for pair := range slices.Chunk(pairs, 2) {
				r, present := m.metrics[pair[0].(string)]
				matches = matches && present && r.value == pair[1]
			}
			if matches {
				found = &m
			}
		}
		return found != nil
	})
	return *found
}

// awaitLive waits until the metric's current value is the one given.
func (s *scada) awaitLive(device, name string, value any) {
	s.t.Helper()
	testbroker.Eventually(s.t, fmt.Sprint(device, " ", name, " to be ", value), func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		return s.born[device] != nil && s.live[device+":"+name].value == value
	})
}

func (s *scada) all(match func(message) bool) []message {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.messages), func(m message) bool { return !match(m) })
}

func (s *scada) count(kind string) int {
	return len(s.all(func(m message) bool { return m.kind == kind }))
}

// crossings returns the line_crossed events so far, of the node and of every device.
func (s *scada) crossings() []message {
	return s.all(func(m message) bool { return m.value("event/kind") == "line_crossed" })
}

func (s *scada) awaitCrossings(n int) []message {
	s.t.Helper()
	testbroker.Eventually(s.t, fmt.Sprint(n, " crossings"), func() bool { return len(s.crossings()) >= n })
	return s.crossings()
}

func (s *scada) publish(topic string, payload []byte, retain bool) {
	s.t.Helper()
	check(s.t, s.conn.Send(broker.Message{Topic: "spBv1.0/" + topic, Payload: payload, QoS: 1, Retain: retain}))
}

func (s *scada) state(online bool, timestamp int) {
	s.t.Helper()
	s.publish("STATE/scada1", fmt.Appendf(nil, `{"online":%v,"timestamp":%d}`, online, timestamp), true)
}

func command(metrics ...*payloadpb.Metric) []byte {
	payload, _ := proto.Marshal(&payloadpb.Payload{Timestamp: milliseconds(time.Now()), Metrics: metrics})
	return payload
}

func set(name string, on bool) *payloadpb.Metric {
	return &payloadpb.Metric{Name: &name, Value: &payloadpb.Metric_BooleanValue{BooleanValue: on}}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
