// Package camerahttp rewrites the heads of cameras' HTTP answers into the strict form that net/http reads.
// Browsers take nearly anything, and they are all that many makers test with.
package camerahttp

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"regexp"
	"sync/atomic"
)

const maxHead = 64 << 10 // bytes, with any junk before it

var (
	// ErrRTSP is for a port that answers in RTSP.
	ErrRTSP = errors.New("this port speaks RTSP; begin the URL with rtsp://")

	errNotHTTP = errors.New("this port does not speak HTTP; check the port, and whether the URL should begin with https://")
	errLong    = fmt.Errorf("the camera's answer has over %d KiB of headers", maxHead>>10)

	chunkSize = regexp.MustCompile(`^[[:xdigit:]]{1,16}[ \t]*(?:;.*)?\r?\n$`)
	pictureAt = []byte("\xff\xd8")
)

// Dial is the form of http.Transport's DialContext and DialTLSContext.
type Dial func(ctx context.Context, network, address string) (net.Conn, error)

// Tidy returns a Dial whose connections mend each answer to a GET or a POST.
func Tidy(dial Dial) Dial {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		raw, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return &conn{Conn: raw, source: bufio.NewReader(raw)}, nil
	}
}

type conn struct {
	net.Conn
	source  *bufio.Reader
	asked   atomic.Bool // what comes next is the head of an answer
	pending []byte      // rewritten, and not read yet
}

func (c *conn) Write(data []byte) (int, error) {
	if bytes.HasPrefix(data, []byte("GET ")) || bytes.HasPrefix(data, []byte("POST ")) {
		c.asked.Store(true)
	}
	return c.Conn.Write(data)
}

func (c *conn) Read(into []byte) (int, error) {
	if len(c.pending) == 0 {
		// net/http reads while the connection is idle, so what has arrived can be judged only once it is here.
		if _, err := c.source.Peek(1); err != nil {
			return 0, err
		}
		if !c.asked.Swap(false) {
			return c.source.Read(into)
		}
		if err := c.mendHead(); err != nil {
			return 0, err
		}
	}
	n := copy(into, c.pending)
	if c.pending = c.pending[n:]; len(c.pending) == 0 {
		c.pending = nil // it may have held a picture
	}
	return n, nil
}

func (c *conn) mendHead() error {
	var h head
	for size := 0; !h.complete; {
		if c.bodyBegins() {
			break
		}
		line, err := c.readLine(maxHead - size)
		if size += len(line); err != nil {
			if !h.begun() && (errors.Is(err, io.EOF) || errors.Is(err, errLong)) && len(bytes.TrimSpace(h.junk))+len(line) > 0 {
				return errNotHTTP
			}
			if !errors.Is(err, io.EOF) || h.status < 300 { // a refusal is of use even if it is cut short
				return err
			}
			h.complete = true
		}
		if err := h.add(line); err != nil {
			return err
		}
	}
	var first []byte
	if h.chunked && h.status == 200 {
		first = c.readChunkSize()
		h.chunked = chunkSize.Match(first)
	} else if h.status == 200 {
		first = c.checkStillLength(&h)
	}
	c.pending = append(h.bytes(), first...)
	return nil
}

// bodyBegins finds the body of an answer that lacks the blank line before it, or the whole head.
func (c *conn) bodyBegins() bool {
	switch next, _ := c.source.Peek(1); string(next) { // the next read meets any error again
	case "<":
		return true
	case "-", "\xff":
		next, _ = c.source.Peek(2)
		return string(next) == "--" || bytes.Equal(next, pictureAt)
	}
	return false
}

func (c *conn) readLine(limit int) (line []byte, err error) {
	for {
		part, err := c.source.ReadSlice('\n')
		if line = append(line, part...); len(line) > limit {
			return line, errLong
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			return line, err
		}
	}
}

// readChunkSize returns the body's first line, or as much as shows that it is no chunk's size.
func (c *conn) readChunkSize() (line []byte) {
	const longest = 256
	for len(line) < longest {
		next, err := c.source.ReadByte()
		if err != nil {
			break
		}
		if line = append(line, next); next == '\n' || next > '~' {
			break
		}
	}
	return line
}
