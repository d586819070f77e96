package pipeline

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"gantry/pipeline/count"
	"gantry/pipeline/infer"
	"gantry/pipeline/infer/repository"
	"gantry/pipeline/internal/steps"
	"gantry/pipeline/tensor"
	"gantry/pipeline/vision"
)

// confidenceStep is how far a confidence must move to make a new State. Without it every picture would.
const confidenceStep = 0.05

// Classifier gives a picture one label. Cameras on one model share one, and take turns at it.
type Classifier struct{ *served }

// Class is a classifier's answer.
type Class struct {
	// Label is empty, and ID is -1, if the confidence is under that of the camera's Reading.
	Label      string
	ID         int
	Confidence float32
}

// Reading is a classifier that a camera runs on each analysed picture.
type Reading struct {
	// Name is its key in State.Classes.
	Name       string
	Classifier *Classifier
	// Zone names the one whose bounding box is classified. Empty means the whole picture.
	Zone string
	// Confidence is the least at which the label is given.
	Confidence float32
}

// NewClassifier is NewDetector for an image classifier.
func NewClassifier(ctx context.Context, repo *repository.Repository, model string) (*Classifier, error) {
	s, err := openServed(ctx, repo, model, readClassifier)
	if err != nil {
		return nil, err
	}
	return &Classifier{s}, nil
}

func isClassifier(ensemble *repository.Model) bool {
	return slices.ContainsFunc(ensemble.Description().Outputs, func(info infer.TensorInfo) bool { return info.Name == "label" })
}

func readClassifier(ensemble *repository.Model) (*edition, error) {
	if !isClassifier(ensemble) {
		return nil, errors.New("it is no classifier, as it has no output called label")
	}
	e, _, err := readNetwork(ensemble)
	return e, err
}

func (c *Classifier) classify(ctx context.Context, picture *vision.Picture, parameters map[string]any, live bool) (Class, error) {
	outputs, _, err := c.infer(ctx, picture, parameters, live)
	if err != nil {
		return Class{}, err
	}
	defer outputs.Release()
	label, id, confidence := outputs["label"], outputs["class_id"], outputs["confidence"]
	if label == nil || label.Type != tensor.Bytes || len(label.Elements()) == 0 || !holds(id, tensor.Int32) || !holds(confidence, tensor.FP32) {
		return Class{}, fmt.Errorf("model %s must give label (BYTES), class_id (INT32) and confidence (FP32)", c.name)
	}
	return Class{string(label.Elements()[0]), int(tensor.Values[int32](id)[0]), tensor.Values[float32](confidence)[0]}, nil
}

func holds(t *tensor.Tensor, kind tensor.DataType) bool {
	return t != nil && t.Type == kind && t.Size() > 0
}

// reading is a Reading with its region worked out.
type reading struct {
	Reading
	parameters map[string]any
}

func newReadings(config CameraConfig) ([]reading, error) {
	var readings []reading
	for i, r := range config.Readings {
		zone := slices.IndexFunc(config.Counting.Zones, func(z count.Zone) bool { return z.Name == r.Zone })
		switch {
		case r.Name == "" || r.Classifier == nil:
			return nil, errors.New("a reading needs a name and a classifier")
		case slices.ContainsFunc(config.Readings[:i], func(other Reading) bool { return other.Name == r.Name }):
			return nil, fmt.Errorf("two readings are called %q", r.Name)
		case r.Zone != "" && zone < 0:
			return nil, fmt.Errorf("reading %s: there is no zone %q", r.Name, r.Zone)
		}
		if err := checkFraction("confidence of "+r.Name, r.Confidence); err != nil {
			return nil, err
		}
		parameters := map[string]any{}
		if r.Zone != "" {
			parameters[steps.Region] = steps.RegionParameter(bounds(config.Counting.Zones[zone].Polygon))
		}
		// A SCADA system compares the label with text of its own, so a new version must keep every one.
		for _, label := range r.Classifier.Labels() {
			r.Classifier.use(label)
		}
		readings = append(readings, reading{r, parameters})
	}
	return readings, nil
}

func bounds(polygon count.Polygon) [4]float64 {
	box := [4]float64{1, 1, 0, 0}
	for _, p := range polygon {
		box = [4]float64{min(box[0], p.X), min(box[1], p.Y), max(box[2], p.X), max(box[3], p.Y)}
	}
	return box
}

func (r *reading) take(ctx context.Context, picture *vision.Picture, live bool) (Class, error) {
	class, err := r.Classifier.classify(ctx, picture, r.parameters, live)
	if class.Confidence < r.Confidence {
		class.Label, class.ID = "", -1
	}
	return class, err
}

// newClasses returns nil if the shown ones are still good enough.
func newClasses(readings []reading, found []Class, shown map[string]Class) map[string]Class {
	changed := false
	for i, class := range found {
		was, known := shown[readings[i].Name]
		changed = changed || !known || was.ID != class.ID || was.Label != class.Label ||
			math.Abs(float64(was.Confidence-class.Confidence)) >= confidenceStep
	}
	if !changed {
		return nil
	}
	classes := make(map[string]Class, len(found))
	for i, class := range found {
		classes[readings[i].Name] = class
	}
	return classes
}
