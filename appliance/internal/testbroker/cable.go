package testbroker

import (
	"net"
	"sync"
	"sync/atomic"
	"testing"
)

// Cable carries connections to a broker, and can lose what they carry or cut them.
type Cable struct {
	Address string

	toBroker, toClient wire
	mu                 sync.Mutex
	sockets            []net.Conn
}

// wire is one direction of a Cable.
type wire struct {
	broken atomic.Bool
	lost   atomic.Int64
}

// Cable lays one to the broker's Address, until the test ends.
func (b *Broker) Cable(t testing.TB) *Cable {
	t.Helper()
	listener, err := net.Listen("tcp", FreeAddress(t))
	if err != nil {
		t.Fatal(err)
	}
	c := &Cable{Address: listener.Addr().String()}
	var accepting, carrying sync.WaitGroup
	accepting.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			server, err := net.Dial("tcp", b.Address)
			if err != nil {
				client.Close()
				continue
			}
			c.mu.Lock()
			c.sockets = append(c.sockets, client, server)
			c.mu.Unlock()
			carrying.Go(func() { c.toBroker.carry(client, server) })
			carrying.Go(func() { c.toClient.carry(server, client) })
		}
	})
	t.Cleanup(func() {
		listener.Close()
		accepting.Wait()
		c.Cut()
		carrying.Wait()
	})
	return c
}

func (w *wire) carry(from, to net.Conn) {
	defer from.Close()
	defer to.Close()
	buffer := make([]byte, 32<<10)
	// A stream that has lost bytes must never go on.
	for broken := false; ; {
		n, err := from.Read(buffer)
		if broken = broken || w.broken.Load(); broken {
			w.lost.Add(int64(n))
		} else if err == nil {
			_, err = to.Write(buffer[:n])
		}
		if err != nil {
			return
		}
	}
}

// LoseMessages drops what clients send, until Cut.
func (c *Cable) LoseMessages() { c.toBroker.broken.Store(true) }

// LoseAnswers drops what the broker sends, acknowledgements included, until Cut.
func (c *Cable) LoseAnswers() { c.toClient.broken.Store(true) }

// Lost is the number of bytes dropped so far.
func (c *Cable) Lost() int64 { return c.toBroker.lost.Load() + c.toClient.lost.Load() }

// Cut ends every connection. New ones work.
func (c *Cable) Cut() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, socket := range c.sockets {
		socket.Close()
	}
	c.sockets = nil
	c.toBroker.broken.Store(false)
	c.toClient.broken.Store(false)
}
