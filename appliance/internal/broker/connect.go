// Package broker is what Gantry's MQTT clients share: one honest connection, and the loop that keeps one.
package broker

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
	// timeout bounds each of dialling, logging in, a write, and the wait for one acknowledgement.
	timeout = 5 * time.Second
	mqtt311 = 4
)

// Broker is one MQTT server.
type Broker struct {
	Address            string // host:port
	TLS                bool
	Username, Password string
}

// Options describe a client, whichever broker it talks to.
type Options struct {
	// TLS serves the brokers that use it. Nil trusts the system's authorities.
	TLS      *tls.Config
	ClientID string
	// Will, unless nil, is called once for each CONNECT packet: after the dial has succeeded, and before it is sent.
	Will func() (Message, error)
	// Published, unless nil, is shown each message as it is handed over, from any goroutine. It must not block.
	Published func(Message)
}

// Connect makes one connection, with a clean session. The caller must Close it.
func Connect(ctx context.Context, broker Broker, options Options) (*Conn, error) {
	socket, err := dial(ctx, broker, options.TLS)
	if err != nil {
		return nil, explain(err, broker)
	}
	c := &Conn{broker: broker, socket: socket, published: options.Published}
	c.alive, c.end = context.WithCancelCause(context.Background())
	settings := mqtt.NewClientOptions().
		SetCustomOpenConnectionFn(func(*url.URL, mqtt.ClientOptions) (net.Conn, error) { return limitIncoming(socket), nil }).
		SetClientID(options.ClientID).SetUsername(broker.Username).SetPassword(broker.Password).
		SetProtocolVersion(mqtt311).SetCleanSession(true).SetAutoReconnect(false).
		SetKeepAlive(keepAlive).SetPingTimeout(timeout).SetConnectTimeout(timeout).SetWriteTimeout(timeout).
		SetConnectionLostHandler(func(_ mqtt.Client, err error) { c.end(err) })
	settings.Servers = []*url.URL{{Host: broker.Address}}
	if options.Will != nil {
		will, err := options.Will()
		if err != nil {
			c.Abort(err)
			return nil, err
		}
		settings.SetBinaryWill(will.Topic, will.Payload, will.QoS, will.Retain)
	}
	c.client = mqtt.NewClient(settings)

	defer context.AfterFunc(ctx, func() { c.Abort(ctx.Err()) })()
	token := c.client.Connect()
	<-token.Done()
	if err := token.Error(); err != nil {
		c.Abort(err)
		return nil, explain(err, broker)
	}
	return c, nil
}

// dial stands in for paho's own, which cannot be cancelled and would follow proxy settings meant for downloads.
func dial(ctx context.Context, broker Broker, config *tls.Config) (net.Conn, error) {
	dialer := &net.Dialer{Timeout: timeout}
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
