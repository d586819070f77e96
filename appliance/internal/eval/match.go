package eval

import (
	"cmp"
	"slices"

	"gantry/appliance/internal/eval/dataset"
)

const (
	// maxDetections is how many of one class count in one picture.
	maxDetections = 100
	// overlapCount is how many IoU thresholds there are from 0.5 to 0.95.
	overlapCount = 10
	at50, at75   = 0, 5
)

// sizes are COCO's ranges of area in square pixels: all, small, medium and large. Each holds both its ends.
var sizes = [...]sizeRange{{0, 1e10}, {0, 32 * 32}, {32 * 32, 96 * 96}, {96 * 96, 1e10}}

const allSizes, small, medium, large = 0, 1, 2, 3

type sizeRange struct{ least, most float64 }

func (r sizeRange) holds(area float64) bool { return area >= r.least && area <= r.most }

// detection is a box as left, top, width and height, of one of the labels' classes.
type detection struct {
	class int
	score float64
	box   [4]float64
}

// outcome says what became of a detection, by size range, with a bit for each IoU threshold.
type outcome struct {
	score          float64
	right, ignored [len(sizes)]uint16
}

// tally is one class's evidence.
type tally struct {
	objects  [len(sizes)]int
	outcomes []outcome
}

// scorer has a tally for each class. It does what COCOeval does for boxes.
type scorer []tally

// add takes one picture. The order of the pictures breaks ties between scores.
func (s scorer) add(objects []dataset.Object, found []detection) {
	objectsOf, foundOf := map[int][]dataset.Object{}, map[int][]detection{}
	for _, object := range objects {
		objectsOf[object.Class] = append(objectsOf[object.Class], object)
		for size, r := range sizes {
			if !object.Crowd && r.holds(object.Area) {
				s[object.Class].objects[size]++
			}
		}
	}
	for _, d := range found {
		foundOf[d.class] = append(foundOf[d.class], d)
	}
	for class, found := range foundOf {
		slices.SortStableFunc(found, func(a, b detection) int { return cmp.Compare(b.score, a.score) })
		s[class].outcomes = append(s[class].outcomes, match(objectsOf[class], found[:min(len(found), maxDetections)])...)
	}
}

// match lets each detection, best first, take the free object that it overlaps most.
func match(objects []dataset.Object, found []detection) []outcome {
	outcomes, overlaps := make([]outcome, len(found)), make([]float64, len(objects))
	taken := make([][len(sizes)]uint16, len(objects))
	for i, d := range found {
		outcomes[i].score = d.score
		for j, object := range objects {
			overlaps[j] = overlap(d.box, object)
		}
		for size, r := range sizes {
			for step := range overlapCount {
				bit := uint16(1) << step
				best := func(counted bool) int {
					at, most := -1, linspace(0.5, 0.95, overlapCount, step)
					for j, object := range objects {
						if overlaps[j] >= most && (taken[j][size]&bit == 0 || object.Crowd) && counted == (!object.Crowd && r.holds(object.Area)) {
							at, most = j, overlaps[j]
						}
					}
					return at
				}
				if at := best(true); at >= 0 {
					taken[at][size] |= bit
					outcomes[i].right[size] |= bit
				} else if at := best(false); at >= 0 {
					taken[at][size] |= bit
					outcomes[i].ignored[size] |= bit
				} else if !r.holds(d.box[2] * d.box[3]) {
					outcomes[i].ignored[size] |= bit
				}
			}
		}
	}
	return outcomes
}

// overlap is the IoU or, for a crowd, the share of the box that lies within it.
func overlap(box [4]float64, object dataset.Object) float64 {
	other := object.Box
	width := min(box[0]+box[2], other[0]+other[2]) - max(box[0], other[0])
	height := min(box[1]+box[3], other[1]+other[3]) - max(box[1], other[1])
	if width <= 0 || height <= 0 {
		return 0
	}
	shared, area := float64(width*height), float64(box[2]*box[3])
	if object.Crowd {
		return shared / area
	}
	return shared / (area + float64(other[2]*other[3]) - shared)
}

// linspace rounds as NumPy's does, which decides an overlap or a recall that is exactly at a threshold.
func linspace(first, last float64, count, index int) float64 {
	if index == count-1 {
		return last
	}
	return float64(float64(index)*((last-first)/float64(count-1))) + first // the conversion forbids a fused multiply-add
}
