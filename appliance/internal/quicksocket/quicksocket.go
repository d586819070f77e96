// Package quicksocket reads and writes TCP connections without telling Go's scheduler of each system call.
//
// The calls cannot block, as Go's sockets never do. But one on loopback takes over 20 µs, so the runtime hands its
// processor to another thread and keeps its monitor awake, which made two of every three thread switches of a small request.
package quicksocket

import (
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"unsafe"
)

// maxQuickBytes bounds a call, for the length of which the collector cannot stop this thread. Larger ones go the usual way.
const maxQuickBytes = 256 << 10

// Listener returns a listener whose connections are wrapped.
func Listener(inner net.Listener) net.Listener { return listener{inner} }

type listener struct{ net.Listener }

func (l listener) Accept() (net.Conn, error) {
	accepted, err := l.Listener.Accept()
	return Wrap(accepted), err
}

// Wrap returns a connection that behaves as the given one does. Anything but TCP comes back as it is.
func Wrap(inner net.Conn) net.Conn {
	if raceDetector {
		return inner
	}
	return wrap(inner)
}

func wrap(inner net.Conn) net.Conn {
	tcp, ok := inner.(*net.TCPConn)
	if !ok {
		return inner
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return inner
	}
	c := &conn{TCPConn: tcp}
	c.reads.prepare("read", syscall.SYS_READ, raw.Read)
	c.writes.prepare("write", syscall.SYS_WRITE, raw.Write)
	return c
}

type conn struct {
	*net.TCPConn
	reads, writes direction
}

func (c *conn) Read(data []byte) (int, error) {
	if len(data) == 0 || len(data) > maxQuickBytes {
		return c.TCPConn.Read(data)
	}
	n, err := c.reads.transfer(c, data)
	if n == 0 && err == nil {
		err = io.EOF
	}
	return n, err
}

func (c *conn) Write(data []byte) (int, error) {
	if len(data) == 0 || len(data) > maxQuickBytes {
		return c.TCPConn.Write(data)
	}
	return c.writes.transfer(c, data)
}

// direction keeps a transfer's state in fields, where a closure would allocate it each time.
type direction struct {
	name string
	call uintptr
	run  func() error // repeats attempt whenever the socket is ready, until the deadline

	mu    sync.Mutex
	left  []byte
	errno syscall.Errno
}

func (d *direction) prepare(name string, call uintptr, poll func(func(uintptr) bool) error) {
	attempt := d.attempt
	d.name, d.call, d.run = name, call, func() error { return poll(attempt) }
}

// transfer gives the errors that the net package would: servers tell a client that has gone by them.
func (d *direction) transfer(c net.Conn, data []byte) (int, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.left, d.errno = data, 0
	err := d.run()
	n := len(data) - len(d.left)
	d.left = nil
	if failure, ok := errors.AsType[*net.OpError](err); ok {
		failure.Op = d.name
	} else if d.errno != 0 {
		err = &net.OpError{Op: d.name, Net: "tcp", Source: c.LocalAddr(), Addr: c.RemoteAddr(), Err: os.NewSyscallError(d.name, d.errno)}
	}
	return n, err
}

// attempt reports false if it must wait for the socket. A read takes what is there, and a write goes on to the end.
func (d *direction) attempt(socket uintptr) bool {
	for {
		n, _, errno := syscall.RawSyscall(d.call, socket, uintptr(unsafe.Pointer(&d.left[0])), uintptr(len(d.left)))
		switch {
		case errno == syscall.EINTR:
		case errno == syscall.EAGAIN:
			return false
		case errno != 0:
			d.errno = errno
			return true
		default:
			if d.left = d.left[n:]; d.call == syscall.SYS_READ || len(d.left) == 0 {
				return true
			}
		}
	}
}
