package service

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
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"google.golang.org/grpc"

	"gantry/appliance/internal/config"
	"gantry/appliance/internal/kserve"
	"gantry/pipeline/infer/repository"
)

const (
	headerTimeout = 10 * time.Second
	// requestTimeout covers a body, and then the work and the reply, unless the handler sets its own deadlines.
	requestTimeout = 2 * time.Minute
	idleTimeout    = 2 * time.Minute
	maxHeaderBytes = 64 << 10
	// drainTimeout is how long a stop waits for the requests in flight.
	drainTimeout = 3 * time.Second
)

// servers are the box's three ports.
type servers struct {
	log     *slog.Logger
	metrics *prometheus.Registry
	// routes are the HTTP port's, but for the models' API.
	routes *http.ServeMux
	// api is nil while the models load.
	api atomic.Pointer[http.Handler]

	listeners map[string]net.Listener // by config key
	http      []*http.Server
	grpc      *grpc.Server
	failed    chan error
	running   sync.WaitGroup
}

// listen binds every port, and answers on the HTTP ones at once.
func listen(addresses config.Server, log *slog.Logger) (*servers, error) {
	s := &servers{
		log: log, metrics: prometheus.NewRegistry(), routes: http.NewServeMux(),
		listeners: map[string]net.Listener{}, failed: make(chan error, 3),
	}
	err := errors.Join(s.bind("http", addresses.HTTP), s.bind("grpc", addresses.GRPC), s.bind("metrics", addresses.Metrics))
	if err != nil {
		s.stop()
		return nil, err
	}
	s.metrics.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	metrics := http.NewServeMux()
	metrics.Handle("GET /metrics", promhttp.HandlerFor(s.metrics, promhttp.HandlerOpts{}))
	s.serveHTTP("metrics", metrics)
	s.serveHTTP("http", http.HandlerFunc(s.answer))
	return s, nil
}

func (s *servers) bind(key, address string) error {
	if address == "" {
		return nil
	}
	listener, err := net.Listen("tcp", address)
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		return fmt.Errorf("server.%s: %s is already in use; stop what listens there, or set server.%[1]s to another port or to off", key, address)
	case errors.Is(err, syscall.EACCES):
		return fmt.Errorf("server.%s: this user may not listen on %s; set server.%[1]s to a port above 1023", key, address)
	case err != nil:
		return fmt.Errorf("server.%s: %w; set server.%[1]s to an address of this machine", key, err)
	}
	s.listeners[key] = listener
	s.log.Info("listening", "server", key, "address", listener.Addr().String())
	if bound, ok := listener.Addr().(*net.TCPAddr); ok && !bound.IP.IsLoopback() {
		s.log.Warn("this port is open to the network, and asks for no login", "server", key)
	}
	return nil
}

func (s *servers) serveHTTP(key string, handler http.Handler) {
	server := &http.Server{
		Handler: handler, ReadHeaderTimeout: headerTimeout, ReadTimeout: requestTimeout, WriteTimeout: requestTimeout,
		IdleTimeout: idleTimeout, MaxHeaderBytes: maxHeaderBytes, ErrorLog: slog.NewLogLogger(s.log.Handler(), slog.LevelWarn),
	}
	s.http = append(s.http, server)
	s.serve(key, server.Serve)
}

func (s *servers) serve(key string, serve func(net.Listener) error) {
	if listener := s.listeners[key]; listener != nil {
		s.running.Go(func() { s.failed <- fmt.Errorf("server.%s: %w", key, serve(listener)) })
	}
}

// answer tells probes that the box is alive but not ready, until the models have loaded.
func (s *servers) answer(w http.ResponseWriter, r *http.Request) {
	if strings.HasPrefix(r.URL.Path, "/v1/") {
		s.routes.ServeHTTP(w, r)
	} else if api := s.api.Load(); api != nil {
		(*api).ServeHTTP(w, r)
	} else if r.URL.Path != "/v2/health/live" {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusServiceUnavailable)
		fmt.Fprint(w, `{"error":"the models are loading; try again shortly"}`)
	}
}

func (s *servers) serveModels(repo *repository.Repository) {
	options := kserve.Options{Log: s.log, Metrics: s.metrics}
	api := kserve.NewHTTP(repo, options)
	s.metrics.MustRegister(kserve.NewCollector(repo))
	s.grpc = kserve.NewGRPC(repo, options)
	s.serve("grpc", s.grpc.Serve)
	s.api.Store(&api)
}

// wait returns when ctx ends, or with the reason if a server does so first.
func (s *servers) wait(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return nil
	case err := <-s.failed:
		return err
	}
}

func (s *servers) stop() {
	ctx, cancel := context.WithTimeout(context.Background(), drainTimeout)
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
