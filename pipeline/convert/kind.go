package convert

import (
	"fmt"
	"os"
)

// Kind says what a model is, and so which ensemble is written around it.
type Kind string

// The kinds of model. Each names its folder of templates.
const (
	Detector   Kind = "detector"
	Classifier Kind = "classifier"
	// Plain is any other ONNX model. It has no ensemble.
	Plain Kind = "plain"
)

// The roles of an ensemble's members. Each names its template, and for a built-in step is its `step` parameter.
const (
	roleDecode     = "decode"
	roleLetterbox  = "letterbox"
	rolePreprocess = "preprocess"
	roleNetwork    = "network"
	roleNMS        = "nms"
	roleClassify   = "classify"
	rolePipeline   = "pipeline"
)

// ownSteps are the steps before and after the network, which no other kind has.
func (k Kind) ownSteps() []string {
	return map[Kind][]string{Detector: {roleLetterbox, roleNMS}, Classifier: {rolePreprocess, roleClassify}}[k]
}

// roles is in the order of publishing: the ensemble appears only after everything that it calls.
func (k Kind) roles() []string {
	switch own := k.ownSteps(); k {
	case Plain:
		return []string{roleNetwork}
	case Classifier: // its last step reads the network's labels
		return []string{roleDecode, own[0], roleNetwork, own[1], rolePipeline}
	default:
		return []string{roleDecode, own[0], own[1], roleNetwork, rolePipeline}
	}
}

func (k Kind) phrase() string {
	if k == Plain {
		return "neither a detector nor a classifier"
	}
	return "a " + string(k)
}

// checkKind refuses a version that the name's ensemble, and the cameras and clients that call it, could not use.
func (a *addition) checkKind() error {
	for _, kind := range []Kind{Detector, Classifier} {
		for _, role := range kind.ownSteps() {
			if info, err := os.Stat(a.path(role)); kind != a.network.kind && err == nil && info.IsDir() {
				return fmt.Errorf("%s is %s there (it has %s), and the new version is %s; choose another --name, or first remove its five folders",
					a.name, kind.phrase(), a.member(role), a.network.kind.phrase())
			}
		}
	}
	return nil
}
