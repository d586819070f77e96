package testbroker

import (
	"crypto/rand"
	"encoding/json"
	"slices"
	"sync"
	"testing"
	"time"

	mqtt "github.com/eclipse/paho.mqtt.golang"
)

// Message is one message as a subscriber got it.
type Message struct {
	Topic   string
	Payload []byte
	// Fields is the payload's JSON object, or nil.
	Fields   map[string]any
	QoS      byte
	Retained bool // it was there before the subscription
	Received time.Time
}

// Subscriber records every message that a broker sends it.
type Subscriber struct {
	t       testing.TB
	options *mqtt.ClientOptions
	client  mqtt.Client

	mu       sync.Mutex
	messages map[string][]Message
	// next is, for each topic, where Await goes on.
	next map[string]int
}

// Subscribe listens to all topics. When it returns, the retained messages have arrived.
func (b *Broker) Subscribe() *Subscriber {
	b.t.Helper()
	return b.subscribe(mqtt.NewClientOptions())
}

// SubscribePersistently is Subscribe with a session, for which the broker queues messages until Resume.
func (b *Broker) SubscribePersistently() *Subscriber {
	b.t.Helper()
	return b.subscribe(mqtt.NewClientOptions().SetClientID(rand.Text()).SetCleanSession(false))
}

func (b *Broker) subscribe(options *mqtt.ClientOptions) *Subscriber {
	b.t.Helper()
	s := &Subscriber{t: b.t, messages: map[string][]Message{}, next: map[string]int{}}
	s.options = options.AddBroker("tcp://" + b.open).SetAutoReconnect(false).SetDefaultPublishHandler(s.record)
	s.Resume()
	b.t.Cleanup(func() { s.client.Disconnect(250) })
	s.finish(s.client.Subscribe("#", 1, nil))
	s.Sync()
	return s
}

// Resume connects again after a restart of the broker. It does not subscribe again.
func (s *Subscriber) Resume() {
	s.t.Helper()
	s.client = mqtt.NewClient(s.options)
	s.finish(s.client.Connect())
}

// Sync returns when all that the broker had taken before the call has arrived.
func (s *Subscriber) Sync() {
	s.t.Helper()
	marker := "marker/" + rand.Text()
	s.Publish(marker, ".", false)
	s.Await(marker, nil)
}

// Publish sends a message at QoS 1, and waits until the broker has it.
func (s *Subscriber) Publish(topic, payload string, retain bool) {
	s.t.Helper()
	s.finish(s.client.Publish(topic, 1, retain, payload))
}

func (s *Subscriber) finish(token mqtt.Token) {
	s.t.Helper()
	if !token.WaitTimeout(Patience) || token.Error() != nil {
		s.t.Fatalf("the test's own MQTT client got no answer: %v", token.Error())
	}
}

func (s *Subscriber) record(_ mqtt.Client, m mqtt.Message) {
	message := Message{Topic: m.Topic(), Payload: m.Payload(), QoS: m.Qos(), Retained: m.Retained(), Received: time.Now()}
	_ = json.Unmarshal(m.Payload(), &message.Fields) // markers and cleared topics hold no JSON
	s.mu.Lock()
	defer s.mu.Unlock()
	s.messages[m.Topic()] = append(s.messages[m.Topic()], message)
}

// All returns the topic's messages so far.
func (s *Subscriber) All(topic string) []Message {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.messages[topic])
}

// Await returns the first matching message on the topic after the one that it last returned. A nil match takes any.
func (s *Subscriber) Await(topic string, match func(Message) bool) Message {
	s.t.Helper()
	var last Message
	found := false
	defer func() {
		if !found {
			s.t.Logf("the last message on %s: %s", topic, last.Payload)
		}
	}()
	Eventually(s.t, "a message on "+topic, func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		for !found && s.next[topic] < len(s.messages[topic]) {
			last = s.messages[topic][s.next[topic]]
			s.next[topic]++
			found = match == nil || match(last)
		}
		return found
	})
	return last
}

// Skip makes Await pass over all that has arrived.
func (s *Subscriber) Skip() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for topic, messages := range s.messages {
		s.next[topic] = len(messages)
	}
}

// Has matches a message whose field has the value. Numbers are float64.
func Has(field string, value any) func(Message) bool {
	return func(m Message) bool { return m.Fields[field] == value }
}
