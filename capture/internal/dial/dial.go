// Package dial connects to cameras and words the failures of those connections.
package dial

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"syscall"
	"time"
)

// timeout allows for one lost SYN and for a first name server that does not answer.
const timeout = 8 * time.Second

// Camera opens a connection. Frequent probes let it notice within seconds that a silent camera has rebooted.
func Camera(ctx context.Context, network, address string) (net.Conn, error) {
	dialer := net.Dialer{
		Timeout:         timeout,
		KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: 2 * time.Second, Interval: 2 * time.Second, Count: 5},
	}
	return dialer.DialContext(ctx, network, address)
}

// ErrClosed stands in for io.EOF, which from a Source means the end of a file.
var ErrClosed = errors.New("the camera closed the connection")

// Explain rewords a network error for an installer. It leaves out the local port, so that repeats read the same.
func Explain(err error) error {
	if explained := explainTLS(err); explained != nil {
		return explained
	}
	var (
		lookup    *net.DNSError
		operation *net.OpError
	)
	switch {
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, syscall.ECONNRESET), errors.Is(err, syscall.EPIPE):
		return ErrClosed
	case errors.As(err, &lookup):
		return fmt.Errorf("cannot find the host %s; check the name, or use the camera's IP address", lookup.Name)
	case !errors.As(err, &operation):
		return err
	case operation.Op == "dial":
		return fmt.Errorf("cannot reach %v: %w; check the address and port, and that the camera is on", operation.Addr, operation.Err)
	}
	return operation.Err
}
