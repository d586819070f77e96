package track

import "math"

const (
	// shakeMemory is the seconds over which the camera's unrest is averaged.
	shakeMemory = 2.0
	// rematchShift, in standard deviations of the best-known track, is the shift that is worth matching again for.
	rematchShift = 0.5
	// knownHits is how many boxes it takes to know a track's speed. Before that, the speed is what surprises it.
	knownHits = 3
)

// shake is how far the whole picture moves from frame to frame, beyond what the tracks predict. It is learnt from the
// surprises that tracks have in common, so on a steady camera it stays near 0 and changes nothing.
type shake struct {
	variance [2]float64 // in x and y, in square pixels
	// Running sums over pairs of tracks: of the weighted products of their surprises, and of the weights.
	products, weights [2]float64
}

// surprises sums up one axis of one frame, with each track weighted by its precision.
type surprises struct{ weight, squaredWeights, sum, squares, best float64 }

func (s *surprises) add(surprise, variance float64) {
	weight := 1 / variance
	s.weight += weight
	s.squaredWeights += weight * weight
	s.sum += weight * surprise
	s.squares += square(weight * surprise)
	s.best = max(s.best, weight)
}

// learn returns the likeliest shift of this frame along an axis.
func (s *shake) learn(axis int, frame surprises, step float64, jumped bool) float64 {
	keep := math.Exp(-step / shakeMemory)
	s.products[axis] = keep*s.products[axis] + square(frame.sum) - frame.squares
	s.weights[axis] = keep*s.weights[axis] + square(frame.weight) - frame.squaredWeights
	s.variance[axis] = 0
	if s.products[axis] > 0 && frame.weight > 0 {
		// The last term makes the estimate fade when fewer than two tracks are left to bear it out.
		s.variance[axis] = s.products[axis] / (s.weights[axis] + frame.squaredWeights)
	}
	variance := s.variance[axis]
	if jumped && frame.weight > 0 { // a knock has no past to be learnt from, and the vote has vouched for it
		return frame.sum / frame.weight
	}
	return frame.sum * variance / (1 + frame.weight*variance)
}

// followCamera moves every track with the picture, and reports whether that may change the matches.
func (t *Tracker) followCamera(step float64, jumped bool) bool {
	var x, y surprises
	for i := range t.tracks {
		if k := &t.tracks[i]; k.pair.sighting >= 0 && k.hits >= knownHits && k.pair.guess != stood {
			s := &t.sightings[k.pair.sighting]
			noiseX, noiseY := k.noise(s)
			x.add(s.x-k.x.at, k.x.variance+noiseX)
			y.add(s.y-k.y.at, k.y.variance+noiseY)
		}
	}
	dx, dy := t.shake.learn(0, x, step, jumped), t.shake.learn(1, y, step, jumped)
	for i := range t.tracks {
		t.tracks[i].x.at += dx
		t.tracks[i].y.at += dy
	}
	return dx*dx*x.best+dy*dy*y.best > square(rematchShift)
}
