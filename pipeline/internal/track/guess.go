package track

// The ways in which an object may have moved since it was last seen. Speeds are standard deviations, in sizes a second.
const (
	fastSpeed = 8.0 // of a new object that proves to be fast
	// fastReach, in seconds, bounds the search for a fast object: any further, and every box in the picture would fit.
	fastReach = 0.3
	joltSpeed = 1.2 // of a sudden start, stop or turn
	// joltDelay is the seconds for which a jolt can pass for noise, so it is taken to be at least this old.
	joltDelay = 0.2
	// flowSpread is how much the speed of a new object differs from that of the one ahead, as a share of it.
	flowSpread = 0.2
	// flowRange, in sizes, is how near that one must be, and leastFlow its least speed.
	flowRange = 6.0
	leastFlow = 1.5

	// What each guess costs, for being rarer than steady motion.
	fastCost     = 1.0
	joltCost     = 4.0
	stoodCost    = 4.0
	newStoodCost = 1.5
)

// guess is one of those ways.
type guess uint8

const (
	steady  guess = iota // at its own speed
	fast                 // new, and at any speed
	flowing              // new, and at the speed of its neighbour, as on a belt or a road
	jolted               // at a speed that has just changed
	stood                // not at all
)

// region is where one guess expects the centre.
type region struct {
	guess        guess
	x, y, vx, vy float64 // centre and variances, before the sighting's noise
	cost         float64
	spread       float64 // the product of the variances that cost allows for
}

// view is what the camera is thought to have done since the last frame, in x and y.
type view struct {
	jump  [2]float64 // in pixels
	shake [2]float64 // variance
	moved bool
}

// regions lists a track's guesses.
func (k *track) regions(into []region, camera view) []region {
	size, shake := k.box().size(), camera.shake
	noise := square(centreNoise * size)
	// While the filter is this sure, steady motion covers standing too; unless what seemed to be the camera was a belt.
	if k.adrift || camera.moved || k.misses > 0 || k.x.variance > 4*noise {
		cost := stoodCost
		if k.adrift || k.parked() {
			cost = 0
		} else if k.hits == 1 {
			cost = newStoodCost
		}
		into = append(into, region{stood, k.last.x, k.last.y, noise + shake[0], noise + shake[1], cost, 0})
	}
	if k.adrift {
		return into
	}
	x, y, vx, vy := k.x.at+camera.jump[0], k.y.at+camera.jump[1], k.x.variance+shake[0], k.y.variance+shake[1]
	into = append(into, region{steady, x, y, vx, vy, 0, 0})
	switch {
	case k.hits == 1:
		reach := square(fastSpeed * size * min(k.unseen, fastReach))
		into = append(into, region{fast, x, y, vx + reach, vy + reach, fastCost, 0})
		if k.flow != [2]float64{} {
			spread := noise + square(flowSpread*k.unseen)*(square(k.flow[0])+square(k.flow[1]))
			into = append(into, region{flowing, x + k.flow[0]*k.unseen, y + k.flow[1]*k.unseen, spread + shake[0], spread + shake[1], 0, 0})
		}
	case k.id != 0 && (k.misses == 0 || k.unseen <= 2*briefly):
		seconds, speedX, speedY := k.jolt()
		into = append(into, region{jolted, x, y, vx + speedX*square(seconds), vy + speedY*square(seconds), joltCost, 0})
	}
	return into
}

// jolt returns how long ago the speed would have changed, and the variances of the change.
func (k *track) jolt() (seconds, x, y float64) {
	b := k.box()
	base := square(joltSpeed * b.size())
	return min(max(k.unseen, joltDelay), fastReach), base + square(k.x.speed), base*verticalShare(b) + square(k.y.speed)
}

// follow corrects the motion by a sighting, as the guess that matched it has it.
func (k *track) follow(s *sighting) {
	switch k.pair.guess {
	case steady:
	case stood:
		k.motion = newMotion(s)
		return
	case jolted:
		seconds, x, y := k.jolt()
		k.x.loosen(seconds, x)
		k.y.loosen(seconds, y)
	case fast, flowing:
		seconds, variance := min(k.unseen, longestStep), square(fastSpeed*s.size())
		k.x.loosen(seconds, variance)
		k.y.loosen(seconds, variance)
		k.leapt = k.pair.guess == fast
	}
	k.correct(s)
}

// flowAt is the speed of the nearest known object like a sighting, if that moves too fast for a steady guess.
// Without it, objects that move over half their spacing in a frame would seem to run backwards.
func (t *Tracker) flowAt(s *sighting) (flow [2]float64) {
	nearest := square(flowRange * s.size())
	for i := range t.tracks {
		k := &t.tracks[i]
		distance := square(k.x.at-s.x) + square(k.y.at-s.y)
		if distance < nearest && k.hits >= knownHits && k.misses == 0 && k.labels.has(s.detection.Label) &&
			square(k.x.speed)+square(k.y.speed) > square(leastFlow*s.size()) {
			nearest, flow = distance, [2]float64{k.x.speed, k.y.speed}
		}
	}
	return flow
}
