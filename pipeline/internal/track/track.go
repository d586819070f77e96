// Package track gives detected objects an identity from frame to frame, by their boxes alone.
//
// Times are media time, and lengths are in sizes: the longer side of the object's own box. So nothing here depends on
// the frame rate or the resolution.
package track

import (
	"slices"
	"time"

	"gantry/pipeline/vision"
)

const (
	// LowScore is the score down to which detectors are asked for boxes.
	LowScore = 0.1
	// MaxTracks bounds the tracks held, and the boxes of one frame that are looked at.
	MaxTracks = 1000
	// outageSteps is how many times longer than the last a step must be to count as an outage, not a low frame rate.
	outageSteps = 3
)

// Object is what the tracker believes about one thing.
type Object struct {
	ID      uint64
	Label   string
	ClassID int
	Score   float32
	// Box is smoothed, and clipped to the picture.
	Box [4]float32
	// Unseen is 0 if the object was matched in this frame. Otherwise Box is predicted.
	Unseen time.Duration
	// Visible says that it is believed to be in view now: matched, or missed so briefly that it counts as there.
	Visible bool
	// First is its box when first seen, before it was confirmed, and FirstAt the media time of that.
	First   [4]float32
	FirstAt time.Duration
}

// Tracker follows the objects of one camera. It is for one goroutine.
type Tracker struct {
	tracks        []track
	lastID        uint64
	at            time.Duration
	step          float64 // seconds between the last two frames
	started       bool
	width, height float64
	shake         shake

	// These last for one frame, and are kept for their memory.
	sightings []sighting
	order     []int
	matcher   matcher
	objects   []Object
}

// New returns a tracker whose first ID is 1.
func New() *Tracker { return &Tracker{} }

// Update takes the detections of the frame at a media time, and sets Track on those that belong to a confirmed track.
// A detection may start a track if its place in confident is true; the rest only hold one.
// The result is every live confirmed track, and is valid until the next call.
func (t *Tracker) Update(at time.Duration, width, height int, detections []vision.Detection, confident []bool) []Object {
	step := max(at-t.at, 0).Seconds()
	// With no frame just before, or none due soon, waiting for a second look would report an empty scene.
	sparse := !t.started || step >= sparseStep
	outage := step > memory && t.step > 0 && step > outageSteps*t.step
	if t.started {
		t.step = step
	}
	t.at, t.started = at, true
	t.resize(float64(width), float64(height))
	t.admit(detections, confident)
	for i := range t.tracks {
		t.tracks[i].advance(step, outage)
	}

	camera := view{shake: t.shake.variance}
	if camera.jump, camera.moved = t.voteOnJump(); camera.moved {
		camera.shake = [2]float64{}
	}
	t.match(camera)
	if t.followCamera(step, camera.moved) {
		t.match(view{moved: true})
	}
	for i := range t.tracks {
		if k := &t.tracks[i]; k.pair.sighting >= 0 {
			k.hit(&t.sightings[k.pair.sighting])
		} else {
			k.misses++
		}
	}
	t.retire()
	t.begin()
	return t.report(sparse)
}

// resize carries the tracks over a change of resolution.
func (t *Tracker) resize(width, height float64) {
	if (width != t.width || height != t.height) && min(t.width, t.height, width, height) > 0 {
		for i := range t.tracks {
			t.tracks[i].scale(width/t.width, height/t.height)
		}
		t.shake = shake{}
	}
	t.width, t.height = width, height
}

func (t *Tracker) retire() {
	for i := len(t.tracks) - 1; i >= 0; i-- {
		if t.ended(&t.tracks[i]) {
			t.tracks = slices.Delete(t.tracks, i, i+1)
		}
	}
}

func (t *Tracker) report(sparse bool) []Object {
	t.objects = t.objects[:0]
	for i := range t.tracks {
		k := &t.tracks[i]
		if k.id == 0 && k.misses == 0 && (sparse || k.proven()) {
			t.lastID++
			k.id = t.lastID
		}
		if k.id == 0 {
			continue
		}
		object := Object{
			ID: k.id, Label: k.labels[0].label, ClassID: k.labels[0].classID, Score: k.score,
			Box: k.box().clipped(t.width, t.height), First: k.first.clipped(t.width, t.height), FirstAt: k.firstAt, Visible: true,
		}
		if k.misses == 0 {
			t.sightings[k.pair.sighting].detection.Track = k.id
		} else {
			object.Unseen, object.Visible = max(time.Duration(k.unseen*float64(time.Second)), 1), t.stillThere(k)
		}
		t.objects = append(t.objects, object)
	}
	clear(t.sightings) // the detections were borrowed
	return t.objects
}
