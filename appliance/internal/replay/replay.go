// Package replay runs a recording, or a file of detections, through one camera's rules and prints the events.
package replay

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"time"

	"gantry/appliance/internal/feed"
	"gantry/pipeline"
)

// epoch stands where a live event names its store, so that no replayed event can be taken for a real one.
const epoch = "replay"

// Options describe one run.
type Options struct {
	Camera pipeline.CameraConfig
	// Events gets a line of JSON for each event, and Summary a table at the end.
	Events, Summary io.Writer
	// Tracks gets MOT rows, unless it is nil.
	Tracks io.Writer
	Log    *slog.Logger
}

// run is the pipeline's sink.
type run struct {
	Options
	pipeline *pipeline.Replay
	numberer *feed.Numberer
	tracks   *bufio.Writer
	summary  summary
	// pictures says that there is a picture whose quality can change.
	pictures bool

	frame int
	at    time.Duration
	err   error // the first in writing
}

// start needs labels only if the camera has no detectors.
func start(options Options, labels []string) (*run, error) {
	r := &run{Options: options, numberer: feed.NewNumberer(epoch), pictures: len(options.Camera.Detectors)+len(options.Camera.Readings) > 0}
	if r.Tracks != nil {
		r.tracks = bufio.NewWriter(r.Tracks)
	}
	r.Camera.Log = r.Log
	r.Camera.View.File = "" // the live camera's accepted view is neither read nor changed
	var err error
	// From this start, an event's time of day reads as its place in the recording.
	r.pipeline, err = pipeline.NewReplay(r.Camera, labels, time.Unix(0, 0).UTC(), r)
	return r, err
}

// step has analyse hand one frame to the pipeline, and writes its tracks.
func (r *run) step(ctx context.Context, frame int, at time.Duration, analyse func() error) error {
	r.summary.advance(at - r.at)
	r.frame, r.at = frame, at
	if err := analyse(); err != nil {
		return fmt.Errorf("frame %d: %w", frame, err)
	}
	for _, d := range r.pipeline.Tracks() {
		r.summary.lastTrack = max(r.summary.lastTrack, d.Track)
		if r.tracks != nil {
			if err := writeRow(r.tracks, frame, d); err != nil {
				return fmt.Errorf("write the tracks: %w", err)
			}
		}
	}
	return cmp.Or(r.err, ctx.Err())
}

// finish keeps what a run that ended with err has found so far.
func (r *run) finish(err error) error {
	r.pipeline.Close()
	err = cmp.Or(err, r.err)
	if r.tracks != nil {
		if flushErr := r.tracks.Flush(); flushErr != nil {
			err = cmp.Or(err, fmt.Errorf("write the tracks: %w", flushErr))
		}
	}
	if r.summary.frames > 0 {
		r.summary.write(r.Summary, r.Camera.Counting, r.at)
	}
	return err
}

func (r *run) Detections(result pipeline.Result) {
	for _, event := range result.Events {
		r.summary.count(event)
		r.print(r.numberer.Event(r.Camera.Name, result.Time, event))
	}
}

func (r *run) State(state pipeline.State) {
	r.summary.state(state)
	if !r.pictures {
		return
	}
	if event, changed := r.numberer.Quality(state); changed {
		r.print(event)
	}
}

// print adds the place in the recording to the event's own fields.
func (r *run) print(event feed.Event) {
	line, err := json.Marshal(event)
	if err == nil {
		line = bytes.TrimSuffix(line, []byte("}"))
		_, err = r.Events.Write(fmt.Appendf(line, `,"frame":%d,"position_s":%.3f}`+"\n", r.frame, r.at.Seconds()))
	}
	if err != nil {
		r.err = cmp.Or(r.err, fmt.Errorf("write the events: %w", err))
	}
}
