package pipeline

import (
	"log/slog"
	"time"

	"gantry/capture"
	"gantry/pipeline/tensor"
)

// CameraConfig describes one camera. Name, Source, Detectors and Pool are required.
type CameraConfig struct {
	Name   string
	Source capture.Source
	// Detectors each see every analysed picture.
	Detectors []*Detector
	// FPS is the most pictures analysed each second. 0 means no cap.
	FPS float64
	// Confidence is the score that a box must exceed, unless LabelConfidence has its label. 0 leaves it to the model.
	Confidence      float32
	LabelConfidence map[string]float32
	// IoU is the overlap above which the weaker of two boxes is dropped. 0 leaves it to the model.
	IoU float32
	// Classes are the labels to report. Empty means all that the detectors know.
	Classes []string
	// PictureTimeout is the silence after which the camera is offline, and is connected anew. 0 means 4 s.
	PictureTimeout time.Duration
	// MaxResultAge is the age past which a result is stale. 0 means 5 s, or three periods of FPS if that is longer.
	MaxResultAge time.Duration
	Pool         *tensor.Pool
	// Log may be nil. The camera adds its name.
	Log *slog.Logger
}
