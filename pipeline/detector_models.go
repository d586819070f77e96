package pipeline

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"gantry/internal/tritonpb/configpb"
	"gantry/pipeline/backend/builtin"
	"gantry/pipeline/infer"
	"gantry/pipeline/infer/repository"
	"gantry/pipeline/internal/steps"
)

const (
	// ensembleSuffix is how `gantry model add` names the ensemble around a network.
	ensembleSuffix = "_pipeline"
	// boxRows come before the classes' scores in a network's output.
	boxRows = 4
)

// NewDetector finds a model by its name, such as "yolov8s", or pins it to a version, as in "yolov8s:2".
// The detector works until the repository is closed.
func NewDetector(ctx context.Context, repo *repository.Repository, model string) (*Detector, error) {
	ensemble, err := findEnsemble(ctx, repo, model)
	if err != nil {
		return nil, err
	}
	d, err := detectorOf(model, ensemble)
	if err != nil {
		return nil, fmt.Errorf("model %s: %w", model, err)
	}
	return d, nil
}

func findEnsemble(ctx context.Context, repo *repository.Repository, model string) (*repository.Model, error) {
	name, number, pinned := strings.Cut(model, ":")
	var version int64
	var err error
	if pinned {
		if version, err = strconv.ParseInt(number, 10, 64); err != nil || version < 1 {
			return nil, fmt.Errorf("model %s: the version must be a whole number from 1, as in %s:2", model, name)
		}
	}
	ensemble, err := repo.Pin(ctx, name+ensembleSuffix, version)
	switch bare, suffixed := strings.CutSuffix(name, ensembleSuffix); {
	case errors.Is(err, infer.ErrNotFound) && suffixed:
		err = infer.Errorf(infer.ErrNotFound, "model %s: name the network, %s, and not its ensemble", name, bare)
	case errors.Is(err, infer.ErrNotFound) && repo.Err() == nil: // one that failed to load is not found either
		err = fmt.Errorf("model %s: %w; add it with `gantry model add`", name, err)
	}
	return ensemble, err
}

// detectorOf takes everything from the ensemble's own steps, which its config may hold at an older version.
func detectorOf(name string, ensemble *repository.Model) (*Detector, error) {
	members := ensemble.Steps()
	at := slices.IndexFunc(members, func(step *repository.Model) bool { return step.Description().Engine != "" })
	if at < 0 {
		return nil, fmt.Errorf("%s is not an ensemble with a network among its steps; add the model with `gantry model add`", ensemble.Name())
	}
	network, labels := members[at], ensemble.Labels()
	if strings.Join(labels, "") == "" {
		return nil, fmt.Errorf("it has no labels; put a labels.txt, with a name on each line, in %s", network.Dir())
	}
	d := newDetector(name, ensemble, network.Description(), network.MaxBatchSize(), labels)
	// An ensemble built by hand may lack either step, and then gets pictures at full size.
	if letterbox := builtinStep(members, "letterbox"); letterbox != nil {
		settings, err := builtin.ReadNetwork(letterbox.Dir())
		if err != nil {
			return nil, err
		}
		d.fit = settings.DecodeFit()
	}
	nms := builtinStep(members, "nms")
	if nms == nil {
		return d, nil
	}
	d.confidence = defaultConfidence
	if confidence, err := strconv.ParseFloat(parameter(nms, steps.Confidence), 32); err == nil { // else it is not set
		d.confidence = max(float32(confidence), math.SmallestNonzeroFloat32)
	}
	if parameter(nms, "box_space") == "letterbox" {
		settings, err := builtin.ReadNetwork(nms.Dir())
		if err != nil {
			return nil, err
		}
		d.boxSpace = &settings
	}
	return d, d.matchLabels(network)
}

func builtinStep(members []*repository.Model, step string) *repository.Model {
	if at := slices.IndexFunc(members, func(m *repository.Model) bool { return parameter(m, "step") == step }); at >= 0 {
		return members[at]
	}
	return nil
}

func parameter(model *repository.Model, key string) string {
	return strings.TrimSpace(model.Config().(*configpb.ModelConfig).GetParameters()[key].GetStringValue())
}

// matchLabels refuses a line too many or too few. Either would shift the names, and count people as something else.
func (d *Detector) matchLabels(network *repository.Model) error {
	outputs := network.Description().Outputs
	if len(outputs) != 1 || len(outputs[0].Shape) != 3 || outputs[0].Shape[1] <= boxRows {
		return nil
	}
	classes, lines := int(outputs[0].Shape[1])-boxRows, len(d.labels)
	for lines > classes && d.labels[lines-1] == "" {
		lines--
	}
	if lines != classes {
		return fmt.Errorf("the network has %d classes, but its labels file has %d lines; give %s/labels.txt one line for each "+
			"class, in order and with no heading, and leave a line empty to ignore its class", classes, lines, network.Dir())
	}
	d.labels = d.labels[:classes]
	return nil
}
