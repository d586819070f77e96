// Package motion tells whether a picture differs from an earlier one by more than noise and an on-screen clock.
// It is pure: time is passed in.
package motion

import (
	"time"

	"gantry/pipeline/vision"
)

const (
	// A cell must change by noiseFactor times the picture's noise, which raises the threshold by maxRaise times at most.
	noiseFactor, maxRaise = 2, 4
	// A camera trembles, and an encoder redraws edges. So a cell may also change by one edgeShare of the step to its
	// neighbours, which covers a shift of half a pixel in 640.
	edgeShare = 4
	// A cell that changes by loneFactor times the threshold needs no neighbour to agree.
	loneFactor = 3
)

// Watch compares one camera's pictures with the one that it was last told to keep. It is for one goroutine.
type Watch struct {
	threshold           int // in a cell's units
	now, previous, kept thumbnail
	clock               clock
	heeded              [][4]float64
	differences         []int16
}

// NewWatch takes the least change of a cell that counts, in levels of 255.
func NewWatch(threshold float32) *Watch { return &Watch{threshold: max(int(threshold*unit), 1)} }

// Heed names a box, in fractions of the picture, in which nothing is ever taken for a clock.
func (w *Watch) Heed(box [4]float64) { w.heeded = append(w.heeded, box) }

// Changed borrows a picture, which may be on a GPU. It is true if nothing is kept, and with an error.
func (w *Watch) Changed(at time.Duration, picture *vision.Picture) (bool, error) {
	w.now, w.previous = w.previous, w.now
	if err := w.now.read(picture); err != nil {
		w.now.shape = shape{}
		return true, err
	}
	if w.now.shape != w.previous.shape {
		w.clock.reset(w.now.shape)
	} else {
		limit := w.compare(&w.previous, 0)
		w.clock.learn(at, w.differences, limit)
	}
	if w.now.shape != w.kept.shape {
		return true, nil
	}
	for plane := range w.now.planes {
		if w.hasPatch(plane, w.compare(&w.kept, plane)) {
			return true, nil
		}
	}
	return false, nil
}

// Keep makes the last picture the one to compare with. found is what it shows, none of which is ever taken for a clock.
func (w *Watch) Keep(found []vision.Detection) {
	w.kept.copyFrom(&w.now)
	w.clock.exclude(found, w.heeded)
}

// compare fills differences, and returns the size of one that is no noise.
func (w *Watch) compare(earlier *thumbnail, plane int) (limit int) {
	now, then := w.now.plane(plane), earlier.plane(plane)
	w.differences = append(w.differences[:0], now...)
	// Noise is unlike in neighbouring cells, where a change of light or a large object is alike.
	var roughness [512]int
	last := 0
	for i := range now {
		difference := int(now[i] - then[i])
		w.differences[i] = int16(abs(difference))
		roughness[min(abs(difference-last), len(roughness)-1)]++
		last = difference
	}
	// Nine in ten are within the noise. The median would miss it where an encoder repeats half of the blocks exactly.
	noise := 0
	for below := roughness[0]; below < len(now)*9/10; below += roughness[noise] {
		noise++
	}
	return min(max(w.threshold, noiseFactor*noise), maxRaise*w.threshold)
}

// hasPatch looks for two changed cells that touch, or one that has changed greatly.
func (w *Watch) hasPatch(plane, limit int) bool {
	columns := w.now.columns
	over := func(i, limit int) bool {
		return i < len(w.differences) && int(w.differences[i]) > limit && !w.clock.covered[i] &&
			int(w.differences[i]) > limit+min(w.now.step(plane, i), w.kept.step(plane, i))/edgeShare
	}
	for i, difference := range w.differences {
		if int(difference) <= limit || !over(i, limit) {
			continue
		}
		left, right, below := i%columns > 0, i%columns < columns-1, i+columns
		if over(i, loneFactor*limit) || over(below, limit) || right && (over(i+1, limit) || over(below+1, limit)) || left && over(below-1, limit) {
			return true
		}
	}
	return false
}

func abs(v int) int { return max(v, -v) }
