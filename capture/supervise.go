package capture

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync"
	"time"

	"gantry/capture/internal/fold"
	"gantry/capture/internal/redial"
)

const (
	defaultPictureTimeout = 3 * time.Second

	firstPause   = 200 * time.Millisecond
	longestPause = 2 * time.Second

	// Cameras lock an account after a handful of failures. These make five tries in the first half hour.
	firstLoginPause   = 30 * time.Second
	longestLoginPause = 15 * time.Minute

	// redialEvery leaves a camera that returns two of the promised five seconds to answer in.
	redialEvery = 3 * time.Second

	// Some cameras send nothing until their encoder has started, or until its next keyframe. So a silent connection
	// is kept for five timeouts, though it is reported after one. A source that cannot open others beside it gets
	// that patience on every third in a row.
	patientEvery    = 3
	patientTimeouts = 5
)

// Options says how Supervise watches a source and whom it tells. Deliver and Ended are never called at the same time.
type Options struct {
	// PictureTimeout is the longest wait for a packet, from connecting or from the last one. Zero means 3 s.
	PictureTimeout time.Duration
	// Log may be nil.
	Log     *slog.Logger
	Deliver func(Packet)
	// Ended, which may be nil, is told why each time a connection ends or is overdue. It is not called for the end of ctx.
	Ended func(error)
}

// Supervise keeps a source connected until ctx ends. Nothing it starts outlives it.
func Supervise(ctx context.Context, source Source, options Options) {
	if options.PictureTimeout <= 0 {
		options.PictureTimeout = defaultPictureTimeout
	}
	if options.Log == nil {
		options.Log = slog.New(slog.DiscardHandler)
	}
	if options.Ended == nil {
		options.Ended = func(error) {}
	}
	s := supervisor{Options: options, source: source, announce: true}
	s.plan.Every, s.plan.Refused = min(redialEvery, options.PictureTimeout), ErrLoginRefused
	ctx = redial.With(ctx, &s.plan)
	for ctx.Err() == nil {
		c := &connection{supervisor: &s, began: time.Now()}
		err := c.run(ctx)
		if ctx.Err() != nil {
			return
		}
		pause := s.pauseAfter(c, err)
		if !c.overdue || !c.timedOut || !c.first.IsZero() || errors.Is(err, ErrLoginRefused) {
			s.warn("stream ended", err, "retry_in", pause.Round(10*time.Millisecond))
		}
		s.Ended(err)
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
}

type supervisor struct {
	Options
	source Source
	faults fold.Log
	plan   redial.Plan

	announce          bool // the log's last word is not "connected"
	pause, loginPause time.Duration
	silent            int  // connections in a row that timed out with no picture
	slowStarter       bool // the last connection that gave pictures needed patience
}

func (s *supervisor) warn(message string, err error, attrs ...any) {
	s.announce = s.faults.Warn(s.Log, message, err, attrs...) || s.announce
}

func (s *supervisor) pauseAfter(c *connection, err error) time.Duration {
	delivered := !c.first.IsZero()
	if delivered {
		s.loginPause = 0
		s.slowStarter = c.first.Sub(c.began) >= s.PictureTimeout
	}
	if c.timedOut && !delivered {
		s.silent++
	} else {
		s.silent = 0
	}
	if errors.Is(err, ErrLoginRefused) {
		s.loginPause = min(max(4*s.loginPause, firstLoginPause), longestLoginPause)
		return s.loginPause + rand.N(s.loginPause/10)
	}
	// A connection that lasted has been a pause in itself. One that gives a picture and drops has not.
	if time.Since(c.began) >= longestPause {
		s.pause = 0
	}
	s.pause = min(max(2*s.pause, firstPause), longestPause)
	return s.pause - rand.N(s.pause/2)
}

// connection is one call of Source.Stream under the picture deadline.
type connection struct {
	*supervisor
	began    time.Time
	timedOut bool
	overdue  bool // its silence is in the log

	mu          sync.Mutex // held around Deliver and Ended, so a receiver's own time is not taken for silence
	first, last time.Time
}

func (c *connection) run(ctx context.Context) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	done := make(chan error, 1)
	go func() { done <- c.source.Stream(ctx, c.deliver) }()

	deadline := time.NewTimer(c.PictureTimeout)
	defer deadline.Stop()
	for {
		select {
		case err := <-done:
			if err == nil {
				err = errors.New("the stream ended")
			}
			return err
		case <-deadline.C:
			wait, err := c.check(ctx)
			if err != nil {
				c.timedOut = true
				cancel(err)
				if last := <-done; errors.Is(last, ErrLoginRefused) {
					return last
				}
				return err
			}
			deadline.Reset(wait)
		}
	}
}

func (c *connection) deliver(packet Packet) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.first.IsZero() {
		c.first = time.Now()
		if c.announce {
			c.announce = false
			c.Log.Info("stream connected", "codec", packet.Codec)
		}
	}
	c.Deliver(packet)
	c.last = time.Now()
}

// check returns when to look again, or the error with which to give the connection up.
func (c *connection) check(ctx context.Context) (time.Duration, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.first.IsZero() {
		if left := c.PictureTimeout - time.Since(c.last); left > 0 {
			return left, nil
		}
		return 0, fmt.Errorf("no picture for %v", c.PictureTimeout)
	}
	err := fmt.Errorf("no picture within %v of connecting", c.PictureTimeout)
	patient := c.plan.Followed() || c.slowStarter || (c.silent+1)%patientEvery == 0
	if !patient || time.Since(c.began) >= patientTimeouts*c.PictureTimeout || ctx.Err() != nil {
		return 0, err
	}
	if !c.overdue {
		c.overdue = true
		c.warn("stream overdue", err)
	}
	c.Ended(err)
	return c.PictureTimeout, nil
}
