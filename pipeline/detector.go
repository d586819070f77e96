package pipeline

import (
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/semaphore"

	"gantry/pipeline/backend/builtin"
	"gantry/pipeline/decode"
	"gantry/pipeline/infer"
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

// watchedModel is a model that can tell a hung engine from a busy one.
type watchedModel interface {
	infer.Model
	RunningFor() time.Duration
}

// Detector finds objects in pictures with one model's ensemble. Cameras on one model share one, and take turns at it.
type Detector struct {
	name        string
	ensemble    watchedModel
	description infer.Description
	labels      []string
	fit         decode.Fit
	capacity    int
	// confidence is that of the model's config, or 0 if its ensemble chooses boxes by a step that is not ours.
	confidence float32
	// boxSpace is nil unless the ensemble gives its boxes in the pixels of this network's input.
	boxSpace *builtin.Network
	turns    *semaphore.Weighted // first come, first served
}

func newDetector(name string, ensemble watchedModel, network infer.Description, maxBatch int, labels []string) *Detector {
	batch := max(maxBatch, 1)
	if network.UsefulBatchSize > 0 {
		batch = min(batch, network.UsefulBatchSize)
	}
	capacity := max(network.Instances, 1) * batch
	return &Detector{name: name, ensemble: ensemble, description: network, labels: labels,
		capacity: capacity, turns: semaphore.NewWeighted(int64(capacity))}
}

// Labels are the names of the model's classes, by class id. An id that stands for nothing has an empty one.
func (d *Detector) Labels() []string { return slices.Clone(d.labels) }

// Engine names what runs the network, such as "cuda".
func (d *Detector) Engine() string { return d.description.Engine }

// Precision names the network's arithmetic, such as "fp16".
func (d *Detector) Precision() string { return d.description.Precision }

// Fit says how small a JPEG may be decoded for this model.
func (d *Detector) Fit() decode.Fit { return d.fit }

// Capacity is how many pictures the network can usefully work on at once.
func (d *Detector) Capacity() int { return d.capacity }

// Detect returns the objects in a picture, which it borrows: best first, and never nil.
// It goes straight to the model's queue, without waiting for a camera's turn.
func (d *Detector) Detect(ctx context.Context, picture *vision.Picture, thresholds Thresholds) ([]vision.Detection, error) {
	inputs, err := steps.PictureInputs(picture)
	if err != nil {
		return nil, err
	}
	defer inputs.Release()
	request := &infer.Request{Inputs: inputs, Parameters: map[string]any{}}
	if thresholds.Confidence != 0 {
		request.Parameters[steps.Confidence] = float64(thresholds.Confidence)
	}
	if thresholds.IoU != 0 {
		request.Parameters[steps.IoU] = float64(thresholds.IoU)
	}
	outputs, err := d.ensemble.Infer(ctx, request)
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
		if id < 0 || id >= len(d.labels) {
			return nil, fmt.Errorf("model %s found class %d, but has %d labels; give labels.txt a line for each class", d.name, id, len(d.labels))
		}
		detections[i].Label = d.labels[id]
		if d.boxSpace != nil {
			detections[i].Box = d.boxSpace.SourceBox(detections[i].Box, picture.SourceWidth, picture.SourceHeight)
		}
	}
	return detections, nil
}

// inTurn runs work when all who asked earlier have started, and the network has room.
// Waiting here, and not in the model's queue, lets a camera choose its picture at the last moment.
func (d *Detector) inTurn(ctx context.Context, work func() error) error {
	if err := d.turns.Acquire(ctx, 1); err != nil {
		return err
	}
	defer d.turns.Release(1)
	return work()
}

// hung returns an error if the engine has been inside one batch for too long.
func (d *Detector) hung() error {
	if running := d.ensemble.RunningFor(); running > infer.HangLimit {
		return fmt.Errorf("model %s has hung: one batch has run for %s; restart the program", d.name, running.Round(time.Second))
	}
	return nil
}
