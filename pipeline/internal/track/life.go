package track

import (
	"math"
	"time"
)

// When a track counts as there, and when it ends. Times are in seconds.
const (
	briefly    = 0.15 // a miss that means nothing
	settled    = 0.5  // the age from which a track is given the benefit of a miss
	hiddenFor  = 1.0  // how long an object counts as there behind another
	memory     = 2.5  // how long a lost track may be found again
	parkedTime = 2.0  // standing this long makes an object parked
	parkedKept = 30.0 // the most that a parked one is remembered, unseen

	// hiddenShare of a box must lie behind another for that to explain a miss.
	hiddenShare = 0.7
	// vagueness, in widths, is the standard deviation past which a predicted box is not worth reporting.
	vagueness = 0.3
	// parkedRange, in sizes, is how far a standing object's box wanders.
	parkedRange = 0.15
	// doubtWeight is that of the newest sighting in a track's doubt.
	doubtWeight = 0.2
)

type track struct {
	motion
	id          uint64 // 0 until it is confirmed
	labels      labels
	score       float32
	doubt       float64 // the mean of its recent sightings'
	first, last box
	firstAt     time.Duration
	pair        pair

	hits   int
	misses int     // frames since its last hit
	age    float64 // seconds from its first hit to its last
	unseen float64 // seconds since its last hit
	// adrift says that it has been unseen too long to have been followed, and can be found only where it stood.
	adrift bool
	// It has stood within parkedRange of spot for stoodFor seconds.
	spot     box
	stoodFor float64

	// These matter until it is confirmed. The sure hits are the confident ones.
	flow               [2]float64 // the speed of its neighbour when it began
	leapt              bool       // its second box was far from its first
	sureHits           int
	sureTime, evidence float64
}

// advance moves a track on to a frame that comes step seconds after the last.
func (k *track) advance(step float64, outage bool) {
	if k.unseen += step; outage || k.misses > 1 && k.unseen > memory {
		k.adrift = true
		k.x.at, k.y.at, k.w, k.h = k.last.x, k.last.y, k.last.w, k.last.h
	}
	if !k.adrift {
		k.predict(step)
	}
}

func (k *track) hit(s *sighting) {
	k.follow(s)
	if k.stoodFor += k.unseen; square(k.x.at-k.spot.x)+square(k.y.at-k.spot.y) > square(parkedRange*s.size()) {
		k.spot, k.stoodFor = k.box(), 0
	}
	k.note(s)
}

// note records a sighting in all but the motion.
func (k *track) note(s *sighting) {
	s.taken = true
	k.labels.add(s, k.unseen)
	if k.id == 0 && s.confident {
		k.evidence -= math.Log(1 - s.score)
		k.sureHits++
		k.sureTime += k.unseen
	}
	k.doubt += max(doubtWeight, 1/float64(k.hits+1)) * (s.doubt - k.doubt)
	k.age += k.unseen
	k.hits++
	k.adrift = false
	k.score, k.last, k.misses, k.unseen = s.detection.Score, k.box(), 0, 0
}

func (k *track) scale(x, y float64) {
	k.motion.scale(x, y)
	k.first, k.last, k.spot = k.first.scaled(x, y), k.last.scaled(x, y), k.spot.scaled(x, y)
}

func (k *track) parked() bool { return k.stoodFor >= parkedTime }

// inView is the share of a box that is inside the picture.
func (t *Tracker) inView(b box) float64 {
	return b.shared(box{t.width / 2, t.height / 2, t.width, t.height}) / b.area()
}

// ended lets every track outlive one miss, however far apart the frames are.
func (t *Tracker) ended(k *track) bool {
	switch {
	case k.id == 0 && t.isShadow(k):
		return true
	case k.misses <= 1:
		return false
	case k.id == 0:
		return k.unseen > briefly
	case k.parked():
		return k.unseen > max(memory, min(k.stoodFor, parkedKept))
	}
	return k.unseen > memory || k.unseen > briefly && t.inView(k.box()) < 0.5
}

// stillThere judges a track that was missed in this frame.
func (t *Tracker) stillThere(k *track) bool {
	b := k.box()
	switch {
	case t.inView(b) < 0.75, k.unseen > k.age:
		return false
	case len(t.sightings) > 0 && k.age < settled: // a frame with no box at all says little about one of them
		return false
	case k.unseen <= briefly, k.misses == 1 && k.unseen <= 2*briefly:
		return true
	case k.unseen > hiddenFor, k.x.variance > square(vagueness*b.w):
		return false
	}
	// Of two things on a floor, the nearer reaches lower in the picture.
	for i := range t.sightings {
		if s := &t.sightings[i]; s.taken && b.shared(s.box) > hiddenShare*b.area() && s.y+s.h/2 > b.y+b.h/2 {
			return true
		}
	}
	return false
}
