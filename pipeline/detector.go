package pipeline

import (
	"context"
	"fmt"

	"gantry/pipeline/decode"
	"gantry/pipeline/infer/repository"
	"gantry/pipeline/internal/steps"
	"gantry/pipeline/vision"
)

// Thresholds choose among a network's boxes. A zero leaves that choice to the model's config.
type Thresholds struct {
	// Confidence is the score that a box must exceed.
	Confidence float32
	// IoU is the overlap above which the weaker of two boxes is dropped.
	IoU float32
}

// Detector finds objects in pictures with one model's ensemble. Cameras on one model share one, and take turns at it.
type Detector struct{ *served }

// NewDetector finds a model by its name, such as "yolov8s", or pins it to a version, as in "yolov8s:2".
// Unless it is pinned, it follows the repository's latest version. It works until the repository is closed.
func NewDetector(ctx context.Context, repo *repository.Repository, model string) (*Detector, error) {
	s, err := openServed(ctx, repo, model, readDetector)
	if err != nil {
		return nil, err
	}
	return &Detector{s}, nil
}

// Engine names what runs the network, such as "cuda".
func (d *Detector) Engine() string { return d.latest.Load().network.Engine }

// Precision names the network's arithmetic, such as "fp16".
func (d *Detector) Precision() string { return d.latest.Load().network.Precision }

// Fit says how small a JPEG may be decoded for this model.
func (d *Detector) Fit() decode.Fit { return d.latest.Load().fit }

// Capacity is how many pictures the network can usefully work on at once.
func (d *Detector) Capacity() int { return d.latest.Load().capacity() }

// Detect returns the objects in a picture, which it borrows: best first, and never nil.
// It goes straight to the model's queue, as an API call does, without waiting for a camera's turn.
func (d *Detector) Detect(ctx context.Context, picture *vision.Picture, thresholds Thresholds) ([]vision.Detection, error) {
	return d.detect(ctx, picture, thresholds, false)
}

func (d *Detector) detect(ctx context.Context, picture *vision.Picture, thresholds Thresholds, live bool) ([]vision.Detection, error) {
	parameters := map[string]any{}
	if thresholds.Confidence != 0 {
		parameters[steps.Confidence] = float64(thresholds.Confidence)
	}
	if thresholds.IoU != 0 {
		parameters[steps.IoU] = float64(thresholds.IoU)
	}
	outputs, e, err := d.infer(ctx, picture, parameters, live)
	if err != nil {
		return nil, err
	}
	defer outputs.Release()
	detections, err := steps.Detections(outputs)
	if err != nil {
		return nil, fmt.Errorf("model %s: %w", d.name, err)
	}
	for i := range detections {
		id := detections[i].ClassID
		if id < 0 || id >= len(e.labels) {
			return nil, fmt.Errorf("model %s found class %d, but has %d labels; give labels.txt a line for each class", d.name, id, len(e.labels))
		}
		detections[i].Label = e.labels[id]
		if e.boxSpace != nil {
			detections[i].Box = e.boxSpace.SourceBox(detections[i].Box, picture.SourceWidth, picture.SourceHeight)
		}
	}
	return detections, nil
}
