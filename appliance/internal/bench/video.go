package bench

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"gantry/capture"
	"gantry/pipeline"
	"gantry/pipeline/decode"
)

// VideoOptions say how much video is decoded at once.
type VideoOptions struct {
	// Streams is the number of decoders. Zero means enough to fill every batch.
	Streams int
	// InFlight is the frames of a stream between its decoder and their boxes. With 1, nothing overlaps.
	InFlight int
}

// Video times streams of the clip to boxes, as fast as they go, beside the same decoders with nothing to follow.
func (b *Bench) Video(ctx context.Context, clip *Clip, options VideoOptions) (*Report, error) {
	width, height, err := b.tryClip(ctx, clip)
	if err != nil {
		return nil, err
	}
	options.Streams = cmp.Or(options.Streams, max(b.Detector.Capacity()/options.InFlight, 1))
	var toBoxes, alone tally
	// The boxes go first: their warm-up leaves no tuning to slow the peer down.
	w, err := b.measure(ctx, b.streams(clip, options, &toBoxes, func(frame decode.Frame) (sample, error) { return b.detect(ctx, frame) }))
	if err != nil {
		return nil, err
	}
	peerWindow, err := b.measure(ctx, b.streams(clip, options, &alone, func(frame decode.Frame) (sample, error) {
		return sample{}, b.discard(frame, clip.codec)
	}))
	if err != nil {
		return nil, err
	}
	toBoxes.failures.add(alone.failures.Errors, alone.failures.FirstError)
	r, s, peer := b.newReport("video", w, toBoxes.failures), toBoxes.summarise(w), alone.summarise(peerWindow)
	r.Width, r.Height, r.Streams = width, height, options.Streams
	r.setResults(s)
	b.setDecoders(r, w, clip.codec, uint64(s.count))
	r.Stages = []Stage{{"decode", s.decode}, {"copy", s.copy}}
	if clip.codec == capture.JPEG {
		r.Stages = []Stage{{"decode", s.decode + s.copy}}
	}
	b.addSteps(r, w)
	r.addRest()
	if options.Streams == 1 && options.InFlight == 1 {
		r.setOutsideNetwork()
	}
	r.Beside = &Peer{Name: "decoding alone", PerSecond: peer.perSecond, Ratio: ratio(s.perSecond, peer.perSecond)}
	return r, nil
}

// detect takes over a frame.
func (b *Bench) detect(ctx context.Context, frame decode.Frame) (sample, error) {
	began := time.Now()
	picture, err := frame.Picture(b.Detector.Fit())
	frame.Release()
	if err != nil {
		return sample{}, err
	}
	defer picture.Release()
	copied := time.Since(began)
	found, err := b.Detector.Detect(ctx, picture, pipeline.Thresholds{})
	return sample{copy: copied, boxes: len(found)}, err
}

// discard takes over a frame, and does no more than to see it decoded: a JPEG is not, until its pixels are asked for.
func (b *Bench) discard(frame decode.Frame, codec capture.Codec) error {
	defer frame.Release()
	if codec != capture.JPEG {
		return nil
	}
	picture, err := frame.Picture(b.Detector.Fit())
	if err == nil {
		picture.Release()
	}
	return err
}

func (b *Bench) streams(clip *Clip, options VideoOptions, outcomes *tally, take func(decode.Frame) (sample, error)) load {
	var started atomic.Int64 // a GPU takes seconds to set up dozens of decoders
	flowing := func(since time.Time) bool { return started.Load() == int64(options.Streams) && outcomes.flowing(since) }
	return load{flowing: flowing, run: func(ctx context.Context) error {
		group, ctx := errgroup.WithContext(ctx)
		for range options.Streams {
			s := &stream{clip: clip, outcomes: outcomes, take: take, slots: make(chan struct{}, options.InFlight), group: group}
			s.started = sync.OnceFunc(func() { started.Add(1) })
			group.Go(func() error {
				video, err := b.openVideo(clip.codec)
				if err != nil {
					return err
				}
				defer video.Close()
				return s.play(ctx, video)
			})
		}
		return group.Wait()
	}}
}

// stream is one decoder's loop.
type stream struct {
	clip     *Clip
	outcomes *tally
	take     func(decode.Frame) (sample, error)
	slots    chan struct{} // a semaphore for the frames in flight
	group    *errgroup.Group
	started  func()

	// decoding is the decoder's time, up to resumed, that has not yet been put down to a frame.
	decoding time.Duration
	resumed  time.Time
}

func (s *stream) play(ctx context.Context, video decode.Video) error {
	defer func() { s.outcomes.lose(video.Dropped(), "the decoder dropped pictures as damaged") }()
	for n := 0; ctx.Err() == nil; n++ {
		s.slots <- struct{}{} // wait for room first, so that no decoded frame does
		<-s.slots
		s.resumed = time.Now()
		err := video.Decode(s.clip.packet(n), s.emit)
		s.decoding += time.Since(s.resumed)
		s.started()
		if err != nil {
			if err = s.outcomes.add(sample{}, err); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *stream) emit(frame decode.Frame) {
	decoded := time.Now()
	decoding := s.decoding + decoded.Sub(s.resumed)
	s.slots <- struct{}{}
	s.group.Go(func() error {
		defer func() { <-s.slots }()
		result, err := s.take(frame)
		result.decode, result.took = decoding, decoding+time.Since(decoded)
		return s.outcomes.add(result, err)
	})
	s.decoding, s.resumed = 0, time.Now()
}
