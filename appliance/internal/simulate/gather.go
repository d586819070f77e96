package simulate

import (
	"net"
	"sync"
)

// gatherBytes is the most that a connection holds back.
const gatherBytes = 64 << 10

// gatheringListener gives connections that send a picture in one write. The library makes a system call for each
// RTP packet, which with a hundred cameras is most of the simulator's work.
type gatheringListener struct{ net.Listener }

func (l gatheringListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &gatheringConn{Conn: conn}, nil
}

type gatheringConn struct {
	net.Conn
	mu   sync.Mutex // video and answers are written on two goroutines
	held []byte
}

// Write takes one whole message, as the library gives them.
func (c *gatheringConn) Write(message []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.held = append(c.held, message...)
	// After '$', a channel and a length comes the packet. Its second byte has the marker that ends a picture, or in
	// RTCP a type with the same bit set.
	if len(message) > 5 && message[0] == '$' && message[5]&0x80 == 0 && len(c.held) < gatherBytes {
		return len(message), nil
	}
	_, err := c.Conn.Write(c.held)
	if c.held = c.held[:0]; err != nil {
		return 0, err
	}
	return len(message), nil
}
