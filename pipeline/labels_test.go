package pipeline

import (
	"maps"
	"slices"
	"testing"

	"gantry/pipeline/vision"
)

func TestEmptyLabelsStandForNothing(t *testing.T) {
	known := []string{"", "person", "", "car"}
	filter, err := newLabelFilter(known, CameraConfig{})
	if err != nil {
		t.Fatal(err)
	}
	person := vision.Detection{Label: "person", ClassID: 1, Score: 0.5}
	kept, counts := filter.apply([]vision.Detection{{Score: 0.9}, person, {ClassID: 2, Score: 0.4}})
	if !slices.Equal(kept, []vision.Detection{person}) || !maps.Equal(counts, map[string]int{"person": 1, "car": 0}) {
		t.Errorf("kept %v, counted %v", kept, counts)
	}
	if !slices.Equal(known, []string{"", "person", "", "car"}) {
		t.Errorf("the detector's labels became %q", known)
	}
	_, err = newLabelFilter(known, CameraConfig{Classes: []string{""}})
	expectError(t, err, `no label ""`)
}
