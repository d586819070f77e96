// Package modbus serves the feed's values to PLCs, read-only, over Modbus TCP.
package modbus

import (
	"bufio"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"gantry/appliance/internal/feed"
)

const (
	idleTimeout = 10 * time.Minute
	// frameTimeout covers a request from its first byte, and the sending of its reply.
	frameTimeout = 5 * time.Second
	// requestSpacing slows a client that polls with no pause, which would otherwise take a core from the cameras.
	requestSpacing = time.Millisecond
	acceptPause    = 100 * time.Millisecond
	warnInterval   = time.Minute
)

// Config says where to listen, as host:port, and to whom.
type Config struct {
	Listen string
	// Allow holds the clients that may connect. Empty allows all.
	Allow []netip.Prefix
}

// Server answers Modbus clients until it is closed.
type Server struct {
	listener net.Listener
	allowed  allowList
	snapshot func() Snapshot
	log      *slog.Logger
	clients  clients
	metrics  *metrics
	running  sync.WaitGroup

	warnMu sync.Mutex
	warned map[string]warning // by message
}

// warning is when a message was last logged, and how often it has come up since.
type warning struct {
	at       time.Time
	unlogged int
}

// Start binds the port and serves the feed.
func Start(config Config, f *feed.Feed, log *slog.Logger) (*Server, error) {
	listener, err := listen(config.Listen)
	if err != nil {
		return nil, err
	}
	log.Info("listening", "server", "modbus", "address", listener.Addr().String())
	if bound, ok := listener.Addr().(*net.TCPAddr); ok && !bound.IP.IsLoopback() && len(config.Allow) == 0 {
		log.Warn("this port is open to the network, and asks for no login", "server", "modbus")
	}
	return serve(listener, config.Allow, func() Snapshot { return Take(f) }, log), nil
}

func listen(address string) (net.Listener, error) {
	listener, err := net.Listen("tcp", address)
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		return nil, fmt.Errorf("modbus.listen: %s is already in use; stop what listens there, or set modbus.listen to another port", address)
	case errors.Is(err, syscall.EACCES):
		return nil, fmt.Errorf("modbus.listen: this user may not listen on %s; set a port above 1023, such as 5020, "+
			"or give the service AmbientCapabilities=CAP_NET_BIND_SERVICE", address)
	case err != nil:
		return nil, fmt.Errorf("modbus.listen: %w; set modbus.listen to an address of this machine", err)
	}
	return listener, nil
}

func serve(listener net.Listener, allow []netip.Prefix, snapshot func() Snapshot, log *slog.Logger) *Server {
	s := &Server{
		listener: listener, allowed: newAllowList(allow), snapshot: snapshot, log: log.With("server", "modbus"),
		clients: clients{open: map[net.Conn]activity{}}, warned: map[string]warning{},
	}
	s.metrics = newMetrics(s.clients.count)
	s.running.Go(s.accept)
	return s
}

// Collector counts clients, requests and dropped connections.
func (s *Server) Collector() prometheus.Collector { return s.metrics }

// Close ends every connection, and returns when nothing is left running.
func (s *Server) Close() {
	s.listener.Close()
	s.clients.close()
	s.running.Wait()
}

func (s *Server) accept() {
	for {
		conn, err := s.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil { // such as too many open files, which may pass
			s.warn("cannot accept a client", "err", err)
			time.Sleep(acceptPause)
			continue
		}
		// Before admit, so that a stranger never displaces a PLC.
		if client := conn.RemoteAddr(); !s.allowed.has(client) {
			s.metrics.drops.WithLabelValues(dropNotAllowed).Inc()
			s.warn("refused a client; if it may read, add it to modbus.allow", "client", client.String())
			conn.Close()
			continue
		}
		if displaced := s.clients.admit(conn); displaced != nil {
			s.metrics.drops.WithLabelValues(dropDisplaced).Inc()
			s.warn("too many clients, so the longest silent was dropped", "client", displaced.RemoteAddr().String(), "limit", maxClients)
		}
		s.running.Go(func() {
			defer s.clients.remove(conn)
			s.converse(conn)
		})
	}
}

// converse answers requests in order. A deadline fails to be set only on a closed connection, which the next call reports.
func (s *Server) converse(conn net.Conn) {
	reader := bufio.NewReaderSize(conn, maxFrameBytes)
	var buffer [maxFrameBytes]byte
	for {
		_ = conn.SetDeadline(time.Now().Add(idleTimeout))
		if _, err := reader.Peek(1); err != nil {
			s.countTimeout(err, dropIdle)
			return
		}
		began := time.Now()
		_ = conn.SetDeadline(began.Add(frameTimeout))
		frame, err := readFrame(reader, &buffer)
		if err != nil {
			if !errors.Is(err, net.ErrClosed) {
				s.metrics.drops.WithLabelValues(dropMalformed).Inc()
				s.warn("dropped a client", "client", conn.RemoteAddr().String(), "err", err)
			}
			return
		}
		s.clients.requested(conn)
		reply, refusal := answer(frame, s.snapshot)
		s.metrics.requests.WithLabelValues(outcomes[refusal]).Inc()
		if refusal != noException {
			s.warn("refused a request; only reads of the registers that `gantry tags` lists are served",
				"client", conn.RemoteAddr().String(), "exception", outcomes[refusal], "request", fmt.Sprintf("% .5x", frame[headerBytes:]))
		}
		if _, err := conn.Write(reply); err != nil {
			s.countTimeout(err, dropNotReading)
			return
		}
		time.Sleep(requestSpacing - time.Since(began))
	}
}

func (s *Server) countTimeout(err error, cause string) {
	if errors.Is(err, os.ErrDeadlineExceeded) {
		s.metrics.drops.WithLabelValues(cause).Inc()
	}
}

// warn logs each message at most once in warnInterval, with the number of cases since its last line.
func (s *Server) warn(message string, attributes ...any) {
	s.warnMu.Lock()
	last := s.warned[message]
	last.unlogged++
	times, due := last.unlogged, time.Since(last.at) >= warnInterval
	if due {
		last = warning{at: time.Now()}
	}
	s.warned[message] = last
	s.warnMu.Unlock()
	if due {
		s.log.Warn(message, append(attributes, "times", times)...)
	}
}
