// Package mjpeg reads MJPEG cameras over HTTP and HTTPS.
package mjpeg

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"time"

	"gantry/capture"
	"gantry/capture/internal/dial"
	"gantry/capture/internal/fold"
	"gantry/capture/internal/jpegscan"
)

// unlabelledJunk is how far a body that does not say it is multipart is searched for its first picture.
const unlabelledJunk = 64 << 10

// Source is a capture.Source. It waits for pictures as long as its context lasts; capture.Supervise adds the deadline.
type Source struct {
	// URL holds the login, if there is one, in its User.
	URL *url.URL
	// Log may be nil.
	Log *slog.Logger

	damage fold.Log
}

// Stream implements capture.Source. Pictures carry no clock, so PTS is the time of arrival.
func (s *Source) Stream(ctx context.Context, deliver func(capture.Packet)) error {
	// No proxy: one set for downloads does not lead to the plant's cameras.
	transport := &http.Transport{DialContext: dial.Camera, DisableCompression: true, MaxResponseHeaderBytes: 64 << 10}
	defer transport.CloseIdleConnections()
	response, err := get(ctx, transport, s.URL)
	if err == nil {
		defer response.Body.Close()
		err = s.read(response, deliver)
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return dial.Explain(err)
}

func (s *Source) read(response *http.Response, deliver func(capture.Packet)) error {
	kind, _, _ := strings.Cut(strings.ToLower(response.Header.Get("Content-Type")), ";")
	if strings.HasPrefix(kind, "image/") && response.ContentLength > 0 && response.ContentLength <= jpegscan.MaxPicture {
		return errors.New("this URL gives one still picture; use the URL of the camera's MJPEG or RTSP stream")
	}
	scanner := jpegscan.New(response.Body)
	labelled := strings.HasPrefix(kind, "multipart/")
	if !labelled {
		scanner.MaxJunk = unlabelledJunk
	}
	var first time.Time
	for gap := true; ; {
		picture, err := scanner.Next()
		switch {
		case errors.Is(err, jpegscan.ErrDamaged):
			s.damage.Warn(s.Log, "picture dropped", err)
			gap = true
			continue
		case err != nil && first.IsZero() && (!labelled || errors.Is(err, jpegscan.ErrNoPicture)):
			return fmt.Errorf("this URL gives %.60q with no JPEG pictures in it; use the URL of the camera's MJPEG or RTSP stream", kind)
		case err != nil:
			return err
		}
		now := time.Now()
		if first.IsZero() {
			first, scanner.MaxJunk = now, jpegscan.MaxPicture
		}
		deliver(capture.Packet{Codec: capture.JPEG, Data: picture, Keyframe: true, AfterGap: gap, PTS: now.Sub(first), Received: now})
		gap = false
	}
}
