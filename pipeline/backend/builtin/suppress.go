package builtin

import (
	"cmp"
	"math"
	"slices"

	"gantry/pipeline/internal/steps"
	"gantry/pipeline/vision"
)

const (
	// boxRows is how many rows of the predictions come before the scores: centre x, centre y, width and height.
	boxRows = 4
	// anchorsAtOnce keeps the running best scores on the stack and in the first cache.
	anchorsAtOnce = 1024
)

// candidate is a class that an anchor offers.
type candidate struct {
	score         float32
	class, anchor uint32
}

// candidates returns, best first, the boxes that enter suppression.
func candidates(predictions []float32, anchors int, s steps.Suppression) []vision.Detection {
	var found []candidate
	for first := 0; first < anchors; first += anchorsAtOnce {
		found = appendCandidates(found, predictions, anchors, first, s.Confidence)
		if len(found) > 4*steps.MaxCandidates {
			found = bestCandidates(found)
		}
	}
	if found = bestCandidates(found); s.EveryClass {
		found = everyClass(found[:min(len(found), steps.MaxBoxes)], predictions, anchors, s.Confidence)
	}
	boxes := make([]vision.Detection, len(found))
	for i, c := range found {
		boxes[i] = c.detection(predictions, anchors)
	}
	return boxes
}

// appendCandidates looks at anchorsAtOnce anchors from first, reading the scores in the order they are stored.
func appendCandidates(found []candidate, predictions []float32, anchors, first int, confidence float32) []candidate {
	var scoreSpace [anchorsAtOnce]float32
	var classSpace [anchorsAtOnce]uint32
	count := min(anchorsAtOnce, anchors-first)
	scores, classes := scoreSpace[:count], classSpace[:count]
	for i := range scores {
		scores[i] = confidence
	}
	for row := boxRows; row < len(predictions)/anchors; row++ {
		for i, score := range predictions[row*anchors+first:][:count] {
			if score > scores[i] && finite(score) {
				scores[i], classes[i] = score, uint32(row-boxRows)
			}
		}
	}
	for i, score := range scores {
		if c := (candidate{score, classes[i], uint32(first + i)}); score > confidence && usable(c.detection(predictions, anchors)) {
			found = append(found, c)
		}
	}
	return found
}

// everyClass returns the best of all that these anchors' classes offer.
func everyClass(best []candidate, predictions []float32, anchors int, confidence float32) (found []candidate) {
	for _, c := range best {
		for row := boxRows; row < len(predictions)/anchors; row++ {
			if score := predictions[row*anchors+int(c.anchor)]; score > confidence && finite(score) {
				found = append(found, candidate{score, uint32(row - boxRows), c.anchor})
			}
		}
		if len(found) > 4*steps.MaxCandidates {
			found = bestCandidates(found)
		}
	}
	return bestCandidates(found)
}

func bestCandidates(found []candidate) []candidate {
	slices.SortFunc(found, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(b.score, a.score), cmp.Compare(a.anchor, b.anchor), cmp.Compare(a.class, b.class))
	})
	return found[:min(len(found), steps.MaxCandidates)]
}

func (c candidate) detection(predictions []float32, anchors int) vision.Detection {
	column := predictions[c.anchor:]
	x, y, halfWidth, halfHeight := column[0], column[anchors], column[2*anchors]/2, column[3*anchors]/2
	return vision.Detection{
		ClassID: int(c.class), Score: c.score,
		Box: [4]float32{x - halfWidth, y - halfHeight, x + halfWidth, y + halfHeight},
	}
}

func finite(v float32) bool { return v >= -math.MaxFloat32 && v <= math.MaxFloat32 }

// usable reports whether a detection is all numbers, and its box not inside out.
func usable(d vision.Detection) bool {
	b := d.Box
	return finite(d.Score) && finite(b[0]) && finite(b[1]) && finite(b[2]) && finite(b[3]) && b[0] <= b[2] && b[1] <= b[3]
}

// suppress keeps, in place, the boxes that no better one overlaps too much.
func suppress(boxes []vision.Detection, s steps.Suppression) []vision.Detection {
	kept := boxes[:0]
	for _, box := range boxes {
		if len(kept) == steps.MaxBoxes {
			break
		}
		if s.IoU >= 1 || !covered(&box, kept, s) {
			kept = append(kept, box)
		}
	}
	return kept
}

func covered(box *vision.Detection, kept []vision.Detection, s steps.Suppression) bool {
	for i := range kept {
		if (s.Agnostic || kept[i].ClassID == box.ClassID) && overlap(&kept[i].Box, &box.Box) > s.IoU {
			return true
		}
	}
	return false
}

// overlap is the intersection over the union.
func overlap(a, b *[4]float32) float32 {
	width, height := min(a[2], b[2])-max(a[0], b[0]), min(a[3], b[3])-max(a[1], b[1])
	if width <= 0 || height <= 0 {
		return 0
	}
	shared := width * height
	return shared / ((a[2]-a[0])*(a[3]-a[1]) + (b[2]-b[0])*(b[3]-b[1]) - shared)
}
