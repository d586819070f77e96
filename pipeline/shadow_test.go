package pipeline

import (
	"testing"

	"gantry/pipeline/internal/rules"
	"gantry/pipeline/vision"
)

func TestAgreementMatchesCountedBoxesByLabelAndPlace(t *testing.T) {
	at := func(label string, x, score float32) vision.Detection {
		return vision.Detection{Label: label, Score: score, Box: [4]float32{x, 0, x + 10, 10}}
	}
	look := Look{observer: &observer{labels: []rules.Label{{Name: "person"}, {Name: "car"}}, bars: [][]float32{{0.5, 0.5}}}}
	camera := look.counted([]vision.Detection{at("person", 0, 0.9), at("person", 1, 0.8), at("person", 50, 0.2), at("dog", 0, 0.9)})
	for name, c := range map[string]struct {
		shadow []vision.Detection
		want   Agreement
	}{
		"shifted a little": {[]vision.Detection{at("person", 2, 0.6), at("person", 3, 0.6)}, Agreement{2, 2, 2, true}},
		"one box for two":  {[]vision.Detection{at("person", 0, 0.6), at("person", 1, 0.4)}, Agreement{2, 1, 1, false}},
		"elsewhere":        {[]vision.Detection{at("person", 6, 0.6), at("person", 70, 0.6)}, Agreement{2, 2, 0, true}},
		"another label":    {[]vision.Detection{at("car", 0, 0.6), at("car", 1, 0.6)}, Agreement{2, 2, 0, false}},
	} {
		if got := agreementOf(camera, look.counted(c.shadow)); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}
