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
	// pieceBytes must pass within stallTimeout, and a whole body within transferTimeout,
	// so a client cannot hold its share of the limits by trickling.
	pieceBytes      = 256 << 10
	transferTimeout = 2 * time.Minute
	discardTimeout  = 5 * time.Second
	// smallBody is as much as is read without counting it against the limits, or to keep a connection after an error.
	smallBody = 64 << 10
)

// body is a request's body under a deadline. Errors from setting one are dropped: they mean that the connection
// is closed, which the next read reports, or that it has no deadlines.
type body struct {
	source     io.Reader
	control    *http.ResponseController
	length     int64 // -1 if it is chunked
	offset     int64
	withheld   bool // the client sends nothing until the first read asks for it
	ended      bool
	untilReset int // bytes left of the current piece
	last       time.Time
}

func newBody(w http.ResponseWriter, r *http.Request) body {
	b := body{source: r.Body, control: http.NewResponseController(w), length: r.ContentLength, ended: r.ContentLength == 0}
	if !b.ended {
		b.withheld = strings.EqualFold(r.Header.Get("Expect"), "100-continue")
		b.last = time.Now().Add(transferTimeout)
		b.nextPiece() // now, because the server itself reads a body that no route wants
	}
	return b
}

func (b *body) nextPiece() {
	b.untilReset = pieceBytes
	_ = b.control.SetReadDeadline(pieceDeadline(b.last))
}

func pieceDeadline(last time.Time) time.Time {
	if next := time.Now().Add(stallTimeout); next.Before(last) {
		return next
	}
	return last
}

func (b *body) Read(data []byte) (int, error) {
	if b.ended {
		return 0, io.EOF
	}
	if b.untilReset <= 0 {
		b.nextPiece()
	}
	n, err := b.source.Read(data)
	b.offset, b.untilReset, b.withheld, b.ended = b.offset+int64(n), b.untilReset-n, false, err != nil
	if errors.Is(err, io.EOF) {
		_ = b.control.SetReadDeadline(time.Time{}) // or it would cancel a long inference
	}
	return n, err
}

// short reports whether so little is left that reading it is cheaper than a new connection.
func (b *body) short() bool { return b.ended || b.length >= 0 && b.length-b.offset <= smallBody }

// discard reads what is left, briefly. Most clients send everything before they read,
// and would otherwise see a reset connection in place of the error.
func (b *body) discard() {
	if b.withheld || b.ended {
		return
	}
	_ = b.control.SetReadDeadline(time.Now().Add(discardTimeout))
	_, _ = io.Copy(io.Discard, b.source)
}

// write sends the parts in turn, and gives up on a client that has gone or stopped reading.
// The server buffers them, so a small response is one write to the socket.
func (x *httpExchange) write(status int, parts ...[]byte) {
	length := 0
	for _, part := range parts {
		length += len(part)
	}
	x.w.Header()["Content-Length"] = []string{strconv.Itoa(length)}
	x.w.WriteHeader(status)
	_ = x.writeParts(parts...)
}

func (x *httpExchange) writeParts(parts ...[]byte) error {
	last := time.Now().Add(transferTimeout)
	_ = x.body.control.SetWriteDeadline(pieceDeadline(last))
	untilReset := pieceBytes
	for _, part := range parts {
		for len(part) > 0 {
			if untilReset == 0 {
				untilReset = pieceBytes
				_ = x.body.control.SetWriteDeadline(pieceDeadline(last))
			}
			n, err := x.w.Write(part[:min(len(part), untilReset)])
			if err != nil {
				return err
			}
			part, untilReset = part[n:], untilReset-n
		}
	}
	return nil
}
