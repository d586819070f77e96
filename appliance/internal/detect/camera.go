package detect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"gantry/appliance/internal/sources"
	"gantry/capture"
	"gantry/pipeline"
	"gantry/pipeline/decode"
	"gantry/pipeline/vision"
)

const (
	// pictureTimeout is longer than the appliance's, as there is no second try.
	pictureTimeout = 10 * time.Second
	// undecodableAfter is how long packets may arrive before the first of them must have decoded.
	undecodableAfter = 3 * time.Second
)

// readCamera runs the appliance's own camera loop, for one connection: always the newest picture.
func (r *run) readCamera(ctx context.Context, place int, in input) error {
	source, err := sources.Open(sources.Config{URL: in.location, Trust: r.Trust}, r.Log)
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	sink := &cameraSink{run: r, place: place, input: in, stop: stop}
	sink.camera, err = pipeline.NewCamera(pipeline.CameraConfig{
		Name: in.source, Source: oneConnection{source, stop}, Detectors: []*pipeline.Detector{r.Detector},
		Confidence: r.Thresholds.Confidence, IoU: r.Thresholds.IoU, Pool: r.Pool, GPU: r.GPU, Log: r.Log,
		PictureTimeout: pictureTimeout, MaxResultAge: undecodableAfter,
	}, sink)
	if err != nil {
		return err
	}
	if err = cmp.Or(sink.camera.Run(ctx), context.Cause(ctx)); errors.Is(err, errEnough) {
		return nil
	}
	return err
}

// oneConnection stops the camera when its source ends, where the appliance would try again.
type oneConnection struct {
	source capture.Source
	stop   context.CancelCauseFunc
}

func (c oneConnection) Stream(ctx context.Context, deliver func(capture.Packet)) error {
	silent := fmt.Errorf("no picture for %v; check the URL and the network", pictureTimeout)
	first := time.AfterFunc(pictureTimeout, func() { c.stop(silent) }) // the appliance would wait longer for this one
	defer first.Stop()
	err := c.source.Stream(ctx, func(packet capture.Packet) {
		first.Stop()
		deliver(packet)
	})
	if ctx.Err() != nil { // the picture deadline, unless the camera has been stopped for another cause already
		err = silent
	}
	c.stop(cmp.Or(err, io.EOF))
	return err
}

type cameraSink struct {
	run    *run
	place  int
	input  input
	camera *pipeline.Camera
	stop   context.CancelCauseFunc
	frames uint64
}

func (s *cameraSink) Detections(result pipeline.Result) {
	// Only this goroutine adds jobs now, so with room in the queue it cannot block.
	if len(s.run.jobs) == cap(s.run.jobs) || s.run.MaxFrames > 0 && s.frames == s.run.MaxFrames {
		return
	}
	s.frames++
	s.run.start(s.place, s.input, s.frames, heldPicture{result.Picture.Share()}, func(_ decode.Surface, l *line) error {
		l.Width, l.Height, l.Detections = result.Width, result.Height, result.Detections
		return nil
	})
	if s.frames == s.run.MaxFrames {
		s.stop(errEnough)
	}
}

func (s *cameraSink) State(state pipeline.State) {
	switch stats := s.camera.Stats(); {
	case state.Reason == pipeline.ReasonWaitingForKeyframe:
		s.run.Log.Info("waiting for a keyframe", "camera", s.input.source)
	case state.Reason == pipeline.ReasonDetectorFailed:
		s.stop(errors.New("detection failed, for the reason in the log"))
	case state.Reason == pipeline.ReasonTooOld && stats.Analysed == 0 && stats.DecodeErrors > 0:
		s.stop(errors.New("no picture could be decoded, for the reason in the log"))
	}
}

// heldPicture is a surface that has been decoded already.
type heldPicture struct{ picture *vision.Picture }

func (p heldPicture) Picture(decode.Fit) (*vision.Picture, error) { return p.picture.Share(), nil }
func (p heldPicture) Release()                                    { p.picture.Release() }
