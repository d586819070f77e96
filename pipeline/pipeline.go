// Package pipeline runs cameras: it decodes their packets, takes turns at shared detectors,
// and reports what each camera sees and whether that can be believed.
package pipeline

import (
	"time"

	"gantry/pipeline/count"
	"gantry/pipeline/vision"
)

// Sink receives a camera's output. One camera makes one call at a time, and no call may block.
type Sink interface {
	// Detections is called for each analysed picture.
	Detections(Result)
	// State is called when anything in it changes but its times: first with ReasonStarting, last with ReasonStopped,
	// or with ReasonDetectorFailed if that ended the camera.
	State(State)
}

// Result is what was found in one picture.
type Result struct {
	Camera string
	// Frame numbers the camera's analysed pictures from 1.
	Frame uint64
	// Time is when the picture's last byte arrived, and Latency how long after that the result was ready.
	Time    time.Time
	Latency time.Duration
	// PTS is the picture's time on the stream's own clock.
	PTS           time.Duration
	Width, Height int
	// Model names the detectors, joined by commas.
	Model string
	// Detections is best first, and never nil. The sink may keep it.
	Detections []vision.Detection
	// Events is what this picture caused, in order. The sink may keep it.
	Events []count.Event
	// Unchanged says that the motion gate spared the models this picture, so the boxes are those of an earlier one.
	Unchanged bool
	// Picture is borrowed for the call: a sink that wants it for longer calls its Share.
	// A JPEG may have been decoded at less than Width x Height. It is nil for a Replay of detections.
	Picture *vision.Picture
}

// Stats counts what has become of a camera's pictures. Every counter only rises.
type Stats struct {
	// Received counts the compressed pictures that arrived, and ReceivedBytes their size.
	Received, ReceivedBytes uint64
	// Analysed counts results, and Unchanged those of them for which the motion gate spared the models.
	Analysed, Unchanged uint64
	// Skipped counts pictures left out for the FPS cap, or because their connection had ended. It is no sign of load.
	Skipped uint64
	// Shed counts pictures that the FPS cap admitted, but that gave way to a newer one while the models were busy.
	Shed uint64
	// Expired counts pictures dropped for being older than MaxFrameAge.
	Expired uint64
	// Overflowed counts pictures dropped because video decoding fell behind.
	Overflowed uint64
	// Unreferenced counts pictures dropped between joining, a loss or damage and the next keyframe.
	Unreferenced uint64
	// DecodeErrors and DetectErrors count pictures that failed at those steps.
	DecodeErrors, DetectErrors uint64
	// Gaps counts losses within a connection, and Disconnects the connections that ended or were never made.
	Gaps, Disconnects uint64
	// LastResult is the Time of the newest result, and zero before the first.
	LastResult time.Time
	// Shedding says that pictures were shed, expired or overflowed within the last 10 s.
	Shedding bool
}
