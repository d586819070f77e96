// Package service is the running appliance: it starts the parts in order, and stops them in order.
package service

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"gantry/appliance/internal/access"
	"gantry/appliance/internal/cameramodels"
	"gantry/appliance/internal/canary"
	"gantry/appliance/internal/config"
	"gantry/appliance/internal/console"
	"gantry/appliance/internal/console/live"
	"gantry/appliance/internal/control"
	"gantry/appliance/internal/daemon"
	"gantry/appliance/internal/engines"
	"gantry/appliance/internal/evidence"
	"gantry/appliance/internal/kserve"
	"gantry/appliance/internal/overview"
	"gantry/appliance/internal/version"
	"gantry/pipeline/decode"
	"gantry/pipeline/infer"
	"gantry/pipeline/infer/repository"
	"gantry/pipeline/tensor"
)

// engineSet is an *engines.Set, or in tests one that can be made to fail.
type engineSet interface {
	Backends() map[string]infer.Backend
	Pool() *tensor.Pool
	Decoders() *decode.GPU
	Choices() []engines.Choice
	Close() error
}

// service is changed by one goroutine at a time: the one that starts and stops it, and in between serveReloads.
type service struct {
	log         *slog.Logger
	openEngines func(context.Context) (engineSet, error)
	hangLimit   time.Duration
	started     time.Time

	hangups  <-chan os.Signal
	requests chan reloadRequest
	// stopping is closed when no more requests are taken.
	stopping chan struct{}

	// Each part is nil until it has started.
	guard      *access.Guard
	sessions   *console.Sessions
	servers    *daemon.Servers
	plant      *plant
	control    *control.Server
	live       *live.Hub
	engines    engineSet
	repository *repository.Repository
	models     cameramodels.Set
	canaries   *canary.Manager
	api        *kserve.Server
	work       *tasks
	meter      overview.Meter

	// certificates are those that the guard has read. serverTouched is set once a reload has reached the guard or the ports.
	certificates  digest
	serverTouched bool

	// The goroutine that changes these may read them without the lock. The config and the cameras are replaced, never edited.
	mu      sync.Mutex
	config  *config.Config
	cameras []camera
	reloads reloads

	detectorFailed atomic.Bool
	// loaded is set once any goroutine may read engines and repository.
	loaded atomic.Bool
}

// tasks are the goroutines of a service that is ready. They all end with the first that fails.
type tasks struct {
	*errgroup.Group
	ctx context.Context
}

func (t *tasks) child() (context.Context, context.CancelFunc) { return context.WithCancel(t.ctx) }
func (t *tasks) ending() bool                                 { return t.ctx.Err() != nil }

// keep runs a task that cannot fail.
func (t *tasks) keep(task func(context.Context)) {
	t.Go(func() error {
		task(t.ctx)
		return nil
	})
}

// Run works until ctx ends, which is no error, or until something fails that only a restart can mend.
// In that case the models are left loaded, as their engine may never answer again, and the process should exit.
// Each of hangups, which should have room for one and may be nil, reloads the config from its Path.
func Run(ctx context.Context, config *config.Config, hangups <-chan os.Signal, log *slog.Logger) error {
	log, flush := daemon.WithoutWaiting(log)
	defer flush()
	s := newService(config, log)
	s.hangups = hangups
	return s.run(ctx)
}

func newService(config *config.Config, log *slog.Logger) *service {
	now := time.Now()
	return &service{
		config: config, log: log, hangLimit: infer.HangLimit, started: now, reloads: reloads{inForce: now},
		requests: make(chan reloadRequest), stopping: make(chan struct{}),
		openEngines: func(ctx context.Context) (engineSet, error) {
			return engines.Open(ctx, engines.Config{Engine: config.Models.Engine, Python: config.Models.Python, CacheDir: filepath.Join(config.StateDir, "cache")}, log)
		},
	}
}

func (s *service) run(ctx context.Context) error {
	systemd := daemon.Notifier{Log: s.log}
	cameras, err := s.start(ctx, systemd)
	if err == nil {
		err = s.serve(ctx, systemd, cameras)
	} else if ctx.Err() != nil {
		err = nil // told to stop while starting
	}
	close(s.stopping)
	systemd.Stopping()
	// The plant hears first: nothing that could hang comes before this.
	if s.plant != nil {
		s.control.Close()
		s.plant.close()
	}
	s.closeLive()
	s.stopServers()
	s.canaries.Close()
	if err != nil {
		return err
	}
	return s.unload()
}

