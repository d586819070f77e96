package finder

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"gantry/appliance/internal/still"
	"gantry/capture"
	"gantry/pipeline/decode"
	"gantry/pipeline/tensor"
	"gantry/pipeline/vision"
)

const (
	// After the picture, the rate is measured over rateSpan of the stream's time, and no fewer packets than these.
	// Video needs more, as its pictures may come out of order.
	rateSpan, rateJPEGs, rateVideoPackets = 500 * time.Millisecond, 4, 12
	// maxDecodeFailures in a row end the wait: one damaged keyframe is no reason to.
	maxDecodeFailures = 3
	previewSide       = 1280
	previewQuality    = 80
)

// sampler takes one picture from a connection, and then times a few more. It decodes within the source's own call,
// as there is nobody else on that connection to keep waiting.
type sampler struct {
	finder *Finder
	pool   *tensor.Pool
	stop   context.CancelFunc
	limit  *time.Timer

	codec     capture.Codec
	video     decode.Video
	decodeErr error
	failures  int
	picture   *vision.Picture
	times     []time.Duration // of the packets after the picture
}

// sample returns, beside the outcome, the error that it was worded from.
func (f *Finder) sample(ctx context.Context, source capture.Source) (outcome, error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	s := &sampler{finder: f, pool: tensor.NewPool(nil), stop: stop, limit: time.AfterFunc(f.probeTimeout, stop)}
	defer s.close()
	err := source.Stream(ctx, s.take)
	endedByCamera := ctx.Err() == nil || errors.Is(err, capture.ErrLoginRefused)
	if s.video != nil && s.picture == nil {
		s.decodeErr = cmp.Or(s.decodeErr, s.video.Flush(s.keep))
	}

	result := outcome{Codec: s.codec}
	switch {
	case s.picture != nil:
		if result.Picture, s.decodeErr = preview(s.picture); s.decodeErr != nil {
			result.finding = explainDecoding(s.decodeErr)
			return result, s.decodeErr
		}
		result.OK, result.Width, result.Height, result.FPS = true, s.picture.SourceWidth, s.picture.SourceHeight, rate(s.codec, s.times)
		if !endedByCamera && len(s.times) > 0 {
			return result, nil
		}
		result.finding = explainShortStream(endedByCamera, f.rateTimeout)
	case s.decodeErr != nil:
		result.finding, err = explainDecoding(s.decodeErr), s.decodeErr
	case endedByCamera:
		result.finding = explainConnection(err)
	default:
		result.finding = explainSilence(s.codec != "", f.probeTimeout)
		err = errors.New(result.Code)
	}
	return result, err
}

func (s *sampler) close() {
	s.limit.Stop()
	if s.picture != nil {
		s.picture.Release()
	}
	if s.video != nil {
		s.video.Close()
	}
	s.pool.Close()
}

func (s *sampler) take(packet capture.Packet) {
	const mostPackets = 100 // for a stream whose clock stands still
	switch {
	case s.picture != nil:
		s.times = append(s.times, packet.PTS)
		enough := len(s.times) >= rateVideoPackets || s.codec == capture.JPEG && len(s.times) >= rateJPEGs
		if enough && packet.PTS-s.times[0] >= rateSpan || len(s.times) >= mostPackets {
			s.stop()
		}
	case s.failures < maxDecodeFailures:
		if err := s.decode(packet); err != nil {
			s.fail(err)
		}
	}
}

func (s *sampler) decode(packet capture.Packet) (err error) {
	if s.codec = packet.Codec; s.video == nil {
		// The CPU goes first, so that a test takes nothing from the cameras on the card.
		options := decode.VideoOptions{Pool: s.pool}
		if s.video, err = s.finder.openVideo(packet.Codec, options); err != nil {
			if options.GPU = s.finder.GPU(); options.GPU != nil {
				s.video, err = s.finder.openVideo(packet.Codec, options)
			}
		}
		if err != nil {
			return err
		}
	}
	return s.video.Decode(packet, s.keep)
}

func (s *sampler) fail(err error) {
	s.decodeErr = err
	if s.failures++; s.failures >= maxDecodeFailures && s.picture == nil {
		s.stop()
	}
}

func (s *sampler) keep(frame decode.Frame) {
	defer frame.Release()
	if s.picture != nil {
		return
	}
	var err error
	if s.picture, err = frame.Picture(decode.Fit{}); err != nil {
		s.fail(err)
		return
	}
	s.limit.Reset(s.finder.rateTimeout)
}

// rate is 0 if it is unknown. JPEGs are timed by their arrival, which is uneven, so they take the mean step. Video
// takes the median, as pictures that are sent out of order leave holes at either end.
func rate(codec capture.Codec, times []time.Duration) float64 {
	var steps []time.Duration
	slices.Sort(times)
	for i := 1; i < len(times); i++ {
		steps = append(steps, times[i]-times[i-1])
	}
	if len(steps) == 0 {
		return 0
	}
	slices.Sort(steps)
	step := steps[(len(steps)-1)/2]
	if codec == capture.JPEG {
		step = (times[len(times)-1] - times[0]) / time.Duration(len(steps))
	}
	if step == 0 {
		return 0
	}
	return math.Round(10/step.Seconds()) / 10
}

func preview(picture *vision.Picture) ([]byte, error) {
	canvas, err := still.Shrink(picture, previewSide)
	if err != nil {
		return nil, err
	}
	return still.JPEG(canvas, previewQuality)
}
