package service

import (
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"

	"gantry/appliance/internal/sources"
	"gantry/pipeline"
)

type camera struct {
	*pipeline.Camera
	name string
}

func (s *service) newCameras(ctx context.Context, sink pipeline.Sink) ([]camera, error) {
	var cameras []camera
	shared := map[string]*pipeline.Detector{}
	for _, c := range s.config.Cameras {
		log := s.log.With("camera", c.Name)
		source, err := sources.Open(c.Source, log)
		if err != nil {
			return nil, fmt.Errorf("camera %s: %w", c.Name, err)
		}
		var detectors []*pipeline.Detector
		for _, model := range c.Models {
			if shared[model] == nil {
				if shared[model], err = pipeline.NewDetector(ctx, s.repository, model); err != nil {
					return nil, fmt.Errorf("camera %s: %w", c.Name, err)
				}
			}
			detectors = append(detectors, shared[model])
		}
		running, err := pipeline.NewCamera(pipeline.CameraConfig{
			Name: c.Name, Source: source, Detectors: detectors, FPS: c.FPS,
			Confidence: c.Confidence, LabelConfidence: c.LabelConfidence, IoU: c.IoU, Classes: c.Classes,
			PictureTimeout: c.PictureTimeout, MaxResultAge: c.MaxResultAge, ColorRange: c.ColorRange,
			Pool: s.engines.Pool(), GPU: s.engines.Decoders(), Log: s.log,
		}, &cameraSink{Sink: sink, log: log, last: pipeline.ReasonStarting, detectorFailed: &s.detectorFailed})
		if err != nil {
			return nil, err
		}
		cameras = append(cameras, camera{running, c.Name})
	}
	return cameras, nil
}

// cameraSink stands between one camera and the publisher, and logs its changes of quality.
type cameraSink struct {
	pipeline.Sink
	log            *slog.Logger
	last           pipeline.Reason
	detectorFailed *atomic.Bool
}

func (c *cameraSink) State(state pipeline.State) {
	if state.Reason == pipeline.ReasonStopped && c.detectorFailed.Load() {
		state.Reason = pipeline.ReasonDetectorFailed
	}
	c.Sink.State(state)
	if state.Reason != c.last && state.Reason != pipeline.ReasonStopped {
		c.log.Info("quality changed", "quality", state.Quality, "reason", state.Reason.String())
	}
	c.last = state.Reason
}

// discard is the Sink of a box with no broker, whose cameras show only in its metrics.
type discard struct{}

func (discard) Detections(pipeline.Result) {}
func (discard) State(pipeline.State)       {}
