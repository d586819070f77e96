package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"syscall"

	"golang.org/x/sys/unix"
)

// Ports are where a process listens.
type Ports struct{ HTTP, GRPC, Metrics Port }

// Port is one place to listen.
type Port struct {
	// Address is host:port, or empty for none.
	Address string
	// The settings are what a user changes to mend a failure: config keys, or flags.
	AddressSetting, PortSetting string
	// Shared lets other processes of this user listen there too.
	Shared bool
	// Guarded says that clients must show a certificate.
	Guarded bool
}

func (p Port) listen() (net.Listener, error) {
	var config net.ListenConfig
	if p.Shared {
		config.Control = sharePort
	}
	listener, err := config.Listen(context.Background(), "tcp", p.Address)
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		return nil, fmt.Errorf("%s: %s is already in use; stop what listens there, or set %[1]s to another port", p.PortSetting, p.Address)
	case errors.Is(err, syscall.EACCES):
		return nil, fmt.Errorf("%s: this user may not listen on %s; set %[1]s to a port above 1023", p.PortSetting, p.Address)
	case err != nil:
		return nil, fmt.Errorf("%s: %w; set %[1]s to an address of this machine", p.AddressSetting, err)
	}
	return listener, nil
}

func sharePort(_, _ string, socket syscall.RawConn) error {
	var refused error
	err := socket.Control(func(fd uintptr) { refused = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_REUSEPORT, 1) })
	return cmp.Or(err, refused)
}
