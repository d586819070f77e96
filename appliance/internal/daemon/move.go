package daemon

import (
	"errors"
	"fmt"
	"net"
	"strconv"
	"sync/atomic"
)

// socket is a port that is bound.
type socket struct {
	Port
	listener net.Listener
	// retired says that its server's end is no failure.
	retired atomic.Bool
}

func (s *socket) retire() {
	s.retired.Store(true)
	s.listener.Close()
}

// blocks reports whether the socket may be in the way of one of the ports, as 127.0.0.1:8000 is of 0.0.0.0:8000.
func (s *socket) blocks(ports map[string]Port) bool {
	for _, port := range ports {
		if _, number, _ := net.SplitHostPort(port.Address); number == strconv.Itoa(s.listener.Addr().(*net.TCPAddr).Port) {
			return true
		}
	}
	return false
}

// Move rebinds the ports whose address has changed, and ends their connections. On failure, all stay as they were.
func (s *Servers) Move(ports Ports) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopped {
		return errors.New("the servers have stopped")
	}
	changed := map[string]Port{}
	for key, port := range map[string]Port{httpPort: ports.HTTP, grpcPort: ports.GRPC, metricsPort: ports.Metrics} {
		if old := s.sockets[key]; old == nil && port.Address != "" || old != nil && old.Address != port.Address {
			changed[key] = port
		}
	}
	for key := range changed {
		if old := s.sockets[key]; old != nil && old.blocks(changed) {
			old.retire()
		}
	}
	bound, err := bindAll(changed)
	if err != nil {
		return errors.Join(err, s.reopen())
	}
	for _, key := range portNames {
		if _, moves := changed[key]; !moves {
			continue
		}
		if old := s.sockets[key]; old != nil {
			old.retire()
			s.guard.Disconnect(key)
			delete(s.sockets, key)
		}
		if next := bound[key]; next != nil {
			s.sockets[key] = next
			s.announce(key, next)
			s.serve(key)
		}
	}
	return nil
}

func bindAll(ports map[string]Port) (map[string]*socket, error) {
	bound := map[string]*socket{}
	var faults []error
	for _, key := range portNames {
		if port := ports[key]; port.Address != "" {
			if listener, err := port.listen(); err != nil {
				faults = append(faults, err)
			} else {
				bound[key] = &socket{Port: port, listener: listener}
			}
		}
	}
	if len(faults) > 0 {
		for _, unused := range bound {
			unused.retire()
		}
		return nil, errors.Join(faults...)
	}
	return bound, nil
}

// reopen takes back the addresses that a failed Move gave up. If one has been taken meanwhile, Wait says so.
func (s *Servers) reopen() (failure error) {
	for key, old := range s.sockets {
		if !old.retired.Load() {
			continue
		}
		same := old.Port
		same.Address = old.listener.Addr().String()
		listener, err := same.listen()
		if err != nil {
			failure = fmt.Errorf("the %s server lost its address: %w", key, err)
			s.fail(failure)
			continue
		}
		s.sockets[key] = &socket{Port: old.Port, listener: listener}
		s.serve(key)
	}
	return failure
}

func (s *Servers) announce(key string, bound *socket) {
	address := bound.listener.Addr().(*net.TCPAddr)
	s.log.Info("listening", "server", key, "address", address.String())
	if key == httpPort && s.hasPage {
		s.announcePage(*address)
	}
	if warning := s.guard.Exposure(); warning != "" && !address.IP.IsLoopback() && !bound.Guarded {
		s.log.Warn(warning, "server", key)
	}
}
