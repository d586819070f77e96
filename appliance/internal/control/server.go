package control

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"gantry/appliance/internal/canary"
	"gantry/appliance/internal/feed"
	"gantry/appliance/internal/overview"
)

const (
	// clients is how many are served at once. More wait their turn.
	clients = 64
	// acceptPause keeps a process that is out of file descriptors from spinning.
	acceptPause = 100 * time.Millisecond
)

// Service is the running appliance.
type Service interface {
	// Overview must not wait for a reload.
	Overview() overview.Report
	// Reload returns what changed, in words. Its ctx ends when the Server is closed, but not when the client leaves.
	Reload(ctx context.Context, by string) (changes []string, err error)
	// Canaries is nil until the models have loaded.
	Canaries() *canary.Manager
}

// Server listens on the socket.
type Server struct {
	path     string
	feed     *feed.Feed
	service  Service
	log      *slog.Logger
	listener *net.UnixListener
	stop     context.CancelFunc
	running  sync.WaitGroup
}

// Listen serves until Close. The feed's lock on stateDir proves that a socket found there was left by a crash.
func Listen(stateDir string, f *feed.Feed, service Service, log *slog.Logger) (*Server, error) {
	path := filepath.Join(stateDir, socketFile)
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("control socket: %w", err)
	}
	ctx, stop := context.WithCancel(context.Background())
	listener, err := atSocket(stateDir, func(address string) (net.Listener, error) {
		return (&net.ListenConfig{Control: ownerOnly}).Listen(ctx, "unix", address)
	})
	if err != nil {
		stop()
		return nil, fmt.Errorf("control socket %s: %w", path, err)
	}
	s := &Server{path: path, feed: f, service: service, log: log, listener: listener.(*net.UnixListener), stop: stop}
	s.listener.SetUnlinkOnClose(false) // its address may name a file descriptor that has since been reused
	s.running.Go(func() { s.accept(ctx) })
	log.Debug("taking commands", "socket", path)
	return s, nil
}

// ownerOnly sets the mode before the file exists, so that nobody else can connect before a chmod.
func ownerOnly(_, _ string, socket syscall.RawConn) error {
	var err error
	controlErr := socket.Control(func(fd uintptr) { err = syscall.Fchmod(int(fd), 0o600) })
	return errors.Join(controlErr, err)
}

func (s *Server) accept(ctx context.Context) {
	places := make(chan struct{}, clients)
	for ctx.Err() == nil {
		client, err := s.listener.AcceptUnix()
		if err != nil {
			select {
			case <-ctx.Done():
			case <-time.After(acceptPause):
			}
			continue
		}
		places <- struct{}{}
		s.running.Go(func() {
			s.serve(ctx, client)
			<-places
		})
	}
}

// Close waits for the commands under way, and removes the socket. A nil Server may be closed.
func (s *Server) Close() {
	if s == nil {
		return
	}
	s.stop()
	s.listener.Close()
	s.running.Wait()
	os.Remove(s.path)
}
