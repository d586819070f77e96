package pipeline

import (
	"context"
	"maps"
	"slices"
	"time"

	"gantry/pipeline/infer/repository"
	"gantry/pipeline/vision"
)

const (
	// sameObject is the least overlap, as IoU, at which two versions' boxes with one label are of one object.
	sameObject = 0.5
	// busyFor is how long after losing a picture to load a camera's looks say so.
	busyFor = time.Second
)

// Look is one picture and what one of a camera's models made of it. It is valid during the call that it is given to.
type Look struct {
	// Model is as the camera names it, such as "yolov8s".
	Model string
	Took  time.Duration
	// Busy says that the camera has just lost a picture to load.
	Busy bool

	picture *vision.Picture
	// observer is read only for what never changes. at is the model's place among its detectors and then its readings.
	observer *observer
	at       int
	found    []vision.Detection
	class    Class
}

// Keep returns a copy that lasts until its Release.
func (l Look) Keep() Look {
	l.picture, l.found = l.picture.Share(), slices.Clone(l.found)
	return l
}

// Release ends a copy that Keep made.
func (l Look) Release() { l.picture.Release() }

// offerLook follows the run of the model at that place in models.
func (c *Camera) offerLook(at int, picture *vision.Picture, began time.Time) {
	if c.config.Looks == nil {
		return
	}
	look := Look{Model: c.models[at].name, Took: time.Since(began), picture: picture, observer: c.observer, at: at}
	c.mu.Lock()
	look.Busy = time.Since(c.lastShed) < busyFor
	c.mu.Unlock()
	if at < len(c.config.Detectors) {
		look.found = c.found[at]
	} else {
		look.class = c.classes[len(c.classes)-1]
	}
	c.config.Looks(look)
}

// Shadow repeats cameras' looks with another version of their model. Nothing that it finds reaches a camera.
type Shadow struct{ served *served }

// Agreement compares two versions on one picture. A classifier's label counts as one object.
type Agreement struct {
	// Camera and Shadow are the objects that each found, of the camera's classes and above its confidence.
	// Both found Matched of them.
	Camera, Shadow, Matched int
	// SameCounts says that they found as many of each label.
	SameCounts bool
}

// NewShadow borrows the ensemble of a detector or a classifier.
func NewShadow(ensemble *repository.Model) (*Shadow, error) {
	read := readDetector
	if isClassifier(ensemble) {
		read = readClassifier
	}
	e, err := read(ensemble)
	if err != nil {
		return nil, err
	}
	return &Shadow{newServed(ensemble.Name(), e)}, nil
}

// Compare runs the picture with the camera's settings, but as an API call, which makes way for cameras.
func (s *Shadow) Compare(ctx context.Context, look Look) (Agreement, error) {
	o := look.observer
	if look.at >= len(o.detectors) {
		reading := o.readings[look.at-len(o.detectors)]
		reading.Classifier = &Classifier{s.served}
		class, err := reading.take(ctx, look.picture, false)
		if class.Label != look.class.Label {
			return Agreement{Camera: 1, Shadow: 1}, err
		}
		return Agreement{Camera: 1, Shadow: 1, Matched: 1, SameCounts: true}, err
	}
	found, err := (&Detector{s.served}).Detect(ctx, look.picture, o.thresholds[look.at])
	return agreementOf(look.counted(look.found), look.counted(found)), err
}

// counted leaves out the other classes, and the weak boxes that only the tracker wants.
func (l Look) counted(found []vision.Detection) []vision.Detection {
	return slices.DeleteFunc(slices.Clone(found), func(d vision.Detection) bool {
		for i, label := range l.observer.labels {
			if label.Name == d.Label {
				return d.Score <= l.observer.bars[l.at][i]
			}
		}
		return true
	})
}

// agreementOf gives each of the camera's boxes, best first, the free one that overlaps it most.
func agreementOf(camera, shadow []vision.Detection) Agreement {
	a := Agreement{Camera: len(camera), Shadow: len(shadow), SameCounts: maps.Equal(countLabels(camera), countLabels(shadow))}
	taken := make([]bool, len(shadow))
	for _, ours := range camera {
		best, most := -1, float32(sameObject)
		for i, theirs := range shadow {
			if overlap := boxOverlap(ours.Box, theirs.Box); !taken[i] && theirs.Label == ours.Label && overlap >= most {
				best, most = i, overlap
			}
		}
		if best >= 0 {
			taken[best] = true
			a.Matched++
		}
	}
	return a
}

func countLabels(found []vision.Detection) map[string]int {
	counts := map[string]int{}
	for _, d := range found {
		counts[d.Label]++
	}
	return counts
}

func boxOverlap(a, b [4]float32) float32 {
	if a == b { // even if they have no area
		return 1
	}
	shared := max(min(a[2], b[2])-max(a[0], b[0]), 0) * max(min(a[3], b[3])-max(a[1], b[1]), 0)
	return shared / ((a[2]-a[0])*(a[3]-a[1]) + (b[2]-b[0])*(b[3]-b[1]) - shared)
}
