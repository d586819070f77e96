package file

import (
	"bufio"
	"errors"
	"io"
)

const (
	tsPacketSize = 188
	tsSync       = 0x47
)

// findTSPackets returns where the packets in head start and how far apart they are, or zeros.
// Camcorders add 4 bytes to each packet, and broadcast recordings 16.
func findTSPackets(head []byte) (start, stride int) {
	for _, stride := range []int{tsPacketSize, tsPacketSize + 4, tsPacketSize + 16} {
		for start := range stride {
			at := start
			for at < len(head) && head[at] == tsSync {
				at += stride
			}
			if at >= len(head) && at-start >= 3*stride {
				return start, stride
			}
		}
	}
	return 0, 0
}

// tsPackets reads as bare transport packets, and finds its step again after junk.
type tsPackets struct {
	source io.Reader
	stride int

	buffer  *bufio.Reader
	packet  [tsPacketSize]byte
	unread  []byte
	lost    bool  // out of step
	partial bool  // the source ended within a packet
	err     error // from the source, as opposed to a fault in a packet
}

func (p *tsPackets) Read(into []byte) (int, error) {
	if p.buffer == nil {
		p.buffer = bufio.NewReaderSize(p.source, 64<<10)
	}
	for len(p.unread) == 0 {
		ahead, err := p.buffer.Peek(p.stride + 1)
		if len(ahead) < tsPacketSize {
			p.partial = p.partial || len(ahead) > 0 && ahead[0] == tsSync
			if !errors.Is(err, io.EOF) {
				p.err = err
			}
			return 0, io.EOF
		}
		step := 1
		p.lost = ahead[0] != tsSync || p.lost && len(ahead) > p.stride && ahead[p.stride] != tsSync
		if !p.lost {
			p.unread, step = p.packet[:copy(p.packet[:], ahead)], min(p.stride, len(ahead))
		}
		_, _ = p.buffer.Discard(step) // already peeked
	}
	n := copy(into, p.unread)
	p.unread = p.unread[n:]
	return n, nil
}
