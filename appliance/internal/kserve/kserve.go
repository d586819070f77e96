// Package kserve answers the KServe v2 protocol, as Triton speaks it, over HTTP and gRPC.
package kserve

import (
	"cmp"
	"context"
	"log/slog"
	"regexp"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"gantry/appliance/internal/access"
	"gantry/appliance/internal/canary"
	"gantry/appliance/internal/shm"
	"gantry/pipeline/infer/repository"
)

// Options are a Server's settings. The zero value has the defaults.
type Options struct {
	// Name is the server's name in its metadata. The default is gantry.
	Name string
	// LaxReadiness makes the server ready even while a model is not.
	LaxReadiness bool
	// SharedMemory lets clients register system shared memory, and so read and write what is in /dev/shm.
	SharedMemory bool
	// BesideCameras keeps half of the cores from the built-in steps of API calls.
	BesideCameras bool
	// DefaultModel answers /v1/detect when the request names none.
	DefaultModel string
	// Guard asks for tokens on both protocols, and gives gRPC its TLS. Nil lets everyone in.
	Guard *access.Guard
	// Canaries may be nil.
	Canaries *canary.Manager

	HTTPRestricted, GRPCRestricted []Restriction
	// Headers whose lower-case names match become request parameters. Nil forwards none.
	HTTPForward, GRPCForward *regexp.Regexp
	// GRPCCompression compresses inference responses for clients that accept it. Requests may always be compressed.
	GRPCCompression bool

	// MaxRequestBytes limits a request as it is sent, and again once inflated. The default is 64 MiB.
	MaxRequestBytes int64
	// MaxRequests limits each protocol's inference requests in flight. The default is 4,096.
	MaxRequests int
	// MaxTotalBytes limits the memory that those requests hold together.
	// The default is an eighth of the machine's, from 512 MiB to 2 GiB.
	MaxTotalBytes int64
	// Metrics, unless nil, gets the count of requests that were refused for those last two limits.
	Metrics prometheus.Registerer
	Log     *slog.Logger
}

// Server serves one repository over both protocols.
type Server struct {
	repo     *repository.Repository
	options  Options
	log      *slog.Logger
	regions  *shm.Registry
	turns    *turns
	memory   *memory
	web, rpc *service

	defaultModel atomic.Pointer[string]

	drained context.Context // ends at Drain
	drain   context.CancelFunc
}

// service answers the protocol's calls for HTTP or for gRPC, each of which has limits and rules of its own.
type service struct {
	*Server
	limiter    *limiter
	restricted []Restriction
	forwarded  *regexp.Regexp
}

// New returns a server that listens nowhere: the caller serves what HTTP and GRPC return.
func New(repo *repository.Repository, options Options) *Server {
	s := &Server{
		repo: repo, options: options, log: cmp.Or(options.Log, slog.Default()),
		regions: shm.NewRegistry(shm.Dir), turns: newTurns(), memory: newMemory(),
	}
	s.SetCameras(options.DefaultModel, options.BesideCameras)
	s.drained, s.drain = context.WithCancel(context.Background())
	s.web = &service{s, newLimiter(options, "http", s.memory), options.HTTPRestricted, options.HTTPForward}
	s.rpc = &service{s, newLimiter(options, "grpc", s.memory), withGRPCPrefix(options.GRPCRestricted), options.GRPCForward}
	return s
}

// SetCameras changes the options DefaultModel and BesideCameras, for the requests that come after it.
func (s *Server) SetCameras(defaultModel string, besideCameras bool) {
	s.defaultModel.Store(&defaultModel)
	s.turns.setBesideCameras(besideCameras)
}

// Drain makes the health calls say no, and refuses new work. Accepted requests and open sequences go on,
// and each gRPC stream ends once it has neither.
func (s *Server) Drain() { s.drain() }

// Close drains, and unregisters all shared memory. The listeners and the repository stay the caller's.
func (s *Server) Close() {
	s.Drain()
	s.regions.Unregister("")
	s.memory.close()
}

func (s *Server) draining() bool { return s.drained.Err() != nil }

// readiness is nil, errDraining, or the reasons why models are not ready.
func (s *Server) readiness() error {
	if s.draining() {
		return errDraining
	}
	if s.options.LaxReadiness {
		return nil
	}
	return s.repo.Err()
}

// InFlight counts the requests of both protocols that have been admitted and not yet answered.
func (s *Server) InFlight() int { return s.web.limiter.inFlight() + s.rpc.limiter.inFlight() }
