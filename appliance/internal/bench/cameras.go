package bench

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"gantry/appliance/internal/broker"
	"gantry/appliance/internal/simulate"
	"gantry/appliance/internal/sources"
	"gantry/capture"
	"gantry/pipeline"
	"gantry/pipeline/count"
)

const (
	// MaxCameras is the most that are simulated.
	MaxCameras = 1024
	// carriedShare is the part of the due frames that a box must analyse to carry its cameras.
	carriedShare = 0.99
	// drainLimit is how long after the window its frames may still come out. Any later count as not analysed.
	drainLimit = 5 * time.Second
	// reorderTime allows for B-frames, which come out after pictures that arrived later.
	reorderTime = 250 * time.Millisecond
)

// usualCounting gives each camera the work of a real one: a zone and a line.
var usualCounting = count.Config{
	Zones: []count.Zone{{Name: "zone", Polygon: count.Polygon{{X: 0, Y: 0.5}, {X: 0.6, Y: 0.5}, {X: 0.6, Y: 1}, {X: 0, Y: 1}}}},
	Lines: []count.Line{{Name: "line", From: count.Point{X: 0.5, Y: 1}, To: count.Point{X: 0.5, Y: 0}}},
}

// CameraOptions describe the simulated site.
type CameraOptions struct {
	// Count is the number of cameras. Zero searches for the most that the box carries.
	Count int
	// FPS is the rate at which each sends. Zero is the clip's own.
	FPS float64
	// AnalyseFPS is the camera setting fps: the most frames analysed each second. Zero means all.
	AnalyseFPS float64
	// Limit is what 99 in 100 of the latencies must stay under.
	Limit time.Duration
	// Broker, unless nil, is published to.
	Broker *broker.Broker
}

// Cameras is what became of the frames that simulated cameras sent.
type Cameras struct {
	Count      int     `json:"count"`
	Protocol   string  `json:"protocol"`
	FPS        float64 `json:"fps"`
	AnalyseFPS float64 `json:"analyse_fps"`
	MQTT       bool    `json:"mqtt"`
	// Received is the frames that arrived.
	Received int `json:"received"`
	// Due is the frames that should have been analysed, by the cameras' clocks, and Share the part of them that was.
	Due   int     `json:"due"`
	Share float64 `json:"share"`
	// Arrival is how far behind its camera's clock a frame's last packet was read. The report's latency starts there.
	Arrival Latency `json:"arrival_ms"`
	LimitMs float64 `json:"p99_limit_ms"`
	Carried bool    `json:"carried"`
}

// Cameras runs the appliance's own path from simulated cameras, and says whether the box carries them.
func (b *Bench) Cameras(ctx context.Context, clip *Clip, options CameraOptions) (*Report, error) {
	width, height, err := b.tryClip(ctx, clip)
	if err != nil {
		return nil, err
	}
	options.FPS = cmp.Or(options.FPS, 1/clip.period.Seconds())
	options.AnalyseFPS = min(cmp.Or(options.AnalyseFPS, options.FPS), options.FPS)
	if due := b.Duration.Seconds() * options.AnalyseFPS; due < fewestDue {
		return nil, fmt.Errorf("%v at %.4g frames a second is too few to judge by; use --duration %v or more",
			b.Duration, options.AnalyseFPS, period(options.AnalyseFPS/fewestDue).Truncate(time.Second)+time.Second)
	}
	try := func(cameras int) (*Report, error) {
		options.Count = cameras
		r, err := b.runSite(ctx, clip, options)
		if err == nil {
			r.Width, r.Height = width, height
		}
		return r, err
	}
	if options.Count > 0 {
		return try(options.Count)
	}
	return search(try, b.Log)
}

func period(fps float64) time.Duration { return time.Duration(float64(time.Second) / fps) }

// runSite starts everything anew, so that one trial leaves no backlog for the next.
func (b *Bench) runSite(ctx context.Context, clip *Clip, options CameraOptions) (*Report, error) {
	simulator, urls, err := b.simulate(ctx, clip, options)
	if err != nil {
		return nil, err
	}
	defer simulator.Close()
	s := newSite(len(urls))
	if options.Broker != nil {
		if s.relay, err = startRelay(ctx, *options.Broker, s, b.Detector.Labels(), warningsOnly(b.Log)); err != nil {
			return nil, err
		}
		defer s.relay.close()
	}
	for i, url := range urls {
		if err := b.connect(s.cameras[i], url, options); err != nil {
			return nil, err
		}
	}
	w, err := b.measure(ctx, load{run: s.run, flowing: s.flowing, open: true, drain: func(ctx context.Context, end time.Time) {
		poll(ctx, drainLimit+2*period(options.AnalyseFPS), func() bool { return s.deliveredPast(end.Add(reorderTime)) })
	}})
	if err != nil {
		return nil, err
	}
	return b.reportSite(s, w, clip.codec, options), nil
}

// simulate serves the clip as it is, since converting it would take processor time from what is measured.
func (b *Bench) simulate(ctx context.Context, clip *Clip, options CameraOptions) (*simulate.Camera, []string, error) {
	config := simulate.Config{Video: clip.path, HTTP: simulate.Off, FPS: options.FPS, Cameras: options.Count, Log: b.Log}
	if clip.codec == capture.JPEG {
		config.RTSP, config.HTTP = simulate.Off, ""
	}
	simulator, err := simulate.Start(ctx, config)
	if err != nil {
		return nil, nil, err
	}
	return simulator, append(simulator.RTSPURLs, simulator.MJPEGURLs...), nil
}

func (b *Bench) connect(c *watchedCamera, url string, options CameraOptions) (err error) {
	if c.source, err = sources.Open(sources.Config{URL: url}, warningsOnly(b.Log)); err != nil {
		return err
	}
	config := pipeline.CameraConfig{
		Name: c.name, Source: c, Detectors: []*pipeline.Detector{b.Detector},
		Pool: b.Engines.Pool(), GPU: b.Engines.Decoders(), Log: warningsOnly(b.Log),
		Counting: usualCounting,
		// A looped clip may look frozen or moved, which must cost the checks' time and not the results.
		View: pipeline.ViewConfig{
			Frozen: pipeline.Warn, Covered: pipeline.Warn, Dark: pipeline.Warn, Blurred: pipeline.Warn, Moved: pipeline.Warn,
		},
	}
	if options.AnalyseFPS < options.FPS {
		config.FPS = options.AnalyseFPS
	}
	c.loop, err = pipeline.NewCamera(config, c)
	return err
}

func (s *site) run(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, c := range s.cameras {
		group.Go(func() error { return c.loop.Run(ctx) })
	}
	return group.Wait()
}
