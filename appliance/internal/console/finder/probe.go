package finder

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"path"
	"regexp"
	"strings"

	"gantry/appliance/internal/console/reply"
	"gantry/appliance/internal/sources"
	"gantry/capture"
)

var cameraScheme = regexp.MustCompile(`(?i)^(?:rtsps?|https?)://`)

type probeRequest struct {
	URL         string `json:"url"`
	Username    string `json:"username"`
	Password    string `json:"password"`
	Fingerprint string `json:"fingerprint"`
	// DefaultLogin allows the login of camera_defaults to be sent to the address.
	DefaultLogin bool `json:"default_login"`
}

// outcome is the answer to a test. What was not learnt is left out.
type outcome struct {
	OK bool `json:"ok"`
	// With OK, a finding is a warning.
	finding
	Codec  capture.Codec `json:"codec,omitempty"`
	Width  int           `json:"width,omitempty"`
	Height int           `json:"height,omitempty"`
	FPS    float64       `json:"fps,omitempty"`
	// Picture is a JPEG made from decoded pixels, so it has none of the camera's own bytes.
	Picture []byte `json:"picture,omitempty"`
}

func (f *Finder) serveProbe(w http.ResponseWriter, r *http.Request) {
	var request probeRequest
	if reply.Decode(w, r, &request) {
		reply.JSON(w, http.StatusOK, f.probe(r.Context(), request))
	}
}

// probe calls the source once. The appliance's own loop would try again, and a camera counts each refused login.
func (f *Finder) probe(ctx context.Context, request probeRequest) outcome {
	source, err := f.open(request)
	if err != nil {
		return outcome{finding: finding{Code: "bad_url", Problem: "This is not a camera's address.", Advice: sentence(err.Error())}}
	}
	result, err := f.sample(ctx, source)
	if err != nil && ctx.Err() == nil {
		f.Log.Info("connection test failed", "url", sources.Redact(request.URL), "err", err)
	}
	return result
}

// open takes no file. Its errors repeat nothing that was typed.
func (f *Finder) open(request probeRequest) (capture.Source, error) {
	url := strings.TrimSpace(request.URL)
	usb := strings.HasPrefix(url, "/dev/") && sources.IsLive(url) && path.Clean(url) == url
	if !usb && !cameraScheme.MatchString(url) {
		return nil, errors.New("begin it with rtsp://, rtsps://, http:// or https://, or name a USB camera such as /dev/video0; " +
			"if you know only the IP address, ask it for its streams")
	}
	settings := f.Inherited(url)
	if !request.DefaultLogin {
		settings.Username, settings.Password = "", ""
	}
	settings.Username, settings.Password = cmp.Or(request.Username, settings.Username), cmp.Or(request.Password, settings.Password)
	if request.Fingerprint != "" {
		settings.Trust = sources.Trust{Fingerprint: request.Fingerprint}
	}
	source, err := sources.Open(settings, nil)
	return source, cmp.Or(errors.Unwrap(err), err) // the outer error quotes the URL
}
