package service

import (
	"context"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"sync/atomic"

	"gantry/appliance/internal/cameramodels"
	"gantry/appliance/internal/config"
	"gantry/appliance/internal/evidence"
	"gantry/appliance/internal/sources"
	"gantry/pipeline"
)

type camera struct {
	*pipeline.Camera
	name     string
	identity cameraIdentity
	claims   cameramodels.Claims
	recorder *evidence.Recorder
	// stop and ended are nil until it runs.
	stop  context.CancelFunc
	ended chan struct{}
}

func (c camera) started() bool { return c.ended != nil }

// runningCameras is a snapshot in config order, which the caller must not change. It is safe from any goroutine.
func (s *service) runningCameras() []camera {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.cameras
}

func (s *service) setCameras(cameras []camera) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cameras = cameras
}

func byName(cameras []camera) map[string]camera {
	named := make(map[string]camera, len(cameras))
	for _, c := range cameras {
		named[c.name] = c
	}
	return named
}

// prepareCameras returns the config's cameras: those that run unchanged, and new ones that have contacted nothing.
// With an error it returns those made so far. The caller starts or discards them.
func (s *service) prepareCameras(ctx context.Context, next *config.Config) ([]camera, error) {
	var cameras []camera
	running := byName(s.runningCameras())
	for _, c := range next.Cameras {
		identity := identify(c)
		if old, ok := running[c.Name]; ok && old.identity.matches(identity) {
			cameras = append(cameras, old)
			continue
		}
		made, err := s.newCamera(ctx, c, identity)
		if err != nil {
			return cameras, err
		}
		cameras = append(cameras, made)
	}
	return cameras, ctx.Err()
}

func (s *service) newCamera(ctx context.Context, c config.Camera, identity cameraIdentity) (camera, error) {
	log := s.log.With("camera", c.Name)
	source, err := sources.Open(c.Source, log)
	if err != nil {
		return camera{}, fmt.Errorf("camera %s: %w", c.Name, err)
	}
	settings, err := s.models.Settings(ctx, s.repository, c)
	if err != nil {
		return camera{}, err
	}
	made := camera{name: c.Name, identity: identity}
	settings.Source, settings.Log = source, s.log
	settings.Pool, settings.GPU, settings.View.File = s.engines.Pool(), s.engines.Decoders(), viewFile(s.config.StateDir, c.Name)
	settings.Looks = func(look pipeline.Look) { s.canaries.Offer(c.Name, look) }
	if c.Evidence != nil {
		made.recorder = s.plant.evidence.Camera(c.Name, *c.Evidence)
		settings.Packets = made.recorder.Packet
	}
	if made.Camera, err = pipeline.NewCamera(settings, &cameraSink{
		plant: s.plant, recorder: made.recorder, preview: s.live.Camera(c.Name), log: log, last: pipeline.ReasonStarting, detectorFailed: &s.detectorFailed,
	}); err != nil {
		made.recorder.Close()
	}
	made.claims = cameramodels.ClaimsOf(c, settings)
	return made, err
}

// discard gives up the cameras that were prepared and never started.
func discard(cameras []camera) {
	for _, c := range cameras {
		if !c.started() {
			c.recorder.Close()
		}
	}
}

// startCameras makes these the running cameras. Any others must have been stopped.
func (s *service) startCameras(cameras []camera) {
	cameras = slices.Clone(cameras)
	for i, c := range cameras {
		if c.started() {
			continue
		}
		ctx, stop := s.work.child()
		c.stop, c.ended = stop, make(chan struct{})
		cameras[i] = c
		s.plant.attach(c)
		s.work.Go(func() error {
			defer close(c.ended)
			return s.noteFailure(c.Run(ctx))
		})
	}
	s.setCameras(cameras)
}

// stopCameras returns when each running camera that is leaving has reported its end.
func (s *service) stopCameras(leaving func(camera) bool) {
	var stay, leave []camera
	for _, c := range s.runningCameras() {
		if leaving(c) {
			leave = append(leave, c)
		} else {
			stay = append(stay, c)
		}
	}
	s.setCameras(stay)
	for _, c := range leave {
		c.stop()
	}
	for _, c := range leave {
		<-c.ended
		s.plant.detach(c.name)
		c.recorder.Close()
	}
}

func (s *service) claims() (all []cameramodels.Claims) {
	for _, c := range s.runningCameras() {
		all = append(all, c.claims)
	}
	return all
}

// viewFile is where a camera's accepted view is kept. A name holds no slash, and is short enough for a file's.
func viewFile(stateDir, camera string) string {
	return filepath.Join(stateDir, "views", camera+".view")
}

// cameraSink takes one camera's output to the plant, and logs its changes of quality.
type cameraSink struct {
	plant          *plant
	recorder       *evidence.Recorder
	preview        pipeline.Sink
	log            *slog.Logger
	last           pipeline.Reason
	detectorFailed *atomic.Bool
}

func (c *cameraSink) Detections(result pipeline.Result) {
	for i, evidence := range c.recorder.Result(result) {
		c.plant.feed.Record(result.Camera, result.Time, result.Events[i], evidence)
	}
	if publisher := c.plant.publisher.Load(); publisher != nil {
		publisher.Detections(result)
	}
	c.preview.Detections(result)
}

func (c *cameraSink) State(state pipeline.State) {
	c.preview.State(state)
	if state.Reason == pipeline.ReasonStopped && c.detectorFailed.Load() {
		state.Reason = pipeline.ReasonDetectorFailed
	}
	c.plant.feed.State(state)
	if state.Reason != c.last && state.Reason != pipeline.ReasonStopped {
		c.log.Info("quality changed", "quality", state.Quality, "reason", state.Reason.String())
	}
	c.last = state.Reason
}
