package track

import "slices"

const (
	// proof is the evidence that confirms a track: two boxes of score 0.92, four of 0.75 or six of 0.6.
	proof = 5.0
	// patience is the seconds of confident boxes that confirm a track whatever their scores.
	patience = 0.4
	// sparseStep is the seconds between frames from which one confident box confirms a track.
	sparseStep = 0.9

	// The IoU from which a box is a second one on the same object, if of the same label or of another.
	twinIoU      = 0.5
	otherTwinIoU = 0.75
	// A box is a part of an object if this share of it lies in a box of its label, and it has under this share of that one's score.
	partShare = 0.7
	partScore = 0.9
)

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
		k := track{motion: newMotion(s), first: s.box, firstAt: t.at, spot: s.box, flow: t.flowAt(s), pair: pair{sighting: i}}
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

// isShadow says whether an unconfirmed track lies on an older one, which shows that it began with a second box.
func (t *Tracker) isShadow(k *track) bool {
	b := k.box()
	for i := range t.tracks {
		if o := &t.tracks[i]; (o.id != 0 || o.hits > k.hits) && o.misses == 0 && b.iou(o.box()) > otherTwinIoU {
			return true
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

// proven says whether a track has been seen well enough to be confirmed.
func (k *track) proven() bool {
	if k.hits == 2 { // any two boxes make a leap; a third in line makes it an object
		return !k.leapt && k.evidence >= proof
	}
	return k.sureHits > 2 && (k.evidence >= proof || k.sureTime >= patience)
}