// start does the quick things first, so that a port in use does not wait for the models, and so that a good state
// which a crash left on the broker is replaced before they load.
func (s *service) start(ctx context.Context, systemd daemon.Notifier) (cameras []camera, err error) {
	if err = s.openDoors(); err != nil {
		return nil, err
	}
	defer systemd.Loading()()
	set, err := s.openEngines(ctx)
	if err != nil {
		return nil, err
	}
	s.engines = set
	if s.repository, err = repository.Open(ctx, repository.Options{
		Dirs: []string{s.config.Models.Repository}, Backends: s.engines.Backends(), Log: s.log, Admit: s.models.Admit,
		Control: s.config.Models.Control, PollInterval: s.config.Models.PollInterval, Load: s.firstModels(), RefuseHeld: true,
		ConfigName: s.config.Models.ConfigName,
	}); err != nil {
		return nil, err
	}
	s.canaries = canary.New(s.repository, canary.Options{Log: s.log, Cameras: s.camerasFollowing, Pinning: s.camerasPinning})
	return s.prepareCameras(ctx, s.config)
}

// openDoors starts all that answers without a model.
func (s *service) openDoors() (err error) {
	s.certificates = certificatesOf(s.config.Server)
	if s.guard, err = access.NewGuard(s.config.Server.Access, s.log); err != nil {
		return err
	}
	if s.servers, err = daemon.Listen(ports(s.config.Server), s.guard, s.log); err != nil {
		return err
	}
	s.servers.Metrics.MustRegister(collector(s.writeReloads))
	if err = s.openPage(); err != nil {
		return err
	}
	s.servers.Start()
	if s.plant, err = openPlant(s.config, s.servers.Metrics, s.log); err != nil {
		return err
	}
	s.servers.Handle(evidence.Route, access.View, s.plant.evidence.Handler())
	s.openConsole()
	// A read-only disk has no room for a socket, and is no reason to stay down.
	if s.control, err = control.Listen(s.config.StateDir, s.plant.feed, s, s.log); err != nil {
		s.log.Warn("`gantry status`, `reload` and `command` will not work", "err", err)
	}
	return nil
}

// serve returns when every camera has reported its end.
func (s *service) serve(ctx context.Context, systemd daemon.Notifier, cameras []camera) error {
	status := s.status()
	s.servers.Metrics.MustRegister(cameraCollector(s.runningCameras), engineCollector(s.repository.Models), decoderCollector(s.engines.Decoders()))
	s.servers.Metrics.MustRegister(poolCollector(s.engines.Pool()), s.remotes(), s.canaries)
	s.loaded.Store(true)
	s.serveModels()

	group, ctx := errgroup.WithContext(ctx)
	s.work = &tasks{group, ctx}
	s.startCameras(cameras)
	group.Go(func() error { return s.noteFailure(daemon.WatchModels(ctx, s.repository.Running, s.hangLimit)) })
	group.Go(func() error { return s.servers.Wait(ctx) })
	s.plant.feed.SetStatus(&status)
	s.work.keep(func(ctx context.Context) { s.followEngines(ctx, status) })
	s.work.keep(func(ctx context.Context) { s.meter.Run(ctx, s.loops) })
	systemd.Ready(fmt.Sprintf("%d cameras, engine %s", len(cameras), status.Engine))
	s.log.Info("ready", "version", version.Version, "cameras", len(cameras), "engine", status.Engine, "precision", status.Precision)
	s.work.keep(func(ctx context.Context) { s.feedWatchdog(ctx, systemd) })
	s.work.keep(s.serveReloads)
	return group.Wait()
}

// noteFailure runs before the failure stops the other cameras, so that they can give it as their reason.
func (s *service) noteFailure(err error) error {
	if err != nil {
		s.detectorFailed.Store(true)
	}
	return err
}

func (s *service) unload() error {
	if s.repository != nil {
		if err := s.repository.Close(); err != nil {
			return fmt.Errorf("unload models: %w", err)
		}
	}
	if s.engines != nil {
		if err := s.engines.Close(); err != nil {
			return fmt.Errorf("close engines: %w", err)
		}
	}
	s.log.Info("stopped")
	return nil
}
