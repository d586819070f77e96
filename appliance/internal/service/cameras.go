package service

import (
	"context"
	"fmt"
	"log/slog"
	"path/filepath"
	"sync/atomic"

	"gantry/appliance/internal/evidence"
	"gantry/appliance/internal/sources"
	"gantry/pipeline"
)

type camera struct {
	*pipeline.Camera
	name string
}

func (s *service) newCameras(ctx context.Context) ([]camera, error) {
	var cameras []camera
	for _, c := range s.config.Cameras {
		log := s.log.With("camera", c.Name)
		source, err := sources.Open(c.Source, log)
		if err != nil {
			return nil, fmt.Errorf("camera %s: %w", c.Name, err)
		}
		settings, err := s.models.Settings(ctx, s.repository, c)
		if err != nil {
			return nil, err
		}
		recorder := s.plant.recorder(c.Name)
		settings.Source, settings.Log = source, s.log
		settings.Pool, settings.GPU, settings.View.File = s.engines.Pool(), s.engines.Decoders(), viewFile(s.config.StateDir, c.Name)
		if recorder != nil {
			settings.Packets = recorder.Packet
		}
		running, err := pipeline.NewCamera(settings, &cameraSink{
			plant: s.plant, recorder: recorder, log: log, last: pipeline.ReasonStarting, detectorFailed: &s.detectorFailed,
		})
		if err != nil {
			return nil, err
		}
		s.plant.attach(c.Name, running)
		cameras = append(cameras, camera{running, c.Name})
	}
	return cameras, nil
}

// viewFile is where a camera's accepted view is kept. A name holds no slash, and is short enough for a file's.
func viewFile(stateDir, camera string) string {
	return filepath.Join(stateDir, "views", camera+".view")
}

// cameraSink takes one camera's output to the plant, and logs its changes of quality.
type cameraSink struct {
	plant          *plant
	recorder       *evidence.Recorder
	log            *slog.Logger
	last           pipeline.Reason
	detectorFailed *atomic.Bool
}

func (c *cameraSink) Detections(result pipeline.Result) {
	for i, evidence := range c.recorder.Result(result) {
		c.plant.feed.Record(result.Camera, result.Time, result.Events[i], evidence)
	}
	if c.plant.publisher != nil {
		c.plant.publisher.Detections(result)
	}
}

func (c *cameraSink) State(state pipeline.State) {
	if state.Reason == pipeline.ReasonStopped && c.detectorFailed.Load() {
		state.Reason = pipeline.ReasonDetectorFailed
	}
	c.plant.feed.State(state)
	if state.Reason != c.last && state.Reason != pipeline.ReasonStopped {
		c.log.Info("quality changed", "quality", state.Quality, "reason", state.Reason.String())
	}
	c.last = state.Reason
}
