package eval

import "fmt"

// rounding keeps a loss that equals its limit from failing.
const rounding = 1e-9

// Limits are what a model may lose against its baseline. One that is infinite is not checked.
type Limits struct {
	// MAPDrop and ClassDrop are differences of mAP, and of any one class's AP.
	MAPDrop, ClassDrop float64
	// Slowdown is the extra time, as a fraction of the baseline's.
	Slowdown float64
}

// Gate is the verdict on a model against its baseline.
type Gate struct {
	Passed   bool     `json:"passed"`
	Failures []string `json:"failures"`
	Warnings []string `json:"warnings"`
	MAPDrop  float64  `json:"map_drop"`
	Speed    *Speed   `json:"speed"`
}

// judge takes two scores on one set, which list the same classes. speed may be nil.
func judge(model, baseline Accuracy, speed *Speed, limits Limits) *Gate {
	g := &Gate{Failures: []string{}, Warnings: []string{}, MAPDrop: baseline.MAP - model.MAP, Speed: speed}
	if g.MAPDrop > limits.MAPDrop+rounding {
		g.Failures = append(g.Failures, fmt.Sprintf("mAP fell from %.4f to %.4f, and --max-map-drop allows %g", baseline.MAP, model.MAP, limits.MAPDrop))
	}
	for i, class := range model.Classes {
		if before := baseline.Classes[i].AP; before != nil && *before-*class.AP > limits.ClassDrop+rounding {
			g.Failures = append(g.Failures, fmt.Sprintf("the AP of %q fell from %.4f to %.4f, and --max-class-drop allows %g",
				class.Name, *before, *class.AP, limits.ClassDrop))
		}
	}
	if baseline.MAP == 0 {
		g.Warnings = append(g.Warnings, "the baseline finds none of the objects, so no model could lose accuracy against it")
	}
	switch {
	case speed == nil:
	case speed.Least > limits.Slowdown:
		g.Failures = append(g.Failures, fmt.Sprintf("a picture takes %.0f%% longer, and --max-slowdown allows %.4g%%", 100*speed.Slowdown, 100*limits.Slowdown))
	case speed.Most > limits.Slowdown: // a gate that let this pass would let a slower model through on a busy box
		g.Failures = append(g.Failures, fmt.Sprintf("the timings are too noisy, or too near the limit, to show that --max-slowdown of %.4g%% is kept: "+
			"a picture's time changes by %+.0f%% to %+.0f%%; run it again on a quiet box, or raise the limit", 100*limits.Slowdown, 100*speed.Least, 100*speed.Most))
	}
	g.Passed = len(g.Failures) == 0
	return g
}
