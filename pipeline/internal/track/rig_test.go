package track

import (
	"math/rand/v2"
	"testing"
	"time"

	"gantry/pipeline/vision"
)

const sceneWidth, sceneHeight = 1920, 1080

// thing is a real object in one frame. One with no name is a false box.
type thing struct {
	name, label string
	box
	score float32
}

func person(name string, x, y float64) thing { return thing{name, "person", box{x, y, 40, 100}, 0.8} }

// scene plays things to a tracker, with a detector's jitter, and notes the IDs that each is given.
type scene struct {
	*Tracker
	random  *rand.Rand
	now     float64 // seconds
	ids     map[string][]uint64
	objects []Object
}

func newScene(seed uint64) *scene {
	return &scene{Tracker: New(), random: rand.New(rand.NewPCG(seed, 0)), ids: map[string][]uint64{}}
}

// play shows what things returns for each time from 0 up to seconds. Whatever is outside the picture is cut off.
func (s *scene) play(seconds, fps float64, things func(at float64) []thing) {
	for frame := 0.0; frame/fps < seconds; frame++ {
		var names []string
		var detections []vision.Detection
		var confident []bool
		for _, thing := range things(frame / fps) {
			b, jitter := thing.box, func() float64 { return 0.015 * s.random.NormFloat64() }
			corners := box{b.x + b.w*jitter(), b.y + b.h*jitter(), b.w * (1 + jitter()), b.h * (1 + jitter())}.clipped(sceneWidth, sceneHeight)
			if fromCorners(corners).area() > b.area()/4 {
				detections = append(detections, vision.Detection{Label: thing.label, Score: thing.score, Box: corners})
				names, confident = append(names, thing.name), append(confident, thing.score > 0.25)
			}
		}
		s.objects = s.Update(time.Duration(s.now*float64(time.Second)), sceneWidth, sceneHeight, detections, confident)
		s.now += 1 / fps
		for i, d := range detections {
			if ids := s.ids[names[i]]; d.Track != 0 && (len(ids) == 0 || ids[len(ids)-1] != d.Track) {
				s.ids[names[i]] = append(ids, d.Track)
			}
		}
	}
}

func nothing(float64) []thing { return nil }

func still(things ...thing) func(float64) []thing { return func(float64) []thing { return things } }

// wantOneTrackEach fails unless that many things were tracked, each under one ID of its own, and nothing else was.
func (s *scene) wantOneTrackEach(t *testing.T, count int) {
	t.Helper()
	owners := map[uint64]bool{}
	for name, ids := range s.ids {
		if name == "" || len(ids) != 1 || owners[ids[0]] {
			t.Fatalf("%q has no single ID of its own: %v", name, s.ids)
		}
		owners[ids[0]] = true
	}
	if len(owners) != count || s.lastID != uint64(count) {
		t.Fatalf("%d tracks were made for %v, want %d", s.lastID, s.ids, count)
	}
}

// forScenes runs a test at each frame rate with several draws of the jitter, on a tracker that has seen an empty scene.
func forScenes(t *testing.T, rates []float64, test func(t *testing.T, s *scene, fps float64)) {
	for _, fps := range rates {
		t.Run(time.Duration(float64(time.Second)/fps).String(), func(t *testing.T) {
			for seed := range uint64(3) {
				s := newScene(seed)
				s.play(1, fps, nothing)
				test(t, s, fps)
			}
		})
	}
}
