package pipeline

import (
	"maps"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"gantry/pipeline/infer"
	"gantry/pipeline/internal/steps"
	"gantry/pipeline/internal/track"
	"gantry/pipeline/vision"
)

const ms = time.Millisecond

func TestCameraReportsResultsAndCounts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		w := newRig(t, 30*ms).start(CameraConfig{Source: &feed{period: 100 * ms}})
		time.Sleep(950 * ms)
		state := w.expect(ReasonStarting, ReasonOK)
		if want := map[string]int{"person": 2, "car": 1, "truck": 0}; !maps.Equal(state.Counts, want) || state.Blind != 30*ms {
			t.Errorf("state %+v", state)
		}
		results, _ := w.seen()
		if len(results) != 10 {
			t.Fatalf("%d results", len(results))
		}
		if r := results[3]; r.Camera != "dock" || r.Frame != 4 || r.Time.Sub(began) != 300*ms || r.PTS != 300*ms || r.Latency != 30*ms ||
			r.Width != 32 || r.Height != 16 || r.Model != "fake" || len(r.Detections) != 3 || r.Detections[1].Label != "car" {
			t.Errorf("result %+v", r)
		}
		if err := w.stop(); err != nil {
			t.Error(err)
		}
		w.expect(ReasonStarting, ReasonOK, ReasonStopped)
	})
}

func TestCameraFiltersByLabel(t *testing.T) {
	low := float64(float32(track.LowScore))
	for name, c := range map[string]struct {
		config CameraConfig
		asked  any
		counts map[string]int
	}{
		"classes":   {CameraConfig{Classes: []string{"car", "truck"}}, nil, map[string]int{"car": 1, "truck": 0}},
		"none left": {CameraConfig{Classes: []string{"truck"}, Confidence: 0.5}, low, map[string]int{"truck": 0}},
		"by label": {CameraConfig{Confidence: 0.75, LabelConfidence: map[string]float32{"car": 0.5}},
			low, map[string]int{"person": 1, "car": 1, "truck": 0}},
		"by label alone": {CameraConfig{LabelConfidence: map[string]float32{"car": 0.75}},
			low, map[string]int{"person": 2, "car": 0, "truck": 0}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, ms)
				c.config.Source = &feed{period: time.Second}
				w := r.start(c.config)
				time.Sleep(500 * ms)
				if got := w.expect(ReasonStarting, ReasonOK).Counts; !maps.Equal(got, c.counts) {
					t.Errorf("counts %v, want %v", got, c.counts)
				}
				results, _ := w.seen()
				if got := results[0].Detections; got == nil || len(got) != c.counts["person"]+c.counts["car"] {
					t.Errorf("detections %#v", got)
				}
				if got := r.model.parameters[steps.Confidence]; got != c.asked {
					t.Errorf("asked for confidence %v, want %v", got, c.asked)
				}
			})
		})
	}
}

func TestCameraMergesItsDetectors(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, ms)
		helmets := &fakeModel{pool: r.model.pool, finds: []vision.Detection{{Score: 0.7}}}
		w := r.start(CameraConfig{Source: &feed{period: time.Second}, Classes: []string{"person", "helmet"},
			Detectors: []*Detector{newDetector("ppe:2", helmets, infer.Description{}, 0, []string{"helmet"})}})
		time.Sleep(500 * ms)
		results, _ := w.seen()
		var labels []string
		for _, d := range results[0].Detections {
			labels = append(labels, d.Label)
		}
		if !slices.Equal(labels, []string{"person", "helmet", "person"}) || results[0].Model != "fake,ppe:2" {
			t.Errorf("result %+v", results[0])
		}
	})
}

func TestCamerasTakeFairTurnsWithFreshPictures(t *testing.T) {
	for name, c := range map[string]struct {
		network        infer.Description
		maxBatch, want int
	}{
		"one at a time": {infer.Description{Instances: 1, UsefulBatchSize: 1}, 32, 1},
		"no batch axis": {infer.Description{Instances: 2}, 0, 2},
		"batches":       {infer.Description{Instances: 2, UsefulBatchSize: 8}, 2, 4},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				const delay = 400 * ms
				r := newRig(t, delay)
				r.detector = newDetector("fake", r.model, c.network, c.maxBatch, r.detector.Labels())
				periods := []time.Duration{11 * ms, 13 * ms, 41 * ms, 43 * ms, 97 * ms, 101 * ms, 197 * ms, 199 * ms}
				var cameras []*watched
				for _, period := range periods {
					cameras = append(cameras, r.start(CameraConfig{Source: &feed{period: period}}))
				}
				time.Sleep(80*delay + ms)
				for i, w := range cameras {
					results, _ := w.seen()
					if share := 10 * c.want; len(results) < share-1 || len(results) > share+1 {
						t.Errorf("camera %d had %d turns, want %d", i, len(results), share)
					}
					for _, result := range results {
						if result.Latency > delay+periods[i] {
							t.Fatalf("camera %d used a picture %v old", i, result.Latency-delay)
						}
					}
				}
				r.model.mu.Lock()
				defer r.model.mu.Unlock()
				if r.model.peak != c.want {
					t.Errorf("%d turns at once, want %d", r.model.peak, c.want)
				}
			})
		})
	}
}

func TestCameraCopiesOnlyThePicturesItAnalyses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 10*ms)
		w := r.start(CameraConfig{FPS: 5, Source: r.videoFeed(40*ms, ms, func(i int) bool { return i%25 == 0 })})
		time.Sleep(10*time.Second - 20*ms)
		got := w.camera.Stats()
		if got.Received != 250 || got.Analysed != 50 || got.Skipped != 200 || got.Overflowed != 0 || r.video.copied.Load() != 50 {
			t.Errorf("%+v, %d copied", got, r.video.copied.Load())
		}
	})
}

func TestCameraSkipsToAKeyframeWhenDecodingFallsBehind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, ms)
		w := r.start(CameraConfig{Source: r.videoFeed(20*ms, 50*ms, func(i int) bool { return i%50 == 0 })})
		time.Sleep(time.Minute - ms)
		w.expect(ReasonStarting, ReasonOK)
		if got := w.camera.Stats(); got.Received != 3000 || got.Overflowed < 1500 || got.Analysed < 1100 {
			t.Errorf("%+v", got)
		}
		results, _ := w.seen()
		if latency := results[len(results)-1].Latency; latency > 2*time.Second {
			t.Errorf("results lag by %v", latency)
		}
	})
}

func TestDetectRefusesAClassWithoutALabel(t *testing.T) {
	r := newRig(t, 0)
	r.model.finds = []vision.Detection{{ClassID: 4, Score: 0.5}}
	picture, err := (&fakeVideo{pool: r.model.pool}).Picture(r.detector.Fit())
	if err != nil {
		t.Fatal(err)
	}
	defer picture.Release()
	_, err = r.detector.Detect(t.Context(), picture, Thresholds{})
	expectError(t, err, "class 4, but has 4 labels")
}
