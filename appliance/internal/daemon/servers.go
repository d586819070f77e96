// Package daemon is what `gantry run` and `gantry serve` share: their ports, log queue, watchdog and talk with systemd.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"google.golang.org/grpc"

	"gantry/appliance/internal/access"
	"gantry/appliance/internal/quicksocket"
)

const (
	headerTimeout = 10 * time.Second
	// requestTimeout covers a body, and then the work and the reply, unless the handler sets its own deadlines.
	requestTimeout = 2 * time.Minute
	idleTimeout    = 2 * time.Minute
	maxHeaderBytes = 64 << 10
	// abandonTimeout is how long a stop waits for handlers after it has cut their connections.
	abandonTimeout = time.Second
)

// The ports' names, in logs and metrics.
const httpPort, grpcPort, metricsPort = "http", "grpc", "metrics"

var portNames = []string{httpPort, grpcPort, metricsPort}

// Servers are the three ports. Everything on them passes the guard.
type Servers struct {
	Metrics *prometheus.Registry

	log    *slog.Logger
	guard  *access.Guard
	routes *http.ServeMux
	// api is nil while the models load.
	api          atomic.Pointer[http.Handler]
	failed       chan error
	running      sync.WaitGroup
	stopWatching context.CancelFunc

	mu      sync.Mutex
	sockets map[string]*socket
	http    map[string]*http.Server
	grpc    *grpc.Server
	stopped bool
	hasPage bool
}

// Listen binds every port. Connections wait until Start and ServeModels. A nil guard lets in all but other sites' pages.
func Listen(ports Ports, guard *access.Guard, log *slog.Logger) (*Servers, error) {
	s := &Servers{
		Metrics: prometheus.NewRegistry(), log: log, guard: guard, routes: http.NewServeMux(),
		failed: make(chan error, 1), sockets: map[string]*socket{}, http: map[string]*http.Server{},
	}
	if err := s.Move(ports); err != nil {
		return nil, err
	}
	s.Metrics.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	if guard != nil {
		s.Metrics.MustRegister(guard)
	}
	ctx, cancel := context.WithCancel(context.Background())
	s.stopWatching = cancel
	s.running.Go(func() { guard.Watch(ctx) })
	return s, nil
}

// Start answers on the HTTP and metrics ports.
func (s *Servers) Start() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for key, handler := range map[string]http.Handler{httpPort: http.HandlerFunc(s.answer), metricsPort: s.metricsHandler()} {
		if s.guard == nil {
			handler = access.KeepSitesOut(handler)
		}
		s.http[key] = &http.Server{
			Handler: handler, ReadHeaderTimeout: headerTimeout, ReadTimeout: requestTimeout, WriteTimeout: requestTimeout,
			IdleTimeout: idleTimeout, MaxHeaderBytes: maxHeaderBytes, ErrorLog: slog.NewLogLogger(s.log.Handler(), slog.LevelWarn),
			DisableGeneralOptionsHandler: s.guard != nil,
		}
		s.serve(key)
	}
}

// ServeModels puts the models' API on the HTTP and gRPC ports. It may come before or after Start.
// The API knows what each of its calls needs, so it must have this guard itself: if not, it is not served and Wait fails.
func (s *Servers) ServeModels(api http.Handler, server *grpc.Server) {
	if its, ok := api.(interface{ GuardedBy() *access.Guard }); s.guard != nil && (!ok || its.GuardedBy() != s.guard) {
		s.fail(errors.New("the models' API was built without the ports' guard"))
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.grpc = server
	s.serve(grpcPort)
	s.api.Store(&api)
}

// serve starts a port once it has both its socket and its server. The caller holds mu.
func (s *Servers) serve(key string) {
	bound := s.sockets[key]
	var serve func(net.Listener) error
	switch {
	case bound == nil:
		return
	case key == grpcPort && s.grpc != nil:
		serve = s.grpc.Serve
	case s.http[key] != nil:
		serve, bound.listener = s.http[key].Serve, s.guard.Listener(key, quicksocket.Listener(bound.listener))
	default:
		return
	}
	s.running.Go(func() {
		if err := serve(bound.listener); !bound.retired.Load() {
			s.fail(fmt.Errorf("the %s server: %w", key, err))
		}
	})
}

func (s *Servers) fail(err error) {
	select {
	case s.failed <- err:
	default: // the first is enough
	}
}

// Wait returns when ctx ends, or with the reason if a server does so first.
func (s *Servers) Wait(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return nil
	case err := <-s.failed:
		return err
	}
}

// Stop closes the ports, and gives the requests in flight this long to finish.
func (s *Servers) Stop(patience time.Duration) {
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		s.stop(patience)
	}()
	select {
	case <-stopped:
	case <-time.After(patience + abandonTimeout): // gRPC waits for ever for a handler that is inside a hung engine
	}
}

func (s *Servers) stop(patience time.Duration) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	s.mu.Lock()
	s.stopped = true // so nothing changes the sockets any more
	s.mu.Unlock()
	s.stopWatching()
	var stopping sync.WaitGroup
	for _, server := range s.http {
		stopping.Go(func() {
			if server.Shutdown(ctx) != nil {
				server.Close()
			}
		})
	}
	if s.grpc != nil {
		defer context.AfterFunc(ctx, s.grpc.Stop)()
		stopping.Go(s.grpc.GracefulStop)
	}
	stopping.Wait()
	for _, bound := range s.sockets {
		bound.retire() // those never served
	}
	s.running.Wait()
}
