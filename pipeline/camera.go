package pipeline

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"gantry/capture"
	"gantry/pipeline/decode"
)

// watchInterval is how soon a state that changes by the mere passing of time is reported.
const watchInterval = 100 * time.Millisecond

// Camera turns one source into results and states.
//
// Three stages run side by side, and none waits for the next: intake drains the source, decoding works through
// a backlog of video packets, and analysis takes the one newest frame whenever its turn at a detector comes.
type Camera struct {
	config    CameraConfig
	sink      Sink
	filter    labelFilter
	model     string
	fit       decode.Fit
	openVideo func(capture.Codec, decode.VideoOptions) (decode.Video, error)

	decodeLog, detectLog *foldedLog
	// Each holds a token when its stage may have work.
	packetReady, frameReady chan struct{}
	// lost carries a decoder's word that the GPU has failed, which the detector would never hear with no pictures coming.
	lost chan error

	sinkMu sync.Mutex // keeps the sink's calls in order; taken before mu

	mu        sync.Mutex
	health    *health
	pacer     pacer
	backlog   backlog
	newest    decode.Frame // its Surface is nil when there is none
	connected bool
	stats     Stats
}

// NewCamera checks the config against the detectors' labels. It contacts nothing.
func NewCamera(config CameraConfig, sink Sink) (*Camera, error) {
	var labels, models []string
	var fits []decode.Fit
	for _, detector := range config.Detectors {
		labels, models, fits = append(labels, detector.labels...), append(models, detector.name), append(fits, detector.fit)
	}
	filter, err := newLabelFilter(labels, config)
	if err = errors.Join(config.check(), err); err != nil {
		return nil, fmt.Errorf("camera %s: %w", config.Name, err)
	}
	config.fillDefaults()
	return &Camera{
		config: config, sink: sink, filter: filter, model: strings.Join(models, ","), fit: commonFit(fits),
		openVideo:   decode.OpenVideo,
		decodeLog:   &foldedLog{log: config.Log, message: "cannot decode"},
		detectLog:   &foldedLog{log: config.Log, message: "detection failed"},
		packetReady: make(chan struct{}, 1), frameReady: make(chan struct{}, 1), lost: make(chan error, 1),
		health: newHealth(config.Name, config.PictureTimeout, config.MaxResultAge, time.Now()),
		pacer:  pacer{period: config.period()},
	}, nil
}

// commonFit lets a JPEG be decoded smaller only if every detector allows the same.
func commonFit(fits []decode.Fit) decode.Fit {
	for _, fit := range fits {
		if fit != fits[0] {
			return decode.Fit{}
		}
	}
	return fits[0]
}

// Run works until ctx ends, and nothing it starts outlives it. Call it once. It returns an error, after reporting
// bad quality, only for what a restart of the process must mend: infer.ErrDeviceLost, or a detector that hangs.
func (c *Camera) Run(ctx context.Context) error {
	c.mu.Lock()
	c.health = newHealth(c.config.Name, c.config.PictureTimeout, c.config.MaxResultAge, time.Now())
	starting := c.health.state
	c.mu.Unlock()
	c.sink.State(starting)

	stages, ctx := errgroup.WithContext(ctx)
	stages.Go(func() error {
		capture.Supervise(ctx, c.config.Source, capture.Options{
			PictureTimeout: c.config.PictureTimeout, Log: c.config.Log, Deliver: c.receive, Ended: c.disconnected,
		})
		return nil
	})
	stages.Go(func() error { c.decodeVideo(ctx); return nil })
	stages.Go(func() error { return c.analyse(ctx) })
	stages.Go(func() error { return c.watch(ctx) })
	err := stages.Wait()

	c.update(func() {
		c.health.ended = ReasonStopped
		if err != nil {
			c.health.ended = ReasonDetectorFailed
		}
	})
	if frame, ok := c.takeNewest(); ok {
		frame.Release()
	}
	if err != nil {
		return fmt.Errorf("camera %s: %w", c.config.Name, err)
	}
	return nil
}

// State is the state at this moment. A Sink may call it.
func (c *Camera) State() State {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.health.peek(time.Now())
}

// Stats returns the counters as they stand.
func (c *Camera) Stats() Stats {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.stats
}

// update makes a change under the lock, and tells the sink if the state is then another.
func (c *Camera) update(change func()) {
	c.sinkMu.Lock()
	defer c.sinkMu.Unlock()
	c.mu.Lock()
	change()
	state, changed := c.health.observe(time.Now())
	c.mu.Unlock()
	if changed {
		c.sink.State(state)
	}
}

// count changes the counters under the lock.
func (c *Camera) count(change func(*Stats)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change(&c.stats)
}

// watch reports what comes of nothing happening: silence, old results and a hung detector.
func (c *Camera) watch(ctx context.Context) error {
	ticker := time.NewTicker(watchInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case err := <-c.lost:
			return err
		case <-ctx.Done():
			return nil
		}
		c.update(func() {})
		for _, detector := range c.config.Detectors {
			if err := detector.hung(); err != nil {
				return err
			}
		}
	}
}

func signal(ready chan<- struct{}) {
	select {
	case ready <- struct{}{}:
	default:
	}
}

// await reports false once ctx has ended.
func await(ctx context.Context, ready <-chan struct{}) bool {
	select {
	case <-ready:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
