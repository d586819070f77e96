package rules

import (
	"time"

	"gantry/pipeline/internal/track"
)

const (
	// A lurch is at most lurchSteps of the object's steps between two frames, and lurchSizes of its longer side.
	lurchSteps, lurchSizes = 1.5, 2
	// sameShape is the least overlap of its two boxes, laid on one corner.
	sameShape = 0.7
)

// lurched reports whether a new track is a subject that started, stopped or turned too sharply for the tracker: it
// began in the very frame in which that was lost, with the same shape, and about one step away.
func (e *Engine) lurched(s *subject, object *track.Object) bool {
	first, step := box(object.First), s.missedAt-s.seenAt
	if object.FirstAt != s.missedAt || step > graceTime || s.box.shape().overlap(first.shape()) < sameShape {
		return false
	}
	for side := range first {
		if e.canvas.clips(s.box, side) { // one may leave the picture as another enters
			return false
		}
	}
	fastest := max(speed(s.box, s.expected, e.at-s.seenAt), speed(first, object.Box, e.at-object.FirstAt))
	reach := min(lurchSteps*fastest*step.Seconds(), lurchSizes*float64(max(first.width(), first.height())))
	return first.middle().minus(s.box.middle()).length() <= reach
}

// speed is in pixels a second.
func speed(from, to box, taking time.Duration) float64 {
	if taking <= 0 {
		return 0
	}
	return to.middle().minus(from.middle()).length() / taking.Seconds()
}

func (b box) middle() point { return point{float64(b[0]+b[2]) / 2, float64(b[1]+b[3]) / 2} }
func (b box) shape() box    { return box{0, 0, b.width(), b.height()} }
