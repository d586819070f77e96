package pipeline

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"gantry/capture"
	"gantry/pipeline/count"
	"gantry/pipeline/decode"
	"gantry/pipeline/tensor"
)

const (
	// defaultPictureTimeout leaves a second to spare on the promise to report a stopped camera within five.
	defaultPictureTimeout = 4 * time.Second
	defaultMaxResultAge   = 5 * time.Second
	defaultMaxFrameAge    = 2 * time.Second
	// lowestFPS is about one picture a day.
	lowestFPS = 1e-5
)

// Priority orders cameras when there is too much to do. A camera gets only the time that those above it leave.
type Priority int

// The priorities.
const (
	PriorityLow    Priority = -1
	PriorityNormal Priority = 0
	PriorityHigh   Priority = 1
)

// CameraConfig describes one camera. Name, Source, Pool and a detector or a reading are required.
type CameraConfig struct {
	Name   string
	Source capture.Source
	// Detectors each see every analysed picture.
	Detectors []*Detector
	// Readings are the classifiers to run on it.
	Readings []Reading
	// FPS is the most pictures analysed each second. 0 means no cap.
	FPS float64
	// Confidence is the score that a box must exceed, unless LabelConfidence has its label.
	// 0 leaves it to the model, or means 0.25 beside a LabelConfidence.
	Confidence      float32
	LabelConfidence map[string]float32
	// IoU is the overlap above which the weaker of two boxes is dropped. 0 leaves it to the model.
	IoU float32
	// Classes are the labels to report. Empty means all that the detectors know.
	Classes []string
	// Counting holds the zones, lines, rules, masks and size limits. Their classes must be among the camera's.
	Counting count.Config
	// View sets the picture checks. Its zero value has them all off.
	View ViewConfig
	// Packets, which may be nil, is called with each packet as it arrives. It must not block, or change Data.
	Packets func(capture.Packet)
	// Looks, which may be nil, is called after each run of a model, for a Shadow. It must not block.
	Looks func(Look)
	// PictureTimeout is the silence after which the camera is offline, and is connected anew. 0 means 4 s.
	PictureTimeout time.Duration
	// MaxResultAge is the age past which a result is stale.
	// 0 means the longest of 5 s, three periods of FPS, and a second more than PictureTimeout.
	MaxResultAge time.Duration
	// Priority decides who is analysed when the detectors cannot keep up with every camera.
	Priority Priority
	// MaxFrameAge is how long after its arrival a picture's analysis may still begin. An older one is dropped.
	// 0 means 2 s, or for a slow camera the time of five of its pictures, up to MaxResultAge.
	MaxFrameAge time.Duration
	// MotionGate spares the models the pictures in which nothing has changed. Nil analyses them all.
	MotionGate *MotionGate
	// ColorRange is for a camera whose video states the wrong range, or none.
	ColorRange decode.Range
	Pool       *tensor.Pool
	// GPU decodes what it can. Nil leaves that to the CPU.
	GPU *decode.GPU
	// Log may be nil. The camera adds its name.
	Log *slog.Logger
}

func (c *CameraConfig) check() error {
	if c.Name == "" || c.Source == nil || len(c.Detectors)+len(c.Readings) == 0 || c.Pool == nil {
		return errors.Join(errors.New("a name, a source, a detector and a pool are required"), c.checkSettings())
	}
	return c.checkSettings()
}

func (c *CameraConfig) checkSettings() error {
	faults := []error{checkFraction("confidence", c.Confidence), checkFraction("iou", c.IoU)}
	if paced := c.FPS >= lowestFPS; !paced && c.FPS != 0 {
		faults = append(faults, fmt.Errorf("fps is %g; use %g or more, or 0 for no cap", c.FPS, lowestFPS))
	}
	if c.PictureTimeout < 0 || c.MaxResultAge < 0 || c.MaxFrameAge < 0 {
		faults = append(faults, errors.New("a time limit is negative; use 0 for its default"))
	}
	if c.Priority < PriorityLow || c.Priority > PriorityHigh {
		faults = append(faults, fmt.Errorf("priority is %d; use PriorityLow, PriorityNormal or PriorityHigh", c.Priority))
	}
	if c.MotionGate != nil {
		faults = append(faults, c.MotionGate.check())
	}
	if c.ColorRange != "" && c.ColorRange != decode.FullRange && c.ColorRange != decode.LimitedRange {
		faults = append(faults, fmt.Errorf("colour range is %q; use full or limited", c.ColorRange))
	}
	return errors.Join(faults...)
}

func (c *CameraConfig) fillDefaults() {
	c.PictureTimeout = cmp.Or(c.PictureTimeout, defaultPictureTimeout)
	// Results are under two periods apart, or as far apart as the camera's own pictures if those are rarer.
	c.MaxResultAge = cmp.Or(c.MaxResultAge, max(defaultMaxResultAge, 3*c.period(), c.PictureTimeout+time.Second))
	c.Log = cmp.Or(c.Log, slog.New(slog.DiscardHandler)).With("camera", c.Name)
}

// period is the time between analysed pictures at the cap, and 0 if there is none.
func (c *CameraConfig) period() time.Duration {
	if c.FPS == 0 {
		return 0
	}
	return time.Duration(float64(time.Second) / c.FPS)
}

// models lists them in the order in which they run.
func (c *CameraConfig) models() (models []*served) {
	for _, detector := range c.Detectors {
		models = append(models, detector.served)
	}
	for _, reading := range c.Readings {
		models = append(models, reading.Classifier.served)
	}
	return models
}

func checkFraction(name string, value float32) error {
	if value >= 0 && value <= 1 {
		return nil
	}
	return fmt.Errorf("%s is %g; use a number from 0 to 1", name, value)
}
