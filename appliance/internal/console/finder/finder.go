// Package finder helps an installer to add a camera: it finds cameras, and tries one before it is saved.
package finder

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"gantry/appliance/internal/access"
	"gantry/appliance/internal/console/reply"
	"gantry/appliance/internal/onvif"
	"gantry/appliance/internal/sources"
	"gantry/capture"
	"gantry/pipeline/decode"
)

const (
	probesAtOnce, searchesAtOnce = 4, 2
	// probeTimeout outlasts a dial, and the 10 s that cameras which save bandwidth leave between keyframes.
	probeTimeout = 15 * time.Second
	// rateTimeout runs from the picture. A stream that is slow to follow it up has a rough rate, or none.
	rateTimeout = 3 * time.Second
)

// Options are a Finder's ties to the running box.
type Options struct {
	// Inherited returns the source that a camera with only this URL would have, by camera_defaults.
	Inherited func(url string) sources.Config
	// GPU returns the card's decoders, or nil. They are asked only if the CPU has none.
	GPU func() *decode.GPU
	Log *slog.Logger
}

// Finder answers the routes. All its work is done within a request, and ends with it.
type Finder struct {
	Options
	probes, searches chan struct{}

	// Tests replace these.
	probeTimeout, rateTimeout time.Duration
	openVideo                 func(capture.Codec, decode.VideoOptions) (decode.Video, error)
	search                    func(context.Context, onvif.Options) (onvif.Result, error)
}

// New contacts nothing.
func New(options Options) *Finder {
	return &Finder{
		Options: options, probes: make(chan struct{}, probesAtOnce), searches: make(chan struct{}, searchesAtOnce),
		probeTimeout: probeTimeout, rateTimeout: rateTimeout, openVideo: decode.OpenVideo, search: onvif.Discover,
	}
}

// Routes are for administrators alone, as they make the box connect to an address of the caller's choice.
func (f *Finder) Routes(handle func(pattern string, needs access.Role, h http.Handler)) {
	handle("POST /v1/console/probe", access.Administer, limited(f.probes, "connection tests", f.serveProbe))
	handle("POST /v1/console/discover", access.Administer, limited(f.searches, "searches", f.serveDiscover))
}

func limited(running chan struct{}, what string, serve http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		select {
		case running <- struct{}{}:
			defer func() { <-running }()
			serve(w, r)
		default:
			reply.Error(w, http.StatusTooManyRequests, fmt.Sprintf("%d %s are running, which is the limit; try again when one has ended", cap(running), what))
		}
	}
}
