package pipeline

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"gantry/internal/tritonpb/configpb"
	"gantry/pipeline/backend/builtin"
	"gantry/pipeline/infer/repository"
	"gantry/pipeline/internal/steps"
)

// boxRows come before the classes' scores in a network's output.
const boxRows = 4

func readDetector(ensemble *repository.Model) (*edition, error) {
	if isClassifier(ensemble) {
		return nil, errors.New("it is a classifier, which finds no boxes")
	}
	e, network, err := readNetwork(ensemble)
	if err != nil {
		return nil, err
	}
	members := ensemble.Steps()
	// An ensemble built by hand may lack either step, and then gets pictures at full size.
	if letterbox := builtinStep(members, "letterbox"); letterbox != nil {
		settings, err := builtin.ReadNetwork(letterbox.Dir())
		if err != nil {
			return nil, err
		}
		e.fit = settings.DecodeFit()
	}
	nms := builtinStep(members, "nms")
	if nms == nil {
		return e, nil
	}
	e.confidence = defaultConfidence
	if confidence, err := strconv.ParseFloat(parameter(nms, steps.Confidence), 32); err == nil { // else it is not set
		e.confidence = max(float32(confidence), math.SmallestNonzeroFloat32)
	}
	if parameter(nms, "box_space") == "letterbox" {
		settings, err := builtin.ReadNetwork(nms.Dir())
		if err != nil {
			return nil, err
		}
		e.boxSpace = &settings
	}
	return e, e.matchLabels(network)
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
func (e *edition) matchLabels(network *repository.Model) error {
	outputs := network.Description().Outputs
	if len(outputs) != 1 || len(outputs[0].Shape) != 3 || outputs[0].Shape[1] <= boxRows {
		return nil
	}
	classes, lines := int(outputs[0].Shape[1])-boxRows, len(e.labels)
	for lines > classes && e.labels[lines-1] == "" {
		lines--
	}
	if lines != classes {
		return fmt.Errorf("the network has %d classes, but its labels file has %d lines; give %s/labels.txt one line for each "+
			"class, in order and with no heading, and leave a line empty to ignore its class", classes, lines, network.Dir())
	}
	e.labels = e.labels[:classes]
	return nil
}
