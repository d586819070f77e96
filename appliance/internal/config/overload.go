package config

import (
	"time"

	"gantry/pipeline"
)

var priorities = map[string]pipeline.Priority{"low": pipeline.PriorityLow, "normal": pipeline.PriorityNormal, "high": pipeline.PriorityHigh}

// overloadKeys adds what a camera does when the box cannot keep up.
func (r *reader) overloadKeys(c *Camera, others keys) keys {
	others["priority"] = func(v *value) { c.Priority = priorities[r.choice(v, "low", "normal", "high")] }
	others["max_frame_age"] = func(v *value) { c.MaxFrameAge = r.timeout(v) }
	others["motion_gate"] = func(v *value) { c.MotionGate = r.motionGate(v) }
	return others
}

// motionGate returns nil for none.
func (r *reader) motionGate(v *value) *pipeline.MotionGate {
	gate := &pipeline.MotionGate{}
	if v.kind == scalar || v.kind == empty {
		if !r.boolean(v) {
			return nil
		}
		return gate
	}
	r.section(v, keys{
		"threshold": func(v *value) {
			gate.Threshold = float32(r.number(v, func(n float64) bool { return n >= 1 && n <= 255 }, "levels of brightness from 1 to 255, such as 6"))
		},
		"refresh": func(v *value) {
			gate.Refresh = r.duration(v, 100*time.Millisecond, time.Hour, "from 100ms to 1h, such as 10s")
		},
	})
	return gate
}
