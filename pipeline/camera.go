package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"gantry/capture"
	"gantry/pipeline/decode"
	"gantry/pipeline/infer"
	"gantry/pipeline/vision"
)

const (
	// watchInterval is how soon a state that changes by the mere passing of time is reported.
	watchInterval = 100 * time.Millisecond
	// stopLimit is how long an ended camera waits for its stages. A native call cannot be cancelled.
	stopLimit = 5 * time.Second
)

// Camera turns one source into results and states.
//
// Three stages run side by side, and none waits for the next: intake drains the source, decoding works through
// a backlog of video packets, and analysis takes the one newest frame whenever its turn at a detector comes.
type Camera struct {
	config    CameraConfig
	sink      Sink
	openVideo func(capture.Codec, decode.VideoOptions) (decode.Video, error)
	models    []*served // the detectors, and then the readings' classifiers
	created   time.Time

	// These belong to the analysis stage.
	observer *observer
	clock    mediaClock
	found    [][]vision.Detection
	classes  []Class
	turn     *turn // that it has or has asked for, or nil

	decodeLog, detectLog *foldedLog
	// Each holds a token when its stage may have work.
	packetReady, frameReady chan struct{}
	// lost carries a decoder's or a detector's word that the GPU has failed.
	lost chan error

	sinkMu sync.Mutex // keeps the sink's calls in order; taken before mu

	mu      sync.Mutex
	health  *health
	pacer   pacer
	backlog backlog
	newest  decode.Frame // its Surface is nil when there is none
	age     ageLimit
	// busy says that the analysis is waiting for a model or running one, and holding that its picture may be replaced.
	busy, holding   bool
	connected       bool
	connectionError string
	stats           Stats
	lastShed        time.Time
	// decoding and copying are when the decoder's calls now running began, or zero.
	decoding, copying time.Time
}

// NewCamera checks the config against the detectors' labels. It contacts nothing.
func NewCamera(config CameraConfig, sink Sink) (*Camera, error) {
	if err := config.check(); err != nil {
		return nil, fmt.Errorf("camera %s: %w", config.Name, err)
	}
	config.fillDefaults()
	for _, model := range config.models() {
		if err := model.follow(); err != nil {
			return nil, fmt.Errorf("camera %s: %w", config.Name, err)
		}
	}
	observer, err := newObserver(config, nil)
	if err != nil {
		return nil, fmt.Errorf("camera %s: %w", config.Name, err)
	}
	return &Camera{
		config: config, sink: sink, observer: observer, models: config.models(), created: time.Now(),
		openVideo:   decode.OpenVideo,
		decodeLog:   &foldedLog{log: config.Log, message: "cannot decode"},
		detectLog:   &foldedLog{log: config.Log, message: "detection failed"},
		packetReady: make(chan struct{}, 1), frameReady: make(chan struct{}, 1), lost: make(chan error, 1),
		health: newHealth(&config, time.Now()),
		pacer:  pacer{period: config.period()},
		age:    newAgeLimit(&config),
	}, nil
}

// AcceptView takes what the camera sees now for its right view, which ends ReasonMoved. Any goroutine may call it.
func (c *Camera) AcceptView() { c.observer.view.accept() }

// Run works until ctx ends. Call it once. It returns an error, after reporting bad quality, only for what a restart
// of the process must mend: infer.ErrDeviceLost, or a decoder or detector that hangs. Nothing that it starts
// outlives it, but for a call that hangs.
func (c *Camera) Run(ctx context.Context) error {
	c.mu.Lock()
	c.health = newHealth(&c.config, time.Now())
	starting := c.health.state
	c.mu.Unlock()
	c.sink.State(starting)

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		c.runStages(ctx)
	}()
	err := c.watch(ctx)
	cancel()
	// This comes before the wait: with nobody watching, a good state would last as long as a stage is stuck.
	c.update(func() {
		c.health.ended = ReasonStopped
		if err != nil {
			c.health.ended = ReasonDetectorFailed
		}
	})
	select {
	case <-ended:
	case <-time.After(stopLimit):
		err = cmp.Or(err, fmt.Errorf("its source or decoder has hung, and did not stop within %v", stopLimit))
	}
	if err != nil {
		return fmt.Errorf("camera %s: %w", c.config.Name, err)
	}
	return nil
}

func (c *Camera) runStages(ctx context.Context) {
	var stages sync.WaitGroup
	stages.Go(func() { c.decodeVideo(ctx) })
	stages.Go(func() { c.analyse(ctx) })
	capture.Supervise(ctx, c.config.Source, capture.Options{
		PictureTimeout: c.config.PictureTimeout, Log: c.config.Log, Deliver: c.receive, Ended: c.disconnected,
	})
	stages.Wait()
	c.observer.view.close()
	if frame, ok := c.takeNewest(); ok {
		frame.Release()
	}
}

// noteLost reports whether an error is the loss of the GPU, and if so has watch end the camera.
func (c *Camera) noteLost(err error) bool {
	if !errors.Is(err, infer.ErrDeviceLost) {
		return false
	}
	select {
	case c.lost <- err:
	default:
	}
	return true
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
	stats := c.stats
	stats.Shedding = time.Since(c.lastShed) < behindFor
	return stats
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

// watch reports what comes of nothing happening: silence, old results and a hung decoder or detector.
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
		var hung bool
		c.update(func() { hung = overdue(c.decoding) || overdue(c.copying) })
		if hung {
			return fmt.Errorf("the decoder has hung: one picture has taken over %v; restart the program", infer.HangLimit)
		}
		for _, model := range c.models {
			if err := model.hung(); err != nil {
				return err
			}
		}
	}
}

func overdue(began time.Time) bool { return !began.IsZero() && time.Since(began) > infer.HangLimit }

// timing shows watch when a call into the decoder began, until the function that it returns is called.
func (c *Camera) timing(began *time.Time) (done func()) {
	set := func(to time.Time) {
		c.mu.Lock()
		defer c.mu.Unlock()
		*began = to
	}
	set(time.Now())
	return func() { set(time.Time{}) }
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
