package pipeline

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"

	"gantry/pipeline/backend/builtin"
	"gantry/pipeline/decode"
	"gantry/pipeline/infer"
	"gantry/pipeline/infer/repository"
	"gantry/pipeline/internal/steps"
	"gantry/pipeline/vision"
)

// The endings that `gantry model add` gives to the names of a network's companions.
const (
	ensembleSuffix  = "_pipeline"
	letterboxSuffix = "_letterbox"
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
	turns       *semaphore.Weighted // first come, first served
}

// NewDetector finds a model by its name, such as "yolov8s", or pins it to a version, as in "yolov8s:2".
// The detector works until the repository is closed.
func NewDetector(ctx context.Context, repo *repository.Repository, model string) (*Detector, error) {
	name, version, err := parseModelName(model)
	if err != nil {
		return nil, err
	}
	ensemble, network, err := findModels(ctx, repo, name, version)
	if err != nil {
		return nil, err
	}
	if strings.Join(network.Labels(), "") == "" {
		return nil, fmt.Errorf("model %s has no labels; put a labels.txt, with a name on each line, in %s", model, network.Dir())
	}
	d := newDetector(model, ensemble, network.Description(), network.MaxBatchSize(), network.Labels())
	// An ensemble built by hand may name its steps otherwise, and then gets pictures at full size.
	if letterbox, err := repo.Model(name+letterboxSuffix, version); err == nil {
		settings, err := builtin.ReadNetwork(letterbox.Dir())
		if err != nil {
			return nil, fmt.Errorf("model %s: %w", model, err)
		}
		d.fit = settings.DecodeFit()
	}
	return d, nil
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

func parseModelName(model string) (name string, version int64, err error) {
	name, number, pinned := strings.Cut(model, ":")
	if pinned {
		if version, err = strconv.ParseInt(number, 10, 64); err != nil || version < 1 {
			return "", 0, fmt.Errorf("model %s: the version must be a whole number from 1, as in %s:2", model, name)
		}
	}
	return name, version, nil
}

func findModels(ctx context.Context, repo *repository.Repository, name string, version int64) (ensemble, network *repository.Model, err error) {
	if version == 0 {
		ensemble, err = repo.Model(name+ensembleSuffix, 0)
	} else {
		ensemble, err = repo.Pin(ctx, name+ensembleSuffix, version)
	}
	if err == nil {
		network, err = repo.Model(name, version)
	}
	switch bare, suffixed := strings.CutSuffix(name, ensembleSuffix); {
	case errors.Is(err, infer.ErrNotFound) && suffixed:
		err = infer.Errorf(infer.ErrNotFound, "model %s: name the network, %s, and not its ensemble", name, bare)
	case errors.Is(err, infer.ErrNotFound) && repo.Err() == nil: // one that failed to load is not found either
		err = fmt.Errorf("model %s: %w; add it with `gantry model add`", name, err)
	}
	return ensemble, network, err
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
