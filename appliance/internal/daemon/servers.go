// Package daemon is what `gantry run` and `gantry serve` share: their ports, log queue, watchdog and talk with systemd.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"google.golang.org/grpc"

	"gantry/appliance/internal/quicksocket"
	"gantry/appliance/internal/servermetrics"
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

// Servers are the three ports.
type Servers struct {
	Metrics *prometheus.Registry
	// Routes are the HTTP port's under /v1/, but for /v1/detect, which is part of the models' API.
	Routes *http.ServeMux

	log *slog.Logger
	// api is nil while the models load.
	api       atomic.Pointer[http.Handler]
	listeners map[string]net.Listener // by "http", "grpc" and "metrics"
	http      []*http.Server
	grpc      *grpc.Server
	failed    chan error
	running   sync.WaitGroup
}

// Listen binds every port. Connections wait until Start and ServeModels.
func Listen(ports Ports, log *slog.Logger) (*Servers, error) {
	s := &Servers{
		log: log, Metrics: prometheus.NewRegistry(), Routes: http.NewServeMux(),
		listeners: map[string]net.Listener{}, failed: make(chan error, 3),
	}
	if err := errors.Join(s.bind("http", ports.HTTP), s.bind("grpc", ports.GRPC), s.bind("metrics", ports.Metrics)); err != nil {
		s.Stop(0)
		return nil, err
	}
	s.Metrics.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return s, nil
}

func (s *Servers) bind(key string, port Port) error {
	if port.Address == "" {
		return nil
	}
	listener, err := port.listen()
	if err != nil {
		return err
	}
	s.listeners[key] = listener
	s.log.Info("listening", "server", key, "address", listener.Addr().String())
	if bound, ok := listener.Addr().(*net.TCPAddr); ok && !bound.IP.IsLoopback() && !port.Guarded {
		s.log.Warn("this port is open to the network, and asks for no login", "server", key)
	}
	return nil
}

// Start answers on the HTTP and metrics ports.
func (s *Servers) Start() {
	metrics := http.NewServeMux()
	metrics.Handle("GET /metrics", servermetrics.Handler(s.Metrics, s.log))
	s.serveHTTP("metrics", metrics)
	s.serveHTTP("http", http.HandlerFunc(s.answer))
}

// ServeModels puts the models' API on the HTTP and gRPC ports. It may come before or after Start.
func (s *Servers) ServeModels(api http.Handler, server *grpc.Server) {
	s.grpc = server
	s.serve("grpc", server.Serve)
	s.api.Store(&api)
}

func (s *Servers) serveHTTP(key string, handler http.Handler) {
	server := &http.Server{
		Handler: handler, ReadHeaderTimeout: headerTimeout, ReadTimeout: requestTimeout, WriteTimeout: requestTimeout,
		IdleTimeout: idleTimeout, MaxHeaderBytes: maxHeaderBytes, ErrorLog: slog.NewLogLogger(s.log.Handler(), slog.LevelWarn),
	}
	s.http = append(s.http, server)
	s.serve(key, func(listener net.Listener) error { return server.Serve(quicksocket.Listener(listener)) })
}

func (s *Servers) serve(key string, serve func(net.Listener) error) {
	if listener := s.listeners[key]; listener != nil {
		s.running.Go(func() { s.failed <- fmt.Errorf("the %s server: %w", key, serve(listener)) })
	}
}

// answer tells probes that the box is alive but not ready, until the models have loaded.
func (s *Servers) answer(w http.ResponseWriter, r *http.Request) {
	if strings.HasPrefix(r.URL.Path, "/v1/") && r.URL.Path != "/v1/detect" {
		s.Routes.ServeHTTP(w, r)
	} else if api := s.api.Load(); api != nil {
		(*api).ServeHTTP(w, r)
	} else if r.URL.Path != "/v2/health/live" {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusServiceUnavailable)
		fmt.Fprint(w, `{"error":"the models are loading; try again shortly"}`)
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
	for _, listener := range s.listeners {
		listener.Close() // those never served
	}
	s.running.Wait()
}
