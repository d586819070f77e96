package kserve

import (
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"
)

const (
	// pieceBytes must pass within stallTimeout, so a client cannot hold its share of the limits by trickling.
	pieceBytes     = 256 << 10
	discardTimeout = 5 * time.Second
)

// body is a request's body under a deadline. Errors from setting one are dropped: they mean that the connection
// is closed, which the next read reports, or that it has no deadlines.
type body struct {
	io.ReadCloser
	control    *http.ResponseController
	withheld   bool // the client sends nothing until the first read asks for it
	ended      bool
	untilReset int // bytes left of the current piece
}

func newBody(w http.ResponseWriter, r *http.Request) *body {
	return &body{
		ReadCloser: r.Body, control: http.NewResponseController(w),
		withheld: strings.EqualFold(r.Header.Get("Expect"), "100-continue"), ended: r.ContentLength == 0,
	}
}

func (b *body) Read(data []byte) (int, error) {
	if b.ended {
		return 0, io.EOF
	}
	if b.untilReset <= 0 {
		b.untilReset = pieceBytes
		_ = b.control.SetReadDeadline(time.Now().Add(stallTimeout))
	}
	n, err := b.ReadCloser.Read(data)
	b.untilReset, b.withheld, b.ended = b.untilReset-n, false, err != nil
	if errors.Is(err, io.EOF) {
		_ = b.control.SetReadDeadline(time.Time{}) // or it would cancel a long inference
	}
	return n, err
}

// discard reads what is left, briefly. Most clients send everything before they read,
// and would otherwise see a reset connection in place of the error.
func (b *body) discard() {
	if b.withheld || b.ended {
		return
	}
	_ = b.control.SetReadDeadline(time.Now().Add(discardTimeout))
	_, _ = io.Copy(io.Discard, b.ReadCloser)
}

// bodyReader takes a request's parts straight from the connection into memory of their own, which is thus aligned.
type bodyReader struct {
	source io.Reader
	ticket *ticket
	length int64 // of the whole body, or -1 if it is chunked
	offset int64
}

// next reads size bytes, and returns them after lead spare ones.
func (b *bodyReader) next(what string, size int64, lead int) ([]byte, error) {
	if b.length >= 0 && size > b.length-b.offset {
		return nil, invalid("%s is declared as %d bytes, but only %d of the body are left", what, size, b.length-b.offset)
	}
	limiter := b.ticket.limiter
	if err := limiter.checkSize(what, size); err != nil {
		return nil, err
	}
	if err := limiter.checkSize("the body", b.offset+size); err != nil {
		return nil, err
	}
	if err := b.ticket.reserve(size); err != nil {
		return nil, err
	}
	data := make([]byte, int64(lead)+size)
	n, err := io.ReadFull(b.source, data[lead:])
	if b.offset += int64(n); err != nil {
		return nil, invalid("the body stopped after %d of the %d bytes of %s: %v", n, size, what, err)
	}
	return data, nil
}

// rest is next for all that is left.
func (b *bodyReader) rest(lead int) ([]byte, error) {
	if b.length >= 0 {
		return b.next("the body", b.length-b.offset, lead)
	}
	data := make([]byte, lead)
	for {
		if len(data) == cap(data) {
			more := max(len(data), 4096)
			if err := b.ticket.reserve(int64(more)); err != nil {
				return nil, err
			}
			data = append(make([]byte, 0, len(data)+more), data...)
		}
		n, err := b.source.Read(data[len(data):cap(data)])
		data, b.offset = data[:len(data)+n], b.offset+int64(n)
		if err := b.ticket.limiter.checkSize("the body", b.offset); err != nil {
			return nil, err
		}
		if errors.Is(err, io.EOF) {
			return data, nil
		} else if err != nil {
			return nil, invalid("the body stopped after %d bytes: %v", b.offset, err)
		}
	}
}

// end refuses a body that goes on.
func (b *bodyReader) end() error {
	switch n, err := io.ReadFull(b.source, make([]byte, 1)); {
	case n > 0:
		return invalid("the body goes on after the %d bytes that its JSON and binary_data_size parameters account for", b.offset)
	case !errors.Is(err, io.EOF):
		return invalid("the body stopped after %d bytes: %v", b.offset, err)
	}
	return nil
}

// writeBody sends the parts in turn, and gives up on a client that has gone or stopped reading.
func writeBody(w http.ResponseWriter, status int, parts ...[]byte) {
	length := 0
	for _, part := range parts {
		length += len(part)
	}
	w.Header().Set("Content-Length", strconv.Itoa(length))
	w.WriteHeader(status)
	control := http.NewResponseController(w)
	for _, part := range parts {
		for len(part) > 0 {
			_ = control.SetWriteDeadline(time.Now().Add(stallTimeout))
			n, err := w.Write(part[:min(len(part), pieceBytes)])
			if err != nil {
				return
			}
			part = part[n:]
		}
	}
}
