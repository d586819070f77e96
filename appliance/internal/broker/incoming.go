package broker

import (
	"bufio"
	"encoding/binary"
	"errors"
	"math"
	"net"
)

const (
	// MaxIncoming is the largest payload, in bytes, that is sure to be received whole.
	MaxIncoming = 64 << 10
	// maxPacket leaves room for the longest topic, its length and a packet id, and for a byte that shows the excess.
	maxPacket = MaxIncoming + math.MaxUint16 + 2 + 2 + 1
	// longestPacket is what MQTT's four bytes of length can say.
	longestPacket = 1<<28 - 1
)

var errNotMQTT = errors.New("the answer is not MQTT")

// limitedConn cuts incoming packets down to maxPacket. Paho would hold a packet of up to 256 MB in memory, twice,
// for anyone who may publish to a topic that we read.
type limitedConn struct {
	net.Conn
	in *bufio.Reader
	// What is left of the current packet: its fixed header, the bytes to pass on, and those to drop.
	header       []byte
	body, excess int
}

func limitIncoming(socket net.Conn) net.Conn {
	return &limitedConn{Conn: socket, in: bufio.NewReader(socket)}
}

func (c *limitedConn) Read(p []byte) (int, error) {
	if len(c.header) == 0 && c.body == 0 {
		if err := c.nextPacket(); err != nil {
			return 0, err
		}
	}
	if len(c.header) > 0 {
		n := copy(p, c.header)
		c.header = c.header[n:]
		return n, nil
	}
	n, err := c.in.Read(p[:min(len(p), c.body)])
	c.body -= n
	return n, err
}

func (c *limitedConn) nextPacket() error {
	dropped, err := c.in.Discard(c.excess)
	if c.excess -= dropped; err != nil {
		return err
	}
	kind, err := c.in.ReadByte()
	if err != nil {
		return err
	}
	length, err := binary.ReadUvarint(c.in) // MQTT's remaining length is the same encoding
	if err != nil {
		return err
	}
	if length > longestPacket {
		return errNotMQTT
	}
	c.body = min(int(length), maxPacket)
	c.excess = int(length) - c.body
	c.header = binary.AppendUvarint([]byte{kind}, uint64(c.body))
	return nil
}
