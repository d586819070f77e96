package replay

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"gantry/pipeline/vision"
)

// longestRecording keeps media time far from the end of its range.
const longestRecording = 365 * 24 * time.Hour

// Recording is a file of detections, with what the file does not say.
type Recording struct {
	Rows          []Row
	Width, Height int
	FPS           float64
	// Labels stand in for a model's: Label, and any other that the config names, which then never occurs.
	Labels []string
}

// Detections replays every frame up to the last that has a row. A frame with no rows has no objects.
func Detections(ctx context.Context, recording Recording, options Options) error {
	rows := recording.Rows
	first, last := 1, 0
	if len(rows) > 0 {
		first, last = min(rows[0].Frame, 1), rows[len(rows)-1].Frame
	}
	if float64(last)/recording.FPS > longestRecording.Seconds() {
		return fmt.Errorf("%d frames at %g a second last over a year; check --fps", last, recording.FPS)
	}
	recording.warn(options.Log)
	if classes := options.Camera.Classes; len(classes) > 0 && !slices.Contains(classes, Label) {
		options.Log.Warn("every row is a person, which the camera's classes leave out; add person to them", "classes", classes)
	}
	r, err := start(options, recording.Labels)
	if err != nil {
		return err
	}
	var found []vision.Detection
	for frame := first; frame <= last && err == nil; frame++ {
		found = found[:0]
		for ; len(rows) > 0 && rows[0].Frame == frame; rows = rows[1:] {
			if box, ok := recording.clip(rows[0].Box); ok && rows[0].Score > 0 {
				found = append(found, vision.Detection{Label: Label, Score: min(rows[0].Score, 1), Box: box})
			}
		}
		at := time.Duration(float64(frame-first) * float64(time.Second) / recording.FPS)
		err = r.step(ctx, frame, at, func() error {
			r.pipeline.Detections(at, recording.Width, recording.Height, found)
			return nil
		})
	}
	return r.finish(err)
}

// clip reports whether any of the box is left.
func (r Recording) clip(box [4]float32) ([4]float32, bool) {
	limits := [2]float32{float32(r.Width), float32(r.Height)}
	for i := range box {
		box[i] = min(max(box[i], 0), limits[i%2])
	}
	return box, box[2] > box[0] && box[3] > box[1]
}

// warn names what would otherwise show only as wrong counts.
func (r Recording) warn(log *slog.Logger) {
	var outside, tiny, overOne int
	for _, row := range r.Rows {
		if _, ok := r.clip(row.Box); !ok {
			outside++
		}
		if max(row.Box[2]-row.Box[0], row.Box[3]-row.Box[1]) <= 1 {
			tiny++
		}
		if row.Score > 1 {
			overOne++
		}
	}
	switch {
	case len(r.Rows) == 0:
		log.Warn("the file of detections has no rows")
	case tiny == len(r.Rows):
		log.Warn("no box is larger than a pixel; give boxes in pixels, not fractions")
	case outside > 0:
		log.Warn("leaving out boxes with no area inside the picture; check --size", "boxes", outside, "of", len(r.Rows))
	}
	if overOne > 0 {
		log.Warn("taking confidences above 1 as 1; scale them from 0 to 1 for the camera's confidence to apply", "boxes", overOne)
	}
}
