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

	unconfirmedCost = 2.0 // of a track that is not confirmed
	rankCost        = 0.5 // the share of its recent sightings' doubt that a track carries
	missedCost      = 1.0 // of a track that was missed in the last frame
	weakCost        = 2.0 // of a sighting that is not confident
	doubtCost       = 1.0 // for each unit of the negative logarithm of a score
	labelCost       = 3.0 // of a label that the track has not had

	// sameShape is the most that the logarithms of width and height differ when only the label has changed.
	sameShape = 0.3
)

// pair is a track's match in this frame.
type pair struct {
	sighting int // -1 if there is none
	guess    guess
}

// match sets the pair of every track, so that the costs add up to the least.
func (t *Tracker) match(camera view) {
	m := &t.matcher
	m.reset(len(t.sightings))
	var room [4]region
	for i := range t.tracks {
		k := &t.tracks[i]
		regions := k.regions(room[:0], camera)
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
		if distance > gate || (r.guess == fast || r.guess == jolted) && !s.confident {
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
