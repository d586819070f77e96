package modbus

import (
	"net"
	"sync"
	"time"
)

const (
	maxClients = 64
	// pollingWithin is how recently a client must have made a request to count as polling.
	pollingWithin = 10 * time.Second
)

// activity is when a client last made a request or, before its first, when it connected.
type activity struct {
	at        time.Time
	requested bool
}

func (a activity) polling() bool { return a.requested && time.Since(a.at) < pollingWithin }

func (a activity) yieldsTo(other activity) bool {
	if polling := a.polling(); polling != other.polling() {
		return !polling
	}
	return a.at.Before(other.at)
}

// clients are the open connections.
type clients struct {
	mu     sync.Mutex
	open   map[net.Conn]activity
	closed bool
}

// admit always finds room, as a PLC that lost power leaves connections behind and must get back in. It closes the longest
// silent client, sparing those that poll, and returns it.
func (c *clients) admit(conn net.Conn) (displaced net.Conn) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		conn.Close()
		return nil
	}
	if len(c.open) >= maxClients {
		for other, seen := range c.open {
			if displaced == nil || seen.yieldsTo(c.open[displaced]) {
				displaced = other
			}
		}
		displaced.Close()
		delete(c.open, displaced)
	}
	c.open[conn] = activity{at: time.Now()}
	return displaced
}

func (c *clients) requested(conn net.Conn) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, open := c.open[conn]; open {
		c.open[conn] = activity{at: time.Now(), requested: true}
	}
}

func (c *clients) remove(conn net.Conn) {
	c.mu.Lock()
	defer c.mu.Unlock()
	conn.Close()
	delete(c.open, conn)
}

func (c *clients) count() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.open)
}

func (c *clients) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	for conn := range c.open {
		conn.Close()
	}
}
