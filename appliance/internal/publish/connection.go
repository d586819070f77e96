package publish

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"syscall"
	"time"

	mqtt "github.com/eclipse/paho.mqtt.golang"
	"github.com/eclipse/paho.mqtt.golang/packets"
)

const (
	// keepAlive sets how soon a broker sends the will after a power cut: one and a half times this.
	keepAlive = 10 * time.Second
	// brokerTimeout bounds each of dialling, logging in, a write, and the wait for one acknowledgement.
	brokerTimeout = 5 * time.Second
	mqtt311       = 4
	// disconnectMs is how long paho may take to write its DISCONNECT.
	disconnectMs = 250
)

var errNoAcknowledgement = fmt.Errorf("the broker acknowledged nothing for %v", brokerTimeout)

// connection is one paho client, used for one connection. Paho's own reconnecting would report success for
// messages that it dropped, and would store the others without limit.
type connection struct {
	client mqtt.Client
	socket net.Conn
	// alive ends, with the cause, when the connection does.
	alive context.Context
	end   context.CancelCauseFunc
}

func connect(ctx context.Context, config Config, broker Broker) (*connection, error) {
	will, err := statusMessage(config.Prefix, nil).payload()
	if err != nil {
		return nil, err
	}
	socket, err := dial(ctx, broker, config.TLS)
	if err != nil {
		return nil, explain(err, broker)
	}
	c := &connection{socket: socket}
	c.alive, c.end = context.WithCancelCause(context.Background())
	options := mqtt.NewClientOptions().
		SetCustomOpenConnectionFn(func(*url.URL, mqtt.ClientOptions) (net.Conn, error) { return socket, nil }).
		SetClientID(config.ClientID).SetUsername(broker.Username).SetPassword(broker.Password).
		SetProtocolVersion(mqtt311).SetCleanSession(true).SetAutoReconnect(false).
		SetKeepAlive(keepAlive).SetPingTimeout(brokerTimeout).
		SetConnectTimeout(brokerTimeout).SetWriteTimeout(brokerTimeout).
		SetBinaryWill(statusTopic(config.Prefix), will, 1, true).
		SetConnectionLostHandler(func(_ mqtt.Client, err error) { c.end(err) })
	options.Servers = []*url.URL{{Host: broker.Address}}
	c.client = mqtt.NewClient(options)

	defer context.AfterFunc(ctx, func() { c.abort(ctx.Err()) })()
	token := c.client.Connect()
	<-token.Done()
	if err := token.Error(); err != nil {
		c.abort(err)
		return nil, explain(err, broker)
	}
	return c, nil
}

// dial stands in for paho's own, which cannot be cancelled and would follow proxy settings meant for downloads.
func dial(ctx context.Context, broker Broker, config *tls.Config) (net.Conn, error) {
	dialer := &net.Dialer{Timeout: brokerTimeout}
	if broker.TLS {
		return (&tls.Dialer{NetDialer: dialer, Config: config}).DialContext(ctx, "tcp", broker.Address)
	}
	return dialer.DialContext(ctx, "tcp", broker.Address)
}

// explain adds the way out to the failures that come of a wrong setting.
func explain(err error, broker Broker) error {
	var advice string
	var network *net.OpError
	hungUp := errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET)
	switch {
	case errors.Is(err, packets.ErrorRefusedNotAuthorised), errors.Is(err, packets.ErrorRefusedBadUsernameOrPassword):
		advice = "check mqtt.username and the password"
	case errors.Is(err, packets.ErrorRefusedIDRejected):
		advice = "set an mqtt.client_id that the broker accepts"
	case errors.As(err, new(x509.UnknownAuthorityError)):
		advice = "name the broker's certificate authority in mqtt.tls.ca"
	case errors.As(err, new(x509.HostnameError)):
		advice = "use a host name in mqtt.url that the broker's certificate holds"
	case errors.As(err, &network) && network.Op == "remote error":
		advice = "if the broker wants a client certificate, check mqtt.tls.cert and mqtt.tls.key"
	case broker.TLS && (hungUp || errors.As(err, new(tls.RecordHeaderError))):
		advice = "if this port has no TLS, start mqtt.url with tcp://"
	case hungUp:
		advice = "if this port wants TLS, start mqtt.url with mqtts://"
	default:
		return err
	}
	return fmt.Errorf("%w; %s", err, advice)
}

// retain publishes the messages in order, and waits until the broker has acknowledged them all.
func (c *connection) retain(messages []message) error {
	tokens := make([]mqtt.Token, 0, len(messages))
	for _, m := range messages {
		payload, err := m.payload()
		if err != nil {
			return err
		}
		if c.alive.Err() != nil {
			return context.Cause(c.alive)
		}
		tokens = append(tokens, c.client.Publish(m.topic, 1, true, payload))
	}
	for _, token := range tokens {
		if err := c.wait(token); err != nil {
			return err
		}
	}
	return nil
}

// send publishes at QoS 0, and waits until the socket has taken the message.
func (c *connection) send(topic string, payload []byte) error {
	return c.wait(c.client.Publish(topic, 0, false, payload))
}

func (c *connection) wait(token mqtt.Token) error {
	select {
	case <-token.Done():
		return token.Error()
	case <-c.alive.Done():
		return context.Cause(c.alive)
	case <-time.After(brokerTimeout):
		return errNoAcknowledgement
	}
}

// abort cuts the connection with no goodbye, so that the broker sends the will.
func (c *connection) abort(cause error) {
	c.end(cause)
	socket := c.socket
	if secured, ok := socket.(*tls.Conn); ok {
		socket = secured.NetConn() // closing TLS itself writes, and so waits for a stalled broker
	}
	socket.Close()
}

// close says goodbye, unless the connection was aborted, and ends paho's goroutines.
func (c *connection) close() {
	c.client.Disconnect(disconnectMs)
	c.abort(net.ErrClosed)
}
