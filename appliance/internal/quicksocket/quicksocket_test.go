package quicksocket

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"syscall"
	"testing"
	"time"

	"golang.org/x/net/nettest"
)

// connect returns the two ends of a connection, whose buffers are small so that writes are partial.
func connect() (near, far net.Conn, stop func(), err error) {
	server, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, nil, nil, err
	}
	defer server.Close()
	if near, err = net.Dial("tcp", server.Addr().String()); err != nil {
		return nil, nil, nil, err
	}
	if far, err = server.Accept(); err != nil {
		return nil, nil, nil, errors.Join(err, near.Close())
	}
	stop = func() { _, _ = near.Close(), far.Close() }
	return wrap(near), wrap(far), stop, near.(*net.TCPConn).SetWriteBuffer(64 << 10)
}

func mustConnect(t *testing.T) (near, far *conn) {
	t.Helper()
	a, b, stop, err := connect()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(stop)
	return a.(*conn), b.(*conn)
}

func TestItKeepsTheContractOfAConnection(t *testing.T) { nettest.TestConn(t, connect) }

func TestEverySizeArrivesInOrder(t *testing.T) {
	near, far := mustConnect(t)
	sent := make([]byte, 8*maxQuickBytes)
	_, _ = rand.NewChaCha8([32]byte{}).Read(sent)
	go func() {
		defer near.Close()
		left := sent
		for _, size := range []int{0, 1, maxQuickBytes, maxQuickBytes, maxQuickBytes - 1, maxQuickBytes + 1, len(sent)} {
			n, _ := near.Write(left[:min(size, len(left))]) // a failure shows in what arrives
			left = left[n:]
		}
	}()
	if got, err := io.ReadAll(far); err != nil || !bytes.Equal(got, sent) {
		t.Errorf("%d of %d bytes arrived: %v", len(got), len(sent), err)
	}
}

func TestErrorsAreThoseOfTheNetPackage(t *testing.T) {
	near, far := mustConnect(t)
	expect := func(op string, call func([]byte) (int, error), want error) {
		t.Helper()
		n, err := call(make([]byte, 1))
		if failure, ok := errors.AsType[*net.OpError](err); n != 0 || !ok || failure.Op != op || !errors.Is(err, want) {
			t.Errorf("%s gave %d and %v, want %v", op, n, err, want)
		}
	}
	_ = near.SetReadDeadline(time.Unix(1, 0))
	expect("read", near.Read, os.ErrDeadlineExceeded)
	_ = near.SetReadDeadline(time.Time{})
	_ = far.SetLinger(0)
	_ = far.Close()
	expect("read", near.Read, syscall.ECONNRESET)
	expect("write", near.Write, syscall.EPIPE)
	expect("write", far.Write, net.ErrClosed)
}
