package pipeline

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"gantry/internal/spelling"
	"gantry/pipeline/internal/rules"
)

// defaultConfidence is for the labels that a map of confidences leaves out, and for a model that sets none.
const defaultConfidence = 0.25

// chooseLabels returns the labels that a camera reports, and the score that each must exceed from each detector.
func chooseLabels(detectors []*edition, config CameraConfig) (labels []rules.Label, bars [][]float32, err error) {
	var known []string
	for _, detector := range detectors {
		known = append(known, detector.labels...)
	}
	// An empty label is a class id that stands for nothing, as DETR has.
	known = slices.DeleteFunc(known, func(label string) bool { return label == "" })
	if err := checkLabels(known, config); err != nil {
		return nil, nil, err
	}
	wanted, confidence := config.Classes, config.Confidence
	if len(wanted) == 0 {
		wanted = known
	}
	if len(config.LabelConfidence) > 0 {
		confidence = cmp.Or(confidence, defaultConfidence)
	}
	bars = make([][]float32, len(detectors))
	for at, name := range wanted {
		if slices.Contains(wanted[:at], name) {
			continue
		}
		label := rules.Label{Name: name, Confidence: 1}
		for i, detector := range detectors {
			bar := cmp.Or(config.LabelConfidence[name], confidence, detector.confidence)
			bars[i] = append(bars[i], bar)
			if slices.Contains(detector.labels, name) {
				label.Confidence = min(label.Confidence, bar)
			}
		}
		labels = append(labels, label)
	}
	return labels, bars, nil
}

func checkLabels(known []string, config CameraConfig) error {
	if len(known) == 0 && len(config.Readings) == 0 {
		return errors.New("there are no labels; give a detector that has some")
	}
	var faults []error
	for _, label := range config.Classes {
		faults = append(faults, checkLabel("classes", label, known))
	}
	for _, label := range slices.Sorted(maps.Keys(config.LabelConfidence)) {
		faults = append(faults, checkLabel("confidence", label, known),
			checkFraction("confidence of "+label, config.LabelConfidence[label]))
	}
	for _, mask := range config.Counting.Masks {
		for _, label := range mask.Classes {
			faults = append(faults, checkLabel("masks", label, known))
		}
	}
	return errors.Join(faults...)
}

func checkLabel(key, label string, known []string) error {
	if slices.Contains(known, label) {
		return nil
	}
	return fmt.Errorf("%s: the model has no label %q; %s", key, label, spelling.Advice(label, known, "labels"))
}
