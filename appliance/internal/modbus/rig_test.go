package modbus

import (
	"encoding/hex"
	"errors"
	"io"
	"log/slog"
	"net"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"gantry/appliance/internal/testbroker"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// rig is a server on pipes, whose time synctest can run.
type rig struct {
	*Server
	t   *testing.T
	log testbroker.Log
	pipes
}

type pipes struct {
	net.Listener
	arrivals chan net.Conn
}

func (p pipes) Accept() (net.Conn, error) {
	conn, open := <-p.arrivals
	switch {
	case !open:
		return nil, net.ErrClosed
	case conn == nil:
		return nil, errors.New("too many open files")
	}
	return conn, nil
}

func (p pipes) Close() error {
	close(p.arrivals)
	return nil
}

func newRig(t *testing.T, snapshot func() Snapshot) *rig {
	r := &rig{t: t, pipes: pipes{arrivals: make(chan net.Conn)}}
	r.Server = serve(r.pipes, nil, snapshot, slog.New(slog.NewTextHandler(&r.log, nil)))
	t.Cleanup(r.Server.Close)
	return r
}

type client struct {
	net.Conn
	t *testing.T
}

func (r *rig) connect() client {
	ours, theirs := net.Pipe()
	r.arrivals <- theirs
	return client{ours, r.t}
}

func unhex(text string) []byte {
	data, err := hex.DecodeString(strings.ReplaceAll(text, " ", ""))
	if err != nil {
		panic(err)
	}
	return data
}

// send ignores errors, as the server may hang up in the middle of junk.
func (c client) send(text string) { _, _ = c.Write(unhex(text)) }

func (c client) expect(text string) {
	c.t.Helper()
	want := unhex(text)
	got := make([]byte, len(want))
	_ = c.SetReadDeadline(time.Now().Add(time.Minute))
	if _, err := io.ReadFull(c, got); err != nil || string(got) != string(want) {
		c.t.Fatalf("got % x (%v), want % x", got, err, want)
	}
}

// poll reads the count of people at busyDock.
func (c client) poll() {
	c.t.Helper()
	c.send("0007 0000 0006 01 03 006c 0001")
	c.expect("0007 0000 0005 01 03 02 0004")
}

// awaitHangUp returns how long that took.
func (c client) awaitHangUp() time.Duration {
	c.t.Helper()
	start := time.Now()
	_ = c.SetReadDeadline(start.Add(time.Hour))
	if n, err := c.Read(make([]byte, 1)); n != 0 || !errors.Is(err, io.EOF) {
		c.t.Fatalf("want a hang-up, got %d bytes and %v", n, err)
	}
	return time.Since(start)
}
