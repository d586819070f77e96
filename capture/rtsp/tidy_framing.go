package rtsp

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"time"
)

const (
	// packetStart is enough bytes of a packet to reach its payload past the usual extensions.
	packetStart = 256
	// descriptionQuiet is the silence that ends a description whose stated length is missing or too large.
	descriptionQuiet = 500 * time.Millisecond
)

// nextPacket passes on the interleaved packet that a '$' begins. If no RTP or RTCP header follows, the '$' is junk,
// and believing its length would swallow up to 64 KiB of video.
func (c *tidyConn) nextPacket(length int) error {
	head, err := c.source.Peek(frameHeader + min(length, 1))
	if err != nil {
		return err
	}
	if length == 0 || head[frameHeader]>>6 != 2 {
		_, err = c.source.Discard(1)
		return err
	}
	if !c.playing.Load() {
		_, err = c.source.Discard(frameHeader + length)
		return err
	}
	start := c.start[:frameHeader+min(length, packetStart)]
	if _, err := io.ReadFull(c.source, start); err != nil {
		return err
	}
	start[1] = c.router.route(start[1], start[frameHeader:])
	c.message, c.packet = start, frameHeader+int(binary.BigEndian.Uint16(start[2:]))-len(start)
	return nil
}

// readDescription takes the stated length as a hint. Nothing else is due before the next request, so whatever text
// has come with the description belongs to it.
func (c *tidyConn) readDescription(stated int) (body []byte, err error) {
	defer func() { _ = c.SetReadDeadline(time.Time{}) }() // fails only once the connection is closed
	for len(body) < maxBody && (len(body) < stated || stated == 0 || c.source.Buffered() > 0) {
		if c.source.Buffered() == 0 && (stated == 0 || bytes.Contains(body, []byte("m=video"))) {
			_ = c.SetReadDeadline(time.Now().Add(descriptionQuiet))
		}
		_, err := c.source.Peek(1)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			break
		} else if err != nil {
			return nil, err
		}
		arrived, _ := c.source.Peek(c.source.Buffered())
		if len(body) < stated {
			arrived = arrived[:min(len(arrived), stated-len(body))]
		} else if arrived[0] == '$' || messageStart.Match(arrived) {
			break
		}
		body = append(body, arrived...)
		_, _ = c.source.Discard(len(arrived)) // they are in the buffer
	}
	return body[:min(len(body), maxBody)], nil
}
