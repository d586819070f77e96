package track

import (
	"cmp"
	"math"
	"slices"

	"gantry/pipeline/vision"
)

// When a track begins, counts as there, and ends. Times are in seconds.
const (
	// proof is the evidence that confirms a track: two boxes of score 0.85, or four of 0.6.
	proof    = 5.0
	blurGain = 1.0
	front    = 0.01
	settled  = 0.5
	// patience confirms a track whose scores are low, but pass the camera's confidence.
	patience = 0.4
	// sparseStep is the time between frames from which one confident box confirms a track.
	sparseStep = 0.9

	briefly    = 0.15 // a miss that means nothing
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

	// The IoU from which a box is a second one on the same object, if of the same label or another.
	twinIoU      = 0.5
	otherTwinIoU = 0.8
	partShare    = 0.7
	partScore    = 0.9
	doubtMemory  = 0.2
)

type track struct {
	motion
	id          uint64 // 0 until it is confirmed
	labels      labels
	score       float32
	first, last box
	pair        pair

	hits                      int
	misses                    int // frames since the last hit
	evidence, sureTime, doubt float64
	sureHits                  int
	leapt                     bool    // its second box was far from its first
	age                       float64 // seconds from its first hit to its last
	unseen                    float64 // seconds since its last hit
	// It has stood within parkedRange of spot for stoodFor seconds.
	spot     box
	stoodFor float64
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
	// Half a percent, as detectors stop a little short of the edge.
	s.cut = cut{math.Abs(b.x-t.width/2)+b.w/2 > 0.495*t.width, math.Abs(b.y-t.height/2)+b.h/2 > 0.495*t.height}
	s.blur = 1 + blurGain*(1-s.score)
	if s.doubt = -doubtCost * math.Log(s.score); !confident {
		s.doubt += weakCost
	}
	return s, true
}

func strongerFirst(a, b *sighting) int { return cmp.Compare(a.doubt, b.doubt) }

// begin starts a track for each confident sighting that is left, unless it is a second box on a known object.
func (t *Tracker) begin() {
	t.order = t.order[:0]
	for i := range t.sightings {
		if s := &t.sightings[i]; s.confident && !s.taken {
			t.order = append(t.order, i)
		}
	}
	slices.SortStableFunc(t.order, func(a, b int) int { return strongerFirst(&t.sightings[a], &t.sightings[b]) })
	for _, i := range t.order {
		s := &t.sightings[i]
		if t.isTwin(s) || len(t.tracks) == MaxTracks && !t.forgetOne() {
			continue
		}
		k := track{motion: newMotion(s), first: s.box, spot: s.box, pair: pair{sighting: i}}
		k.labels[0] = vote{label: s.detection.Label, classID: s.detection.ClassID}
		k.note(s)
		t.tracks = append(t.tracks, k)
	}
}

func (t *Tracker) isTwin(s *sighting) bool {
	for i := range t.sightings {
		if o := &t.sightings[i]; o.taken {
			iou := s.iou(o.box)
			part := iou > 0 && s.shared(o.box) > partShare*s.area() && s.score < partScore*o.score
			if iou > otherTwinIoU || (iou > twinIoU || part) && o.detection.Label == s.detection.Label {
				return true
			}
		}
	}
	return false
}

// forgetOne makes room by ending the track that has been lost for longest, if any is lost.
func (t *Tracker) forgetOne() bool {
	oldest := 0
	for i := range t.tracks {
		if t.tracks[i].misses > t.tracks[oldest].misses {
			oldest = i
		}
	}
	if t.tracks[oldest].misses == 0 {
		return false
	}
	t.tracks = slices.Delete(t.tracks, oldest, oldest+1)
	return true
}

func (k *track) hit(s *sighting) {
	switch k.pair.guess {
	case steady:
		k.correct(s)
	case fast:
		variance := square(fastSpeed * s.size())
		k.x.loosen(min(k.unseen, longestStep), variance)
		k.y.loosen(min(k.unseen, longestStep), variance)
		k.correct(s)
		k.leapt = true
	case stood:
		k.motion = newMotion(s)
	}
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
	k.doubt += max(doubtMemory, 1/float64(k.hits+1)) * (s.doubt - k.doubt)
	k.age += k.unseen
	k.hits++
	k.score, k.last, k.misses, k.unseen = s.detection.Score, k.box(), 0, 0
}

func (k *track) scale(x, y float64) {
	k.motion.scale(x, y)
	k.first, k.last, k.spot = k.first.scaled(x, y), k.last.scaled(x, y), k.spot.scaled(x, y)
}

func (k *track) parked() bool { return k.stoodFor >= parkedTime }

// proven says whether a track has been seen well enough to be confirmed.
func (k *track) proven() bool {
	if k.hits == 2 { // any two boxes make a leap; a third in line makes it an object
		return !k.leapt && k.evidence >= proof
	}
	return k.sureHits > 2 && (k.evidence >= proof || k.sureTime >= patience)
}

// inView is the share of a box that is inside the picture.
func (t *Tracker) inView(b box) float64 {
	return b.shared(box{t.width / 2, t.height / 2, t.width, t.height}) / b.area()
}

// ended lets every track outlive one miss, however far apart the frames are.
func (t *Tracker) ended(k *track) bool {
	switch {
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
	case len(t.sightings) > 0 && k.age < settled:
		return false
	case k.unseen <= briefly, k.misses == 1 && k.unseen <= 2*briefly:
		return true
	case k.unseen > hiddenFor, k.x.variance > square(vagueness*b.w):
		return false
	}
	for i := range t.sightings {
		if s := &t.sightings[i]; s.taken && b.shared(s.box) > hiddenShare*b.area() && s.y+s.h/2 > b.y+b.h/2+front*b.h {
			return true
		}
	}
	return false
}
