package access

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"
)

const handshakeTimeout = 10 * time.Second

// connections are the open ones, so that a change of rules can end those that came in under the old.
type connections struct{ open sync.Map }

type connection struct {
	net.Conn
	server string
	owner  *connections
}

func (c *connection) Close() error {
	c.owner.open.Delete(c)
	return c.Conn.Close()
}

// CloseWrite lets net/http finish an answer to a client that is still sending.
func (c *connection) CloseWrite() error {
	if socket, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return socket.CloseWrite()
	}
	return nil
}

func (all *connections) close(chosen func(server string) bool) {
	for key := range all.open.Range {
		if c := key.(*connection); chosen(c.server) {
			c.Close()
		}
	}
}

// Disconnect ends the connections of a port.
func (g *Guard) Disconnect(server string) {
	if g != nil {
		g.connections.close(func(its string) bool { return its == server })
	}
}

// secure takes a new connection, and does the handshake if TLS is on. After an error the connection is closed.
func (g *Guard) secure(ctx context.Context, server string, raw net.Conn) (net.Conn, error) {
	tracked := &connection{raw, server, &g.connections}
	g.connections.open.Store(tracked, nil) // before the policy is read, or an Update could fall between the two
	current := g.policy.Load().certificates
	if current == nil {
		return tracked, nil
	}
	config := current.config
	if server == grpcServer {
		config = current.grpcConfig
	}
	defer context.AfterFunc(ctx, func() { tracked.Close() })()
	encrypted := tls.Server(tracked, config)
	_ = tracked.SetDeadline(time.Now().Add(handshakeTimeout)) // on a closed connection, the handshake fails
	err := encrypted.Handshake()
	if err == nil {
		_ = tracked.SetDeadline(time.Time{})
		return encrypted, nil
	}
	defer tracked.Close()
	if errors.Is(err, net.ErrClosed) {
		return nil, err
	}
	reason := "handshake"
	if plain, ok := errors.AsType[tls.RecordHeaderError](err); ok && plain.Conn != nil {
		reason, err = "not_tls", errors.New("the client does not use TLS")
		askForTLS(tracked, plain.RecordHeader)
	} else if errors.Is(err, io.EOF) {
		reason = "hung_up"
	}
	g.record.handshake(server, raw.RemoteAddr().String(), reason, err)
	// To close on unread data would reset the connection, and the client might never see why it was refused.
	_ = tracked.CloseWrite()
	discard(tracked)
	return nil, err
}

// askForTLS answers a client that began in the clear with these bytes, in its own protocol. Errors mean that it has gone.
func askForTLS(client net.Conn, start [5]byte) {
	if string(start[:]) != "PRI *" {
		text := errorJSON("this port uses TLS; write https:// in place of http://")
		fmt.Fprintf(client, "HTTP/1.1 400 Bad Request\r\nContent-Type: application/json\r\nContent-Length: %d\r\nConnection: close\r\n\r\n%s", len(text), text)
		return
	}
	const settings, goAway, inadequateSecurity = 0x4, 0x7, 0xc // RFC 9113
	const text = "this port uses TLS; turn it on in the client"
	_, _ = client.Write([]byte{0, 0, 0, settings, 0, 0, 0, 0, 0})
	// gRPC retries a call for ever unless the server may have seen it. So let it be sent, and name the highest stream.
	discard(client)
	_, _ = client.Write(append([]byte{0, 0, byte(8 + len(text)), goAway, 0, 0, 0, 0, 0, 0x7f, 0xff, 0xff, 0xff, 0, 0, 0, inadequateSecurity}, text...))
}

// discard drops what a refused client sends in the next second.
func discard(client net.Conn) {
	_ = client.SetReadDeadline(time.Now().Add(time.Second))
	_, _ = io.Copy(io.Discard, client)
}

// Listener gives each HTTP connection the TLS that is configured when it arrives, or none. It owns inner.
func (g *Guard) Listener(server string, inner net.Listener) net.Listener {
	if g == nil {
		return inner
	}
	l := &listener{Listener: inner, arrivals: make(chan arrival)}
	l.open, l.shut = context.WithCancel(context.Background())
	l.running.Go(func() {
		for l.open.Err() == nil {
			raw, err := inner.Accept()
			if err != nil {
				l.deliver(arrival{err: err}) // the server decides whether to go on, and how soon
				continue
			}
			l.running.Go(func() {
				if secured, err := g.secure(l.open, server, raw); err == nil {
					l.deliver(arrival{connection: secured})
				}
			})
		}
	})
	return l
}

// listener does handshakes side by side, so that a silent client holds up no other.
type listener struct {
	net.Listener
	arrivals chan arrival
	open     context.Context
	shut     context.CancelFunc
	running  sync.WaitGroup
}

type arrival struct {
	connection net.Conn
	err        error
}

func (l *listener) deliver(a arrival) {
	select {
	case l.arrivals <- a:
	case <-l.open.Done():
		if a.connection != nil {
			a.connection.Close()
		}
	}
}

func (l *listener) Accept() (net.Conn, error) {
	select {
	case a := <-l.arrivals:
		return a.connection, a.err
	case <-l.open.Done():
		return nil, net.ErrClosed
	}
}

func (l *listener) Close() error {
	l.shut()
	defer l.running.Wait()
	return l.Listener.Close()
}
