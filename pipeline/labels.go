package pipeline

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gantry/pipeline/vision"
)

const (
	// defaultConfidence is for the labels that a map of confidences leaves out.
	defaultConfidence = 0.25
	maxSuggestions    = 3
	maxLabelsListed   = 12
)

// labelFilter holds the labels that a camera reports, and the score that each must exceed.
type labelFilter map[string]float32

func newLabelFilter(known []string, config CameraConfig) (labelFilter, error) {
	// An empty label is a class id that stands for nothing, as DETR has.
	known = slices.DeleteFunc(slices.Clone(known), func(label string) bool { return label == "" })
	// A class id that stands for nothing has an empty label.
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
	fault := fmt.Sprintf("%s: the model has no label %q", key, label)
	if near := nearLabels(label, known); len(near) > 0 {
		return fmt.Errorf(`%s; did you mean "%s"?`, fault, strings.Join(near, `" or "`))
	}
	if len(known) > maxLabelsListed {
		return fmt.Errorf("%s; its labels.txt has %s and %d more",
			fault, strings.Join(known[:maxLabelsListed], ", "), len(known)-maxLabelsListed)
	}
	return fmt.Errorf("%s; it has %s", fault, strings.Join(known, ", "))
}

// nearLabels returns the labels that are a few slips away, or that hold or are held by this one, nearest first.
func nearLabels(label string, known []string) []string {
	fold := func(s string) string { return strings.ToLower(strings.TrimSpace(strings.ReplaceAll(s, "_", " "))) }
	typed := fold(label)
	distances := map[string]int{}
	for _, candidate := range known {
		folded := fold(candidate)
		distance := editDistance([]rune(typed), []rune(folded))
		part := min(len(typed), len(folded)) >= 3 && (strings.Contains(folded, typed) || strings.Contains(typed, folded))
		if part || distance <= max(1, (len(typed)+1)/3) {
			distances[candidate] = distance
		}
	}
	near := slices.SortedFunc(maps.Keys(distances), func(a, b string) int {
		return cmp.Or(cmp.Compare(distances[a], distances[b]), cmp.Compare(a, b))
	})
	return near[:min(len(near), maxSuggestions)]
}

// editDistance counts the insertions, deletions and replacements that turn a into b.
func editDistance(a, b []rune) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range a {
		diagonal := row[0]
		row[0] = i + 1
		for j := range b {
			replace := diagonal
			if a[i] != b[j] {
				replace++
			}
			diagonal, row[j+1] = row[j+1], min(replace, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
