// Package rtsp reads H.264, H.265 and JPEG cameras over RTSP, with or without TLS.
package rtsp

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"sync/atomic"

	"gantry/capture"
	"gantry/capture/internal/dial"
	"gantry/capture/internal/fold"
	"gantry/capture/internal/login"
	"gantry/capture/internal/redial"
)

// Source is a capture.Source. It waits for pictures as long as its context lasts; capture.Supervise adds the deadline.
type Source struct {
	// URL holds the login, if there is one, in its User.
	URL *url.URL
	// UDP carries the video in datagrams instead of on the RTSP connection.
	UDP bool
	// TLS says which certificates an rtsps:// camera may show. Nil means those that the machine trusts.
	TLS *tls.Config
	// Log may be nil.
	Log *slog.Logger

	damage         fold.Log
	otherKeepAlive atomic.Bool // what earlier sessions have shown: see keepAlive
}

// maxConnections bounds the connections of one Stream: some cameras hang up after each challenge.
const maxConnections = 3

// Stream implements capture.Source. It delivers pictures from before the first keyframe too, as signs of life.
func (s *Source) Stream(ctx context.Context, deliver func(capture.Packet)) error {
	return redial.Run(ctx, deliver, s.connect)
}

func (s *Source) connect(ctx context.Context, deliver func(capture.Packet)) error {
	user := login.New(s.URL.User)
	for connections := 1; ; connections++ {
		visit := &session{source: s, login: user, keepAlive: keepAlive{otherMethod: s.otherKeepAlive.Load()}}
		err := dial.Explain(visit.play(ctx, deliver))
		if visit.keepAlive.sent > 0 {
			s.otherKeepAlive.Store(visit.keepAlive.nextOtherMethod())
		}
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case !visit.challenged || !errors.Is(err, dial.ErrClosed):
			return err
		case connections == maxConnections:
			return fmt.Errorf("%w: the camera hangs up at the login; check the username and password", capture.ErrLoginRefused)
		}
		user.Reconnected()
	}
}

func (s *Source) dropped(cause error) { s.damage.Warn(s.Log, "video data dropped", cause) }
