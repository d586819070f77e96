package pipeline

import (
	"maps"
	"slices"
	"testing"
	"time"

	"gantry/pipeline/vision"
)

func TestEmptyLabelsStandForNothing(t *testing.T) {
	known := []string{"", "person", "", "car"}
	w := &watched{t: t}
	replay, err := NewReplay(CameraConfig{}, known, time.Time{}, w)
	if err != nil {
		t.Fatal(err)
	}
	person := vision.Detection{Label: "person", ClassID: 1, Score: 0.5}
	replay.Detections(0, 32, 16, []vision.Detection{{Score: 0.9}, person, {ClassID: 2, Score: 0.4}})
	kept, counts := w.results[0].Detections, w.states[0].Counts
	if !slices.Equal(kept, []vision.Detection{person}) || !maps.Equal(counts, map[string]int{"person": 1, "car": 0}) {
		t.Errorf("kept %v, counted %v", kept, counts)
	}
	if !slices.Equal(known, []string{"", "person", "", "car"}) {
		t.Errorf("the detector's labels became %q", known)
	}
	_, err = NewReplay(CameraConfig{Classes: []string{""}}, known, time.Time{}, w)
	expectError(t, err, `no label ""`)
}
