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
		window := k.window(regions)
		for j := range t.sightings {
			if s := &t.sightings[j]; square(s.x-window.x)*window.perX+square(s.y-window.y)*window.perY < 1 {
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

// ellipse is a centre and the inverse squares of its half axes.
type ellipse struct{ x, y, perX, perY float64 }

// window holds the centres that are worth pricing. It completes the regions' costs on the way.
func (k *track) window(regions []region) ellipse {
	size, standing := k.box().size(), k.standingCost()
	noise := square(centreNoise * size)
	var halfX, halfY float64
	for i := range regions {
		r := &regions[i]
		r.spread = (r.vx + noise) * (r.vy + noise)
		r.cost += standing + math.Log(r.spread/square(square(size)))/2
		if reach := min(gate, 2*(newCost-r.cost)); reach > 0 {
			halfX = max(halfX, math.Abs(r.x-k.x.at)+math.Sqrt(reach*(r.vx+noise)))
			halfY = max(halfY, math.Abs(r.y-k.y.at)+math.Sqrt(reach*(r.vy+noise)))
		}
	}
	// A box of another size may have its centre further off.
	return ellipse{k.x.at, k.y.at, 1 / square(halfX+k.w/2), 1 / square(halfY+k.h/2)}
}

// cost prices a sighting as this track's, by the best of its guesses. It stops once the price has reached newCost.
func (k *track) cost(s *sighting, regions []region) (float64, guess) {
	limit := newCost - s.doubt
	best, how := limit, steady
	noiseX, noiseY := k.noise(s)
	for i := range regions {
		r := &regions[i]
		vx, vy := r.vx+noiseX, r.vy+noiseY
		distance := square(s.x-r.x)/vx + square(s.y-r.y)/vy
		// A weak box may be anything, so it does not bear out a leap.
		if r.cost+distance/2 >= best || distance > gate || (r.guess == fast || r.guess == jolted) && !s.confident {
			continue
		}
		if cost := r.cost + (distance+math.Log(vx*vy/r.spread))/2; cost < best {
			best, how = cost, r.guess
		}
	}
	if best == limit {
		return newCost, how
	}
	return best + s.doubt + k.shapeCost(s, how) + k.labelCost(s), how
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
