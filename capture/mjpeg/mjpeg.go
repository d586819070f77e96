// Package mjpeg reads cameras that give JPEG pictures over HTTP and HTTPS: as an MJPEG stream, or one for each request.
package mjpeg

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net/url"
	"time"

	"gantry/capture"
	"gantry/capture/internal/dial"
	"gantry/capture/internal/fold"
	"gantry/capture/internal/redial"
)

const (
	defaultInterval = 200 * time.Millisecond
	// A busy camera fails a request for a still picture now and then. It is down after this many in a row.
	maxMisses = 3
	missPause = 200 * time.Millisecond
)

// Source is a capture.Source. It waits for pictures as long as its context lasts; capture.Supervise adds the deadline.
type Source struct {
	// URL holds the login, if there is one, in its User.
	URL *url.URL
	// Interval is the time from one request to the next, if the URL gives a still picture. Zero means 200 ms.
	Interval time.Duration
	// TLS says which certificates to trust. Nil means those that the machine does.
	TLS *tls.Config
	// Log may be nil.
	Log *slog.Logger

	damage fold.Log
}

// Stream implements capture.Source. Pictures carry no clock, so PTS is the time of arrival.
func (s *Source) Stream(ctx context.Context, deliver func(capture.Packet)) error {
	return redial.Run(ctx, deliver, s.connect)
}

func (s *Source) connect(ctx context.Context, deliver func(capture.Packet)) error {
	client, err := newClient(s.URL, s.TLS)
	if err != nil {
		return err
	}
	defer client.close()
	v := &visit{source: s, client: client, interval: cmp.Or(s.Interval, defaultInterval), deliver: deliver, gap: true}
	err = v.poll(ctx)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return err
}

// visit is one call of Stream.
type visit struct {
	source   *Source
	client   *client
	interval time.Duration
	deliver  func(capture.Packet)

	polled bool // the URL has given a still picture
	first  time.Time
	gap    bool
}

// poll asks again for as long as the answers are still pictures, with one request under way at most.
func (v *visit) poll(ctx context.Context) error {
	for due, misses := time.Now(), 0; ; {
		switch err := dial.Explain(v.fetch(ctx)); {
		case err == nil:
			v.polled, misses = true, 0
			if due = due.Add(v.interval); time.Until(due) < 0 {
				due = time.Now() // a slow answer is not made up for with a burst
			}
		case !v.polled || misses+1 == maxMisses || errors.Is(err, capture.ErrLoginRefused) || ctx.Err() != nil:
			return err
		default:
			v.dropped(err)
			due, misses = time.Now().Add(missPause), misses+1
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(time.Until(due)):
		}
	}
}

func (v *visit) emit(picture []byte) {
	now := time.Now()
	if v.first.IsZero() {
		v.first = now
	}
	v.deliver(capture.Packet{Codec: capture.JPEG, Data: picture, Keyframe: true, AfterGap: v.gap, PTS: now.Sub(v.first), Received: now})
	v.gap = false
}

func (v *visit) dropped(cause error) {
	v.source.damage.Warn(v.source.Log, "picture dropped", cause)
	v.gap = true
}
