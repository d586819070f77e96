package broker

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	mqtt "github.com/eclipse/paho.mqtt.golang"
)

const (
	// disconnectMs is how long paho may take to write its DISCONNECT.
	disconnectMs        = 250
	subscriptionRefused = 0x80
)

// ErrSubscriptionRefused leaves the connection usable.
var ErrSubscriptionRefused = errors.New("the broker refuses the subscription; let this user read the topic")

var (
	errNoAcknowledgement = fmt.Errorf("the broker acknowledged nothing for %v", timeout)
	errStopTimeout       = errors.New("the broker did not take the last messages in time")
)

// Message is an MQTT message. Its payload must not change once it is published.
type Message struct {
	Topic   string
	Payload []byte
	QoS     byte
	// Retain, on a message received, means that it was on the broker before the subscription.
	Retain bool
}

// Conn is one paho client, used for one connection. Paho's own reconnecting would report success for
// messages that it dropped, and would store the others without limit. Any goroutine may use a Conn.
type Conn struct {
	broker Broker
	client mqtt.Client
	socket net.Conn
	alive  context.Context
	end    context.CancelCauseFunc
	// calls counts those that are inside paho.
	calls sync.WaitGroup
	// published may be nil.
	published func(Message)
}

// Pending is a message on its way, for Wait.
type Pending struct{ token mqtt.Token }

// Broker is the other end.
func (c *Conn) Broker() Broker { return c.broker }

// Alive ends when the connection does, and context.Cause says why.
func (c *Conn) Alive() context.Context { return c.alive }

// Publish hands a message over. Messages leave in the order of the calls, and it blocks while the socket is full.
func (c *Conn) Publish(m Message) Pending {
	if c.published != nil {
		c.published(m)
	}
	return c.handOver(func() mqtt.Token { return c.client.Publish(m.Topic, m.QoS, m.Retain, m.Payload) })
}

// handOver does not outlast the connection. A call that is inside paho as that ends stays there for the whole timeout,
// which would put off the next connection. Only the end of Keep waits for it.
func (c *Conn) handOver(call func() mqtt.Token) Pending {
	if c.alive.Err() != nil {
		return Pending{}
	}
	taken := make(chan mqtt.Token, 1)
	c.calls.Go(func() { taken <- call() })
	select {
	case token := <-taken:
		return Pending{token}
	case <-c.alive.Done():
		return Pending{}
	}
}

// Wait returns nil once the broker has acknowledged a message of QoS 1, or the socket has taken one of QoS 0.
// After an error, Abort the connection.
func (c *Conn) Wait(p Pending) error {
	if p.token == nil {
		return context.Cause(c.alive)
	}
	select {
	case <-p.token.Done():
	case <-c.alive.Done():
	case <-time.After(timeout):
	}
	// An acknowledgement that came just before the end still counts.
	select {
	case <-p.token.Done():
		return p.token.Error()
	default:
	}
	if err := context.Cause(c.alive); err != nil {
		return err
	}
	return errNoAcknowledgement
}

// Send publishes the messages in order, and waits for them all.
func (c *Conn) Send(messages ...Message) error {
	pending := make([]Pending, len(messages))
	for i, m := range messages {
		pending[i] = c.Publish(m)
	}
	for _, p := range pending {
		if err := c.Wait(p); err != nil {
			return err
		}
	}
	return nil
}

// Subscribe returns once the broker has agreed. The handler runs on the receiving path, for one message at a time, and
// must not block. A payload over MaxIncoming reaches it cut short, though still over that size.
func (c *Conn) Subscribe(filter string, qos byte, handle func(Message)) error {
	pending := c.handOver(func() mqtt.Token {
		return c.client.Subscribe(filter, qos, func(_ mqtt.Client, m mqtt.Message) {
			handle(Message{Topic: m.Topic(), Payload: m.Payload(), QoS: m.Qos(), Retain: m.Retained()})
		})
	})
	if err := c.Wait(pending); err != nil {
		return err
	}
	if pending.token.(*mqtt.SubscribeToken).Result()[filter] == subscriptionRefused {
		return fmt.Errorf("%s: %w", filter, ErrSubscriptionRefused)
	}
	return nil
}

// LimitStop aborts the connection if it outlives ctx by the grace, so that a stalled broker cannot hold up the end of
// the process. It returns when the connection has ended.
func (c *Conn) LimitStop(ctx context.Context, grace time.Duration) {
	select {
	case <-c.alive.Done():
		return
	case <-ctx.Done():
	}
	select {
	case <-c.alive.Done():
	case <-time.After(grace):
		c.Abort(errStopTimeout)
	}
}

// Abort cuts the connection with no goodbye, so that the broker sends the will. Close must still follow.
func (c *Conn) Abort(cause error) {
	c.end(cause)
	socket := c.socket
	if secured, ok := socket.(*tls.Conn); ok {
		socket = secured.NetConn() // closing TLS itself writes, and so waits for a stalled broker
	}
	socket.Close()
}

// Close says goodbye, unless the connection was aborted, and ends paho's goroutines. The broker then drops the will.
func (c *Conn) Close() {
	c.client.Disconnect(disconnectMs)
	c.Abort(net.ErrClosed)
}
