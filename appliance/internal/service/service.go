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

	"gantry/appliance/internal/config"
	"gantry/appliance/internal/engines"
	"gantry/appliance/internal/evidence"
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
	servers    *servers
	plant      *plant
	engines    engineSet
	repository *repository.Repository
	cameras    []camera

	detectorFailed atomic.Bool
}

// Run works until ctx ends, which is no error, or until something fails that only a restart can mend.
// In that case the models are left loaded, as their engine may never answer again, and the process should exit.
func Run(ctx context.Context, config *config.Config, log *slog.Logger) error {
	log, flush := withoutWaiting(log)
	defer flush()
	return newService(config, log).run(ctx)
}

func newService(config *config.Config, log *slog.Logger) *service {
	return &service{config: config, log: log, hangLimit: infer.HangLimit, openEngines: func(ctx context.Context) (engineSet, error) {
		return engines.Open(ctx, engines.Config{Engine: config.Models.Engine, CacheDir: filepath.Join(config.StateDir, "cache")}, log)
	}}
}

func (s *service) run(ctx context.Context) error {
	systemd := notifier{s.log}
	err := s.start(ctx, systemd)
	if err == nil {
		err = s.work(ctx, systemd)
	} else if ctx.Err() != nil {
		err = nil // told to stop while starting
	}
	systemd.stopping()
	// The plant hears first: nothing that could hang comes before this.
	if s.plant != nil {
		s.plant.close()
	}
	if s.servers != nil {
		s.servers.stop()
	}
	if err != nil {
		return err
	}
	return s.unload()
}

// start does the quick things first, so that a port in use does not wait for the models, and so that a good state
// which a crash left on the broker is replaced before they load.
func (s *service) start(ctx context.Context, systemd notifier) (err error) {
	if s.servers, err = listen(s.config.Server, s.log); err != nil {
		return err
	}
	if s.plant, err = openPlant(s.config, s.servers.metrics, s.log); err != nil {
		return err
	}
	s.servers.routes.Handle(evidence.Route, s.plant.evidence.Handler())

	defer systemd.loading(extendPeriod)()
	set, err := s.openEngines(ctx)
	if err != nil {
		return err
	}
	s.engines = set
	if s.repository, err = repository.Open(ctx, s.config.Models.Repository, s.engines.Backends(), s.log); err != nil {
		return err
	}
	s.cameras, err = s.newCameras(ctx)
	return err
}

// work returns when every camera has reported its end.
func (s *service) work(ctx context.Context, systemd notifier) error {
	models := s.repository.Models()
	status := describe(models, s.engines.Choices())
	s.servers.metrics.MustRegister(cameraCollector(s.cameras), engineCollector(models), decoderCollector(s.engines.Decoders()))
	s.servers.serveModels(s.repository)

	group, ctx := errgroup.WithContext(ctx)
	for _, camera := range s.cameras {
		group.Go(func() error { return s.noteFailure(camera.Run(ctx)) })
	}
	group.Go(func() error { return s.noteFailure(watchModels(ctx, models, s.hangLimit)) })
	group.Go(func() error { return s.servers.wait(ctx) })
	s.plant.feed.SetStatus(&status)
	systemd.ready(fmt.Sprintf("%d cameras, engine %s", len(s.cameras), status.Engine))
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
