package pipeline

import (
	"math"
	"strings"
	"testing"
	"time"

	"gantry/pipeline/infer"
	"gantry/pipeline/tensor"
)

func expectError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got error %v, want %q", err, want)
	}
}

func TestNewCameraRefusesBadSettings(t *testing.T) {
	labels := []string{"person", "car", "truck", "traffic light", "cell phone", "cat"}
	for want, config := range map[string]CameraConfig{
		`camera dock: classes: the model has no label "persn"; did you mean "person"?`: {Classes: []string{"car", "persn"}},

		`"Person"; did you mean "person"?`:               {Classes: []string{"Person"}},
		`"trcuk"; did you mean "truck"?`:                 {Classes: []string{"trcuk"}},
		`"traffic_light"; did you mean "traffic light"?`: {Classes: []string{"traffic_light"}},
		`"phone"; did you mean "cell phone"?`:            {Classes: []string{"phone"}},
		`"caz"; did you mean "car" or "cat"?`:            {Classes: []string{"caz"}},
		`"forklift"; the labels are person, car, truck`:  {Classes: []string{"persn", "forklift"}},
		`confidence: the model has no label "cars"`:      {LabelConfidence: map[string]float32{"cars": 0.5}},
		"confidence of car is 50":                        {LabelConfidence: map[string]float32{"car": 50}},
		"confidence is -1":                               {Confidence: -1},
		"iou is NaN":                                     {IoU: float32(math.NaN())},
		"fps is -5":                                      {FPS: -5},
		"fps is NaN":                                     {FPS: math.NaN()},
		"time limit is negative":                         {MaxResultAge: -time.Second},
		"use full or limited":                            {ColorRange: "pc"},
	} {
		config.Name, config.Source, config.Pool = "dock", &feed{}, tensor.NewPool(nil)
		config.Detectors = []*Detector{newDetector("fake", &fakeModel{}, infer.Description{}, 0, labels)}
		_, err := NewCamera(config, nil)
		expectError(t, err, want)
	}
	_, err := NewCamera(CameraConfig{}, nil)
	expectError(t, err, "are required")
}
