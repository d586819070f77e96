package control

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"gantry/appliance/internal/feed"
)

const (
	// clients is how many are served at once. More wait their turn.
	clients = 4
	// acceptPause keeps a process that is out of file descriptors from spinning.
	acceptPause = 100 * time.Millisecond
)

// Server listens on the socket.
type Server struct {
	path     string
	feed     *feed.Feed
	listener *net.UnixListener
	stop     context.CancelFunc
	running  sync.WaitGroup
}

// Listen serves until Close. The feed's lock on stateDir proves that a socket found there was left by a crash.
func Listen(stateDir string, f *feed.Feed, log *slog.Logger) (*Server, error) {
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
	s := &Server{path: path, feed: f, listener: listener.(*net.UnixListener), stop: stop}
	s.listener.SetUnlinkOnClose(false) // its address may name a file descriptor that has since been reused
	for range clients {
		s.running.Go(func() { s.accept(ctx) })
	}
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
	for ctx.Err() == nil {
		client, err := s.listener.Accept()
		if err == nil {
			s.serve(ctx, client)
			continue
		}
		select {
		case <-ctx.Done():
		case <-time.After(acceptPause):
		}
	}
}

func (s *Server) serve(ctx context.Context, client net.Conn) {
	defer client.Close()
	if client.SetDeadline(time.Now().Add(patience)) != nil {
		return
	}
	// A stop ends the wait for a request, and lets a command that has begun be answered.
	defer context.AfterFunc(ctx, func() { _ = client.SetReadDeadline(time.Now()) })()
	answer := reply{Done: true}
	if err := s.obey(client); err != nil {
		answer = reply{Error: err.Error()}
	}
	_ = json.NewEncoder(client).Encode(answer) // a client that has left needs none
}

func (s *Server) obey(client io.Reader) error {
	var r request
	if err := json.NewDecoder(io.LimitReader(client, maxMessage)).Decode(&r); err != nil {
		s.feed.RefusedCommand()
		return fmt.Errorf("the request is not a JSON object of at most %d bytes", maxMessage)
	}
	if r.Version != version {
		s.feed.RefusedCommand()
		return errors.New("the running gantry is of another version than this one; restart it")
	}
	err := s.feed.Do(feed.Command{Name: r.Command, Camera: r.Camera, Line: r.Line, By: "local"})
	if errors.Is(err, feed.ErrBadCommand) {
		s.feed.RefusedCommand()
	}
	return err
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
