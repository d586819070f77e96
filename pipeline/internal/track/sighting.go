package track

import (
	"cmp"
	"math"
	"slices"

	"gantry/pipeline/vision"
)

// edgeBand is the share of the picture by which a box that its edge cuts may stop short of it.
const edgeBand = 0.005

// sighting is a usable detection.
type sighting struct {
	box
	logW, logH float64
	cut        cut
	score      float64
	// doubt is what a low score adds to the cost of a match.
	doubt float64
	// blur scales the variance of its box: a weak box is also a loose one.
	blur      float64
	confident bool
	taken     bool
	detection *vision.Detection
}

func (t *Tracker) newSighting(d *vision.Detection, confident bool) (sighting, bool) {
	b := fromCorners(d.Box)
	if !(b.w > 0 && b.h > 0 && d.Score >= 0) || math.IsInf(b.area(), 0) {
		return sighting{}, false
	}
	s := sighting{
		box: b, logW: math.Log(b.w), logH: math.Log(b.h), score: min(max(float64(d.Score), 0.01), 0.99),
		confident: confident, detection: d,
	}
	s.cut = cut{math.Abs(b.x-t.width/2)+b.w/2 > (0.5-edgeBand)*t.width, math.Abs(b.y-t.height/2)+b.h/2 > (0.5-edgeBand)*t.height}
	s.blur = 2 - s.score
	if s.doubt = -doubtCost * math.Log(s.score); !confident {
		s.doubt += weakCost
	}
	return s, true
}

func strongerFirst(a, b *sighting) int { return cmp.Compare(a.doubt, b.doubt) }

// admit leaves out boxes with no area or no number, and the weakest of too many.
func (t *Tracker) admit(detections []vision.Detection, confident []bool) {
	t.sightings = t.sightings[:0]
	for i := range detections {
		detections[i].Track = 0
		if s, ok := t.newSighting(&detections[i], confident[i]); ok {
			t.sightings = append(t.sightings, s)
		}
	}
	if len(t.sightings) > MaxTracks {
		slices.SortStableFunc(t.sightings, func(a, b sighting) int { return strongerFirst(&a, &b) })
		clear(t.sightings[MaxTracks:])
		t.sightings = t.sightings[:MaxTracks]
	}
}
