package track

import "math"

// Costs are negative logarithms of likelihoods.
const (
	// newCost is the cost of calling a sighting a new object. A dearer match is never made.
	newCost = 5.0
	// gate is the most squared standard deviations between a sighting and where it was expected.
	gate = 20.0
	// shapeTail is the degrees of freedom of the Student distribution of widths and heights: half-hidden objects are common.
	shapeTail = 4.0

	fastCost        = 1.5 // that a new object is a fast one
	stoodCost       = 4.0 // that an object has stayed where it was last seen, whatever its speed
	unconfirmedCost = 2.0
	rankCost        = 0.5
	missedCost      = 1.0
	weakCost        = 2.0 // of a sighting that is not confident
	doubtCost       = 1.0 // for each unit of the negative logarithm of a score
	labelCost       = 3.0 // of a label that the track has not had

	// sameShape is the most that the logarithms of width and height differ when only the label has changed.
	sameShape = 0.3
)

// guess is one way in which an object may have moved since it was last seen.
type guess uint8

const (
	steady guess = iota
	fast
	stood
)

// pair is a track's match in this frame.
type pair struct {
	sighting int // -1 if there is none
	guess    guess
}

// region is where one guess expects the centre.
type region struct {
	guess        guess
	x, y, vx, vy float64 // centre and variances, before the sighting's noise
	cost         float64
}

// regions lists a track's guesses. shake is the variance that the camera adds.
func (k *track) regions(into []region, shake [2]float64) []region {
	size := k.box().size()
	into = append(into, region{steady, k.x.at, k.y.at, k.x.variance + shake[0], k.y.variance + shake[1], 0})
	if k.hits == 1 {
		reach := square(fastSpeed * size * min(k.unseen, fastReach))
		return append(into, region{fast, k.x.at, k.y.at, into[0].vx + reach, into[0].vy + reach, fastCost})
	}
	noise := square(centreNoise * size)
	if k.x.variance > 4*noise || k.unseen >= briefly {
		cost := stoodCost
		if k.parked() {
			cost = 0
		}
		into = append(into, region{stood, k.last.x, k.last.y, noise + shake[0], noise + shake[1], cost})
	}
	return into
}

// fastReach, in seconds, bounds the search for a fast object: any further, and every box in the picture would fit.
const fastReach = 0.3

// match sets the pair of every track, so that the costs add up to the least.
func (t *Tracker) match(shake [2]float64) {
	m := &t.matcher
	m.reset(len(t.sightings))
	var room [2]region
	for i := range t.tracks {
		k := &t.tracks[i]
		regions := k.regions(room[:0], shake)
		left, right, top, bottom := bounds(regions, k.box())
		for j := range t.sightings {
			if s := &t.sightings[j]; s.x > left && s.x < right && s.y > top && s.y < bottom {
				if cost, guess := k.cost(s, regions); cost < newCost {
					m.offer(j, cost-newCost, guess)
				}
			}
		}
		m.endRow()
	}
	m.solve()
	for i := range t.tracks {
		t.tracks[i].pair = m.pairOf(i)
	}
}

// bounds holds every centre worth pricing.
func bounds(regions []region, b box) (left, right, top, bottom float64) {
	left, right, top, bottom = math.Inf(1), math.Inf(-1), math.Inf(1), math.Inf(-1)
	noise := square(centreNoise * b.size())
	for _, r := range regions {
		x, y := math.Sqrt(gate*(r.vx+noise))+b.w/2, math.Sqrt(gate*(r.vy+noise))+b.h/2
		left, right, top, bottom = min(left, r.x-x), max(right, r.x+x), min(top, r.y-y), max(bottom, r.y+y)
	}
	return left, right, top, bottom
}

// cost prices a sighting as this track's, by the best of its guesses.
func (k *track) cost(s *sighting, regions []region) (float64, guess) {
	best, how := math.Inf(1), steady
	noiseX, noiseY := k.noise(s)
	for _, r := range regions {
		vx, vy := r.vx+noiseX, r.vy+noiseY
		distance := square(s.x-r.x)/vx + square(s.y-r.y)/vy
		// A weak box may be anything, so it does not bear out a leap.
		if distance > gate || r.guess == fast && !s.confident {
			continue
		}
		if cost := r.cost + (distance+math.Log(vx*vy/square(square(k.box().size()))))/2; cost < best {
			best, how = cost, r.guess
		}
	}
	if math.IsInf(best, 1) {
		return best, how
	}
	return best + s.doubt + k.shapeCost(s, how) + k.labelCost(s) + k.standingCost(), how
}

func (k *track) shapeCost(s *sighting, how guess) float64 {
	vw, vh := k.slack(s)
	vw, vh = vw+square(widthNoise), vh+square(heightNoise)
	if how == stood {
		vw, vh = 2*vw, 2*vh
	} else {
		vw, vh = vw+k.logW.variance, vh+k.logH.variance
	}
	distance := square(s.logW-k.logW.at)/vw + square(s.logH-k.logH.at)/vh
	return (shapeTail + 2) / 2 * math.Log(1+distance/shapeTail)
}

// labelCost lets a car become a truck, but not a person a helmet.
func (k *track) labelCost(s *sighting) float64 {
	label := s.detection.Label
	switch {
	case label == k.labels[0].label:
		return 0
	case math.Abs(s.logW-k.logW.at) > sameShape || math.Abs(s.logH-k.logH.at) > sameShape:
		return math.Inf(1)
	case k.labels.has(label):
		return labelCost / 3
	case k.misses > 0 && k.box().iou(s.box) < 0.5:
		return math.Inf(1)
	case k.hits == 1: // its label is one vote, and no better than this one
		return labelCost / 3
	}
	return labelCost
}

// standingCost puts the tracks that are surest to exist first.
func (k *track) standingCost() float64 {
	cost := rankCost * k.doubt
	if k.id == 0 {
		// This is a matter of rank alone, so a first match is not made dearer.
		cost += unconfirmedCost * float64(min(k.hits-1, 1))
	}
	if k.misses > 0 {
		cost += missedCost
	}
	return cost
}
