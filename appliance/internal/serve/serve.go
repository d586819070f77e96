// Package serve is `gantry serve`: a model repository on Triton's ports, with tritonserver's flags.
package serve

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"

	"gantry/appliance/internal/canary"
	"gantry/appliance/internal/daemon"
	"gantry/appliance/internal/engines"
	"gantry/appliance/internal/kserve"
	"gantry/appliance/internal/remote"
	"gantry/appliance/internal/scratch"
	"gantry/appliance/internal/servermetrics"
	"gantry/appliance/internal/version"
	"gantry/pipeline/infer"
	"gantry/pipeline/infer/repository"
)

const (
	drainPeriod = 10 * time.Millisecond
	// replyTimeout is how long the last replies get to leave. A stream that its client keeps open is then cut.
	replyTimeout = 2 * time.Second
)

// engineSet is an *engines.Set, or in tests one that can be made to fail.
type engineSet interface {
	Backends() map[string]infer.Backend
	Close() error
}

type server struct {
	*Settings
	log         *slog.Logger
	openEngines func(context.Context) (engineSet, error)
	hangLimit   time.Duration

	// Each part is nil until it has started.
	sources  *sources
	engines  engineSet
	repo     *repository.Repository
	canaries *canary.Manager
	kserve   *kserve.Server
	servers  *daemon.Servers
}

// Run serves until ctx ends, which is no error, or until something fails that only a restart can mend.
// After an error the models may be left loaded, as their engine may never answer again, and the process should exit.
func Run(ctx context.Context, settings *Settings, terminal io.Writer) error {
	direct, closeFile, err := settings.log.open(terminal)
	if err != nil {
		return err
	}
	defer closeFile()
	log, flush := daemon.WithoutWaiting(direct)
	defer flush()
	err = newServer(settings, log).run(ctx)
	if err != nil && settings.log.file != "" {
		log.Error("stopped", "err", err) // the caller tells only the terminal
	}
	return err
}

func newServer(settings *Settings, log *slog.Logger) *server {
	return &server{Settings: settings, log: log, hangLimit: infer.HangLimit, openEngines: func(ctx context.Context) (engineSet, error) {
		return engines.Open(ctx, engines.Config{Engine: settings.engine, CacheDir: cacheDir(), Python: settings.python}, log)
	}}
}

// cacheDir is the one that `gantry detect` uses, unless systemd gives the unit its own.
func cacheDir() string {
	if dirs := filepath.SplitList(os.Getenv("CACHE_DIRECTORY")); len(dirs) > 0 {
		return filepath.Join(dirs[0], "engines")
	}
	if dir, err := os.UserCacheDir(); err == nil {
		return filepath.Join(dir, "gantry", "engines")
	}
	return ""
}

func (s *server) run(ctx context.Context) error {
	for _, flag := range s.ignored {
		s.log.Warn("flag has no effect", "flag", flag.name, "reason", flag.reason)
	}
	s.sources = &sources{}
	defer s.sources.close()
	systemd := daemon.Notifier{Log: s.log}
	if err := s.start(ctx, systemd); err != nil {
		if ctx.Err() != nil {
			err = nil // told to stop while starting
		}
		return errors.Join(err, s.unload())
	}
	err := s.work(ctx, systemd)
	systemd.Stopping()
	s.kserve.Drain()
	if err == nil {
		err = s.drain()
	}
	if err != nil {
		s.servers.Stop(0)
		s.canaries.Close()
		return err
	}
	s.servers.Stop(replyTimeout)
	if err := s.unload(); err != nil {
		return err
	}
	s.log.Info("stopped")
	return nil
}

// start opens the ports last, as Triton does: scripts take an open port for loaded models.
func (s *server) start(ctx context.Context, systemd daemon.Notifier) error {
	transport, err := s.transport.options()
	if err != nil {
		return err
	}
	defer systemd.Loading()()
	if err := s.load(ctx); err != nil {
		return err
	}
	if err := s.repo.Err(); err != nil && s.exitOnError {
		return fmt.Errorf("failed to load all models; mend these, or serve the rest with --exit-on-error=false:\n%w", err)
	}
	return s.listen(transport)
}

