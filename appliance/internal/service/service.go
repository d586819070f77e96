// Package service is the running appliance: it starts the parts in order, and stops them in order.
package service

import (
	"context"
	"fmt"
	"log/slog"
	"path/filepath"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"gantry/appliance/internal/cameramodels"
	"gantry/appliance/internal/config"
	"gantry/appliance/internal/daemon"
	"gantry/appliance/internal/engines"
	"gantry/appliance/internal/evidence"
	"gantry/appliance/internal/kserve"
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

type service struct {
	config      *config.Config
	log         *slog.Logger
	openEngines func(context.Context) (engineSet, error)
	hangLimit   time.Duration

	// Each part is nil until it has started.
	servers    *daemon.Servers
	plant      *plant
	engines    engineSet
	repository *repository.Repository
	models     cameramodels.Set
	cameras    []camera
	api        *kserve.Server

	detectorFailed atomic.Bool
}

// Run works until ctx ends, which is no error, or until something fails that only a restart can mend.
// In that case the models are left loaded, as their engine may never answer again, and the process should exit.
func Run(ctx context.Context, config *config.Config, log *slog.Logger) error {
	log, flush := daemon.WithoutWaiting(log)
	defer flush()
	return newService(config, log).run(ctx)
}

func newService(config *config.Config, log *slog.Logger) *service {
	return &service{config: config, log: log, hangLimit: infer.HangLimit, openEngines: func(ctx context.Context) (engineSet, error) {
		return engines.Open(ctx, engines.Config{Engine: config.Models.Engine, CacheDir: filepath.Join(config.StateDir, "cache")}, log)
	}}
}

func (s *service) run(ctx context.Context) error {
	systemd := daemon.Notifier{Log: s.log}
	err := s.start(ctx, systemd)
	if err == nil {
		err = s.work(ctx, systemd)
	} else if ctx.Err() != nil {
		err = nil // told to stop while starting
	}
	systemd.Stopping()
	// The plant hears first: nothing that could hang comes before this.
	if s.plant != nil {
		s.plant.close()
	}
	s.stopServers()
	if err != nil {
		return err
	}
	return s.unload()
}

// start does the quick things first, so that a port in use does not wait for the models, and so that a good state
// which a crash left on the broker is replaced before they load.
func (s *service) start(ctx context.Context, systemd daemon.Notifier) (err error) {
	if s.servers, err = daemon.Listen(ports(s.config.Server), s.log); err != nil {
		return err
	}
	s.servers.Start()
	if s.plant, err = openPlant(s.config, s.servers.Metrics, s.log); err != nil {
		return err
	}
	s.servers.Routes.Handle(evidence.Route, s.plant.evidence.Handler())

	defer systemd.Loading()()
	set, err := s.openEngines(ctx)
	if err != nil {
		return err
	}
	s.engines = set
	if s.repository, err = repository.Open(ctx, repository.Options{
		Dirs: []string{s.config.Models.Repository}, Backends: s.engines.Backends(), Log: s.log, Admit: s.models.Admit,
		Control: s.config.Models.Control, PollInterval: s.config.Models.PollInterval, Load: s.firstModels(),
	}); err != nil {
		return err
	}
	s.cameras, err = s.newCameras(ctx)
	return err
}

// work returns when every camera has reported its end.
func (s *service) work(ctx context.Context, systemd daemon.Notifier) error {
	status := describe(s.repository.Models(), s.engines.Choices())
	s.servers.Metrics.MustRegister(cameraCollector(s.cameras), engineCollector(s.repository.Models), decoderCollector(s.engines.Decoders()))
	s.serveModels()

	group, ctx := errgroup.WithContext(ctx)
	for _, camera := range s.cameras {
		group.Go(func() error { return s.noteFailure(camera.Run(ctx)) })
	}
	group.Go(func() error { return s.noteFailure(daemon.WatchModels(ctx, s.repository.Running, s.hangLimit)) })
	group.Go(func() error { return s.servers.Wait(ctx) })
	s.plant.feed.SetStatus(&status)
	group.Go(func() error {
		s.followEngines(ctx, status)
		return nil
	})
	systemd.Ready(fmt.Sprintf("%d cameras, engine %s", len(s.cameras), status.Engine))
	s.log.Info("ready", "version", version.Version, "cameras", len(s.cameras), "engine", status.Engine, "precision", status.Precision)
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
