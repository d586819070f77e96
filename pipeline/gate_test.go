package pipeline

import (
	"bytes"
	"errors"
	"image"
	"image/jpeg"
	"math"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"gantry/capture"
	"gantry/pipeline/count"
)

// lampFeed sends ten plain pictures a second, of the level that lamp returns.
func lampFeed(t *testing.T, lamp func(i int) byte) *feed {
	return &feed{period: 100 * ms, packet: func(i int) capture.Packet {
		picture, file := image.NewGray(image.Rect(0, 0, 32, 16)), new(bytes.Buffer)
		copy(picture.Pix, bytes.Repeat([]byte{lamp(i)}, len(picture.Pix)))
		if err := jpeg.Encode(file, picture, nil); err != nil {
			t.Error(err)
		}
		return capture.Packet{Codec: capture.JPEG, Keyframe: true, Data: file.Bytes()}
	}}
}

func TestGateKeepsAStillObjectCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, counting := newRig(t, 20*ms), yard()
		counting.Zones[0].Dwell = 15 * time.Second
		r.model.show(24)
		var level atomic.Uint32
		w := r.start(CameraConfig{Counting: counting, MotionGate: &MotionGate{}, Source: lampFeed(t, func(int) byte { return byte(level.Load()) })})
		time.Sleep(25*time.Second - 50*ms)
		w.expectEvents(count.ZoneEntered, count.RuleRaised, count.ZoneDwell)
		if stats := w.expectAnalysed(250, 250); stats.Unchanged != 250-6-2 { // settling, and two refreshes
			t.Errorf("%+v", stats)
		}
		results, _ := w.seen()
		if state, last := w.camera.State(), results[249]; !state.Zones["bay"].Occupied || state.Blind != 20*ms ||
			!last.Unchanged || last.Detections[0].Track != 1 {
			t.Errorf("%+v, %+v", state, last)
		}

		r.model.show()
		level.Store(100)
		time.Sleep(100 * ms)
		if state := w.camera.State(); state.Quality != Good || state.Counts["person"] != 0 {
			t.Errorf("one picture after a change: %+v", state)
		}
	})
}

func TestGateNeitherRepeatsAFlukeNorHidesAFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, ms)
		r.model.show(24)
		var level atomic.Uint32
		w := r.start(CameraConfig{MotionGate: &MotionGate{Refresh: 2 * time.Second}, Source: lampFeed(t, func(int) byte { return byte(level.Load()) })})
		time.Sleep(2450 * ms)
		for _, xs := range [][]float32{nil, {24}} { // the refresh misses it
			r.model.show(xs...)
			time.Sleep(100 * ms)
			if got := w.camera.State().Counts["person"]; got != len(xs) {
				t.Errorf("%d people, want %d", got, len(xs))
			}
		}
		time.Sleep(time.Second)
		r.model.fail(errors.New("broken"))
		for _, to := range []uint32{100, 0} {
			level.Store(to)
			time.Sleep(200 * ms)
			if state := w.camera.State(); state.Reason != ReasonDetectorFailed {
				t.Errorf("%+v", state)
			}
		}
	})
}

func TestGatedCamerasLeaveTheModelToOneThatSeesChange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 150*ms)
		start := func(lamp func(int) byte) *watched {
			return r.start(CameraConfig{FPS: 5, MotionGate: &MotionGate{}, Source: lampFeed(t, lamp)})
		}
		still := []*watched{start(func(int) byte { return 50 }), start(func(int) byte { return 50 }), start(func(int) byte { return 50 })}
		busy := start(func(i int) byte { return byte(i * 37) })
		time.Sleep(30 * time.Second)
		for _, w := range append(still, busy) {
			stats := w.expectAnalysed(135, 151)
			if unaccounted := stats.Received - stats.Analysed - stats.Skipped - stats.Shed; unaccounted > 2 || (stats.Unchanged == 0) != (w == busy) {
				t.Errorf("%+v", stats)
			}
			if results, _ := w.seen(); slices.ContainsFunc(results, func(r Result) bool { return r.Latency > 250*ms }) {
				t.Error("a picture that had waited for its turn was not replaced")
			}
		}
	})
}

func TestGatedReplayStillChecksThePicture(t *testing.T) {
	r, w, view := newRig(t, 0), &watched{t: t}, newViewRig(t, ViewConfig{})
	config := CameraConfig{Detectors: []*Detector{r.detector}, MotionGate: &MotionGate{}, View: ViewConfig{Frozen: Fail}}
	replay, err := NewReplay(config, nil, time.Time{}, w)
	if err != nil {
		t.Fatal(err)
	}
	defer replay.Close()
	for second := range time.Duration(30) {
		if second < 15 {
			view.show(1, 0, 3)
		}
		if err := replay.Picture(t.Context(), second*time.Second, view.picture); err != nil {
			t.Fatal(err)
		}
	}
	w.expect(ReasonOK, ReasonFrozen)
	var analysed []uint64
	for _, result := range w.results {
		if !result.Unchanged {
			analysed = append(analysed, result.Frame)
		}
	}
	if want := []uint64{1, 2, 12, 22}; !slices.Equal(analysed, want) {
		t.Errorf("the model saw frames %v, want %v", analysed, want)
	}
}

func TestGateTakesNoLampThatAClassifierReadsForAClock(t *testing.T) {
	corner := count.Zone{Name: "lamp", Polygon: count.Polygon{{X: 0, Y: 0}, {X: 0.05, Y: 0}, {X: 0.05, Y: 0.05}}}
	for zone, wantSpared := range map[string]bool{"lamp": false, "door": true} {
		config := CameraConfig{MotionGate: &MotionGate{}, Readings: []Reading{{Zone: zone}}}
		config.Counting.Zones = []count.Zone{corner}
		g, picture, spared := newGate(config), newViewRig(t, ViewConfig{}).picture, false
		pixels := picture.Pixels.Bytes()
		clear(pixels)
		for second := range time.Duration(20) {
			for _, row := range []int{0, picture.Width} {
				copy(pixels[row:], bytes.Repeat([]byte{byte(second % 2 * 200)}, 4))
			}
			if g.spares(second*time.Second, picture) {
				spared = true
			} else {
				g.keep(&scene{}, nil, nil)
			}
		}
		if spared != wantSpared {
			t.Errorf("with a classifier on the %s, spared is %t", zone, spared)
		}
	}
}

func TestBadOverloadSettingsAreRefused(t *testing.T) {
	for want, config := range map[string]CameraConfig{
		"priority is 2":          {Priority: 2},
		"time limit is negative": {MaxFrameAge: -1},
		"threshold is 300":       {MotionGate: &MotionGate{Threshold: 300}},
		"threshold is NaN":       {MotionGate: &MotionGate{Threshold: float32(math.NaN())}},
		"refresh is negative":    {MotionGate: &MotionGate{Refresh: -1}},
	} {
		_, err := NewReplay(config, []string{"person"}, time.Time{}, nil)
		expectError(t, err, want)
	}
}