func (s *server) load(ctx context.Context) (err error) {
	if err := s.sources.open(ctx, s.repositories, s.s3, s.log); err != nil {
		return err
	}
	set, err := s.openEngines(ctx)
	if err != nil {
		return err
	}
	s.engines = set
	options := s.models
	options.Dirs, options.Backends, options.Log = s.sources.dirs, set.Backends(), s.log
	options.RefuseHeld = true
	if len(s.sources.mirrors) > 0 {
		options.Refresh = s.sources.refresh
	}
	if options.AllowUpload && options.Control == repository.Explicit {
		if s.sources.uploads, err = scratch.New("", "gantry-uploads-"); err != nil {
			return fmt.Errorf("--allow-model-upload: %w; set TMPDIR to a folder that can hold the uploads", err)
		}
		options.UploadDir = s.sources.uploads.Path
	}
	if s.rateLimit {
		options.RateLimiter = infer.NewRateLimiter(s.resources)
	}
	if s.cacheBytes > 0 {
		options.Cache = infer.NewCache(s.cacheBytes)
	}
	s.repo, err = repository.Open(ctx, options)
	return err
}

func (s *server) listen(transport []grpc.ServerOption) (err error) {
	ports := s.ports()
	if s.servers, err = daemon.Listen(ports, nil, s.log); err != nil {
		return err
	}
	options := s.api
	options.Log, options.Metrics = s.log, s.servers.Metrics
	s.canaries = canary.New(s.repo, canary.Options{Log: s.log, Mirrors: s.sources.mirrorDirs()})
	s.servers.Metrics.MustRegister(s.canaries)
	options.Canaries = s.canaries
	s.kserve = kserve.New(s.repo, options)
	s.servers.Metrics.MustRegister(servermetrics.New(s.repo, s.figures), remote.Among(s.engines.Backends()))
	s.servers.ServeModels(s.kserve.HTTP(), s.kserve.GRPC(transport...))
	s.servers.Start()
	if s.asTriton { // launch scripts wait for these very words
		for _, started := range [][2]string{
			{"GRPCInferenceService", ports.GRPC.Address}, {"HTTPService", ports.HTTP.Address}, {"Metrics Service", ports.Metrics.Address},
		} {
			if started[1] != "" {
				s.log.Info("Started " + started[0] + " at " + started[1])
			}
		}
	}
	return nil
}

func (s *server) work(ctx context.Context, systemd daemon.Notifier) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return daemon.WatchModels(ctx, s.repo.Running, s.hangLimit) })
	group.Go(func() error { return s.servers.Wait(ctx) })
	models := len(s.repo.Models())
	systemd.Ready(fmt.Sprintf("%d models", models))
	s.log.Info("ready", "version", version.Version, "models", models)
	return group.Wait()
}

// drain waits with the ports still open, so that sequences can reach their end and probes hear "not ready".
func (s *server) drain() error {
	s.log.Info("stopping", "requests", s.kserve.InFlight(), "sequences", s.repo.OpenSequences(), "timeout", s.exitTimeout)
	for deadline := time.Now().Add(s.exitTimeout); ; time.Sleep(drainPeriod) {
		requests, sequences := s.kserve.InFlight(), s.repo.OpenSequences()
		if requests+sequences == 0 {
			return nil
		}
		if !time.Now().Before(deadline) {
			return fmt.Errorf("--exit-timeout-secs ran out with %d requests and %d sequences unfinished", requests, sequences)
		}
	}
}

func (s *server) unload() error {
	if s.kserve != nil {
		s.kserve.Close()
	}
	s.canaries.Close()
	if s.repo != nil {
		if err := s.repo.Close(); err != nil {
			return fmt.Errorf("unload models: %w", err)
		}
	}
	if s.engines != nil {
		if err := s.engines.Close(); err != nil {
			return fmt.Errorf("close engines: %w", err)
		}
	}
	return nil
}
