package rules

import (
	"cmp"
	"math"
	"slices"

	"gantry/pipeline/count"
	"gantry/pipeline/vision"
)

// sizes bound a box's area, as a fraction of the picture. 0 sets no bound.
type sizes struct{ least, most float64 }

// fit widens the bounds by a factor, which is 1 for none.
func (s sizes) fit(share, slack float64) bool {
	return (s.least == 0 || share*slack >= s.least) && (s.most == 0 || share <= s.most*slack)
}

// filter is a count.Filter with its labels turned into places in the camera's list.
type filter struct {
	sizes
	anchor  count.Anchor
	classes []bool
	bars    []float32 // the score to exceed, by class
}

func newFilter(config count.Filter, labels []Label) filter {
	f := filter{sizes: sizes{config.MinSize, config.MaxSize}, anchor: config.Anchor}
	for _, label := range labels {
		f.classes = append(f.classes, len(config.Classes) == 0 || slices.Contains(config.Classes, label.Name))
		f.bars = append(f.bars, cmp.Or(config.Confidence, label.Confidence))
	}
	return f
}

type mask struct {
	area
	filter
}

// Admits reports whether a box has one of the camera's labels, a size within its limits, and is under no mask.
// Call Resize first.
func (e *Engine) Admits(d *vision.Detection) (class int, ok bool) {
	class, ok = e.classes[d.Label]
	if !ok || !e.sizes.fit(e.canvas.share(d.Box), 1) {
		return 0, false
	}
	for i := range e.masks {
		if m := &e.masks[i]; m.classes[class] && m.holds(e.canvas.anchor(d.Box, m.anchor)) {
			return 0, false
		}
	}
	return class, true
}

// Wants reports whether a box that is under the camera's confidence should start a track all the same,
// for a zone or a line with a lower one. A line must know of an object before it comes near.
func (e *Engine) Wants(class int, d *vision.Detection) bool {
	if d.Score <= e.lowestBars[class] {
		return false
	}
	for _, l := range e.lines {
		if l.classes[class] && d.Score > l.bars[class] && l.bars[class] < e.labels[class].Confidence {
			return true
		}
	}
	for _, z := range e.zones {
		if z.followed[class] && d.Score > z.bars[class] && z.bars[class] < e.labels[class].Confidence &&
			z.holds(e.canvas.anchor(d.Box, z.anchor)) {
			return true
		}
	}
	return false
}

// LowestConfidence is the least that any zone or line sets, or 1.
func (e *Engine) LowestConfidence() float32 {
	lowest := float32(1)
	for _, z := range e.zones {
		lowest = min(lowest, cmp.Or(z.config.Confidence, 1))
	}
	for _, l := range e.lines {
		lowest = min(lowest, cmp.Or(l.config.Confidence, 1))
	}
	return lowest
}

// lowestBar is the score that every track of a class has exceeded at least once, as it could not have started otherwise.
func (e *Engine) lowestBar(class int) float32 {
	bar := e.labels[class].Confidence
	for _, z := range e.zones {
		if z.followed[class] {
			bar = min(bar, z.bars[class])
		}
	}
	for _, l := range e.lines {
		if l.classes[class] {
			bar = min(bar, l.bars[class])
		}
	}
	return bar
}

func justOver(score float32) float32 { return math.Nextafter32(score, 2) }

// alike reports whether two classes are treated the same everywhere, so that an object may change from one to the other.
func (e *Engine) alike(a, b int) bool {
	return a == b ||
		!slices.ContainsFunc(e.zones, func(z *zone) bool { return z.classes[a] != z.classes[b] }) &&
			!slices.ContainsFunc(e.lines, func(l *line) bool { return l.classes[a] != l.classes[b] }) &&
			!slices.ContainsFunc(e.rules, func(r *rule) bool { return r.names(a) || r.names(b) })
}
