package kserve

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"gantry/pipeline/backend/builtin"
	"gantry/pipeline/infer"
	"gantry/pipeline/infer/repository"
	"gantry/pipeline/tensor"
)

const (
	// ensembleSuffix is how `gantry model add` names the ensemble around a network.
	ensembleSuffix = "_pipeline"
	// boxRows come before the classes' scores in the output that the NMS step reads.
	boxRows = 4
)

// pictureModel is an ensemble that decodes a picture with the built-in step, and detects in it or classifies it.
type pictureModel struct {
	*repository.Model
	classifier bool
	decoder    *repository.Model
	// decoded gives the ensemble's names for the decoder's outputs.
	decoded map[string]string
	// named says that the client asked for this version, and inTurn that the request has its turn already.
	named, inTurn bool
}

func hasOutput(model *repository.Model, name string, t tensor.DataType) bool {
	return slices.ContainsFunc(model.Description().Outputs, func(info infer.TensorInfo) bool { return info.Name == name && info.Type == t })
}

func asPictureModel(model *repository.Model) (pictureModel, bool) {
	detector := hasOutput(model, "boxes", tensor.FP32) && hasOutput(model, "scores", tensor.FP32) && hasOutput(model, "class_ids", tensor.Int32)
	classifier := hasOutput(model, "label", tensor.Bytes) && hasOutput(model, "confidence", tensor.FP32) && hasOutput(model, "class_id", tensor.Int32)
	if !detector && !classifier || len(model.Description().Inputs) != 1 {
		return pictureModel{}, false
	}
	at := builtinStep(model, "decode")
	if at < 0 {
		return pictureModel{}, false
	}
	decoded := configOf(model).GetEnsembleScheduling().GetStep()[at].GetOutputMap()
	return pictureModel{Model: model, classifier: !detector, decoder: model.Steps()[at], decoded: decoded}, true
}

// builtinStep returns the place of a built-in step in an ensemble, or -1.
func builtinStep(ensemble *repository.Model, step string) int {
	return slices.IndexFunc(ensemble.Steps(), func(member *repository.Model) bool { return modelParameter(member, "step") == step })
}

func modelParameter(model *repository.Model, key string) string {
	return strings.TrimSpace(configOf(model).GetParameters()[key].GetStringValue())
}

// shortName is the name by which cameras know the model.
func (m pictureModel) shortName() string { return strings.TrimSuffix(m.Name(), ensembleSuffix) }

// acquirePictureModel takes NAME or NAME:VERSION, of a network or of its ensemble. The caller releases the model.
func (h *httpServer) acquirePictureModel(wanted string) (pictureModel, error) {
	wanted = cmp.Or(wanted, *h.defaultModel.Load())
	if wanted == "" {
		var err error
		if wanted, err = h.onlyPictureModel(); err != nil {
			return pictureModel{}, err
		}
	}
	name, number, _ := strings.Cut(wanted, ":")
	version, err := parseVersion(number)
	if err != nil {
		return pictureModel{}, err
	}
	model, err := h.repo.Acquire(name+ensembleSuffix, version)
	if errors.Is(err, infer.ErrNotFound) && !h.inRepository(name+ensembleSuffix) {
		if model, err = h.repo.Acquire(name, version); errors.Is(err, infer.ErrNotFound) && !h.inRepository(name) {
			err = infer.Errorf(infer.ErrNotFound, "there is no model %q; %s", name, h.adviseModel(name))
		}
	}
	if err != nil {
		return pictureModel{}, err
	}
	found, ok := asPictureModel(model)
	if !ok {
		model.Release()
		return pictureModel{}, invalid("model %q is not an ensemble that detects in a picture or classifies one, so call it at /v2/models/%s/infer; %s",
			name, model.Name(), h.adviseModel(""))
	}
	found.named = version != 0
	return found, nil
}

// inRepository tells a model that is there but not served, whose own error says more, from a misspelt name.
func (h *httpServer) inRepository(name string) bool {
	entries, _ := h.repo.Index(false) // without an index, every name is unknown
	for _, entry := range entries {
		if entry.Name == name {
			return true
		}
	}
	return false
}

func (h *httpServer) pictureModels() (detectors, classifiers []string) {
	for _, model := range h.repo.Models() {
		if found, ok := asPictureModel(model); ok && found.classifier {
			classifiers = append(classifiers, found.shortName())
		} else if ok {
			detectors = append(detectors, found.shortName())
		}
	}
	return slices.Compact(detectors), slices.Compact(classifiers)
}

func (h *httpServer) adviseModel(name string) string {
	known := slices.Concat(h.pictureModels())
	if len(known) == 0 {
		return "add a detector or a classifier with `gantry model add`"
	}
	return advise(name, known, "models for pictures")
}

// onlyPictureModel prefers a detector, so that adding a classifier changes nothing for those who name no model.
func (h *httpServer) onlyPictureModel() (string, error) {
	candidates, classifiers := h.pictureModels()
	if len(candidates) == 0 {
		candidates = classifiers
	}
	switch len(candidates) {
	case 0:
		return "", infer.Errorf(infer.ErrNotFound, "no detector or classifier is loaded; add one with `gantry model add`, "+
			"or see why one failed at /v2/health/ready")
	case 1:
		return candidates[0], nil
	}
	return "", invalid("several models are loaded; add ?model=NAME, with one of %s", strings.Join(candidates, ", "))
}

// boxSpace is nil unless the ensemble gives its boxes in the pixels of that network's input.
func (m pictureModel) boxSpace() (*builtin.Network, error) {
	at := builtinStep(m.Model, "nms")
	if at < 0 || modelParameter(m.Steps()[at], "box_space") != "letterbox" {
		return nil, nil
	}
	network, err := builtin.ReadNetwork(m.Steps()[at].Dir())
	return &network, err
}

// checkLabels refuses a line too many or too few. Either would shift the names, and report people as something else.
func (m pictureModel) checkLabels() error {
	labels := m.Labels()
	if strings.Join(labels, "") == "" {
		return fmt.Errorf("model %s has no labels; put a labels.txt, with a name on each line, beside its network", m.shortName())
	}
	if builtinStep(m.Model, "nms") < 0 {
		return nil
	}
	for _, member := range m.Steps() {
		network := member.Description()
		if network.Engine == "" || len(network.Outputs) != 1 || len(network.Outputs[0].Shape) != 3 {
			continue
		}
		if classes := int(network.Outputs[0].Shape[1]) - boxRows; classes > 0 && (len(labels) < classes || strings.Join(labels[classes:], "") != "") {
			return fmt.Errorf("model %s has %d classes, but its labels.txt has %d lines; give it one line for each class, in order and with no heading",
				m.shortName(), classes, len(labels))
		}
	}
	return nil
}
