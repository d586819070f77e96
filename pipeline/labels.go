package pipeline

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"gantry/internal/spelling"
	"gantry/pipeline/vision"
)

// defaultConfidence is for the labels that a map of confidences leaves out.
const defaultConfidence = 0.25

// labelFilter holds the labels that a camera reports, and the score that each must exceed.
type labelFilter map[string]float32

func newLabelFilter(known []string, config CameraConfig) (labelFilter, error) {
	// An empty label is a class id that stands for nothing, as DETR has.
	known = slices.DeleteFunc(slices.Clone(known), func(label string) bool { return label == "" })
	var faults []error
	for _, label := range config.Classes {
		faults = append(faults, checkLabel("classes", label, known))
	}
	for _, label := range slices.Sorted(maps.Keys(config.LabelConfidence)) {
		faults = append(faults, checkLabel("confidence", label, known),
			checkFraction("confidence of "+label, config.LabelConfidence[label]))
	}
	if err := errors.Join(faults...); err != nil {
		return nil, err
	}
	wanted, confidence := config.Classes, config.Confidence
	if len(wanted) == 0 {
		wanted = known
	}
	if len(config.LabelConfidence) > 0 {
		confidence = cmp.Or(confidence, defaultConfidence)
	}
	filter := labelFilter{}
	for _, label := range wanted {
		filter[label] = cmp.Or(config.LabelConfidence[label], confidence)
	}
	return filter, nil
}

// lowest is the confidence to ask of the detectors.
func (f labelFilter) lowest() float32 { return slices.Min(slices.Collect(maps.Values(f))) }

// apply removes the unwanted detections in place, and counts the rest.
func (f labelFilter) apply(detections []vision.Detection) (kept []vision.Detection, counts map[string]int) {
	counts = make(map[string]int, len(f))
	for label := range f {
		counts[label] = 0
	}
	kept = slices.DeleteFunc(detections, func(d vision.Detection) bool {
		confidence, wanted := f[d.Label]
		return !wanted || d.Score <= confidence
	})
	for _, detection := range kept {
		counts[detection.Label]++
	}
	return kept, counts
}

func checkLabel(key, label string, known []string) error {
	if slices.Contains(known, label) {
		return nil
	}
	return fmt.Errorf("%s: the model has no label %q; %s", key, label, spelling.Advice(label, known, "labels"))
}
