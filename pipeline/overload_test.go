package pipeline

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"gantry/internal/testmodel"
	"gantry/pipeline/infer"
)

func (w *watched) expectAnalysed(least, most uint64) Stats {
	w.t.Helper()
	stats := w.camera.Stats()
	if stats.Analysed < least || stats.Analysed > most {
		w.t.Errorf("want %d to %d results: %+v", least, most, stats)
	}
	return stats
}

func TestHighCameraKeepsItsRateAndTheRestShareWhatIsLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 150*ms)
		start := func(priority Priority) *watched {
			return r.start(CameraConfig{Source: &feed{period: 100 * ms}, FPS: 5, Priority: priority})
		}
		low := start(PriorityLow)
		time.Sleep(1010 * ms)
		first, second, high := start(PriorityNormal), start(PriorityNormal), start(PriorityHigh)
		time.Sleep(30 * time.Second)
		if stats := high.expectAnalysed(148, 150); stats.Shedding || stats.Shed > 1 {
			t.Errorf("high: %+v", stats)
		}
		high.expect(ReasonStarting, ReasonOK)
		for _, w := range []*watched{first, second} {
			if stats := w.expectAnalysed(24, 26); !stats.Shedding || stats.Shed < 120 || stats.Skipped < 149 || stats.Skipped > 151 {
				t.Errorf("normal: %+v", stats)
			}
			w.expect(ReasonStarting, ReasonOK)
		}
		low.expect(ReasonStarting, ReasonOK, ReasonTooOld)

		if err := errors.Join(first.stop(), second.stop(), high.stop()); err != nil {
			t.Fatal(err)
		}
		time.Sleep(11 * time.Second)
		low.expect(ReasonStarting, ReasonOK, ReasonTooOld, ReasonOK)
		if stats := low.camera.Stats(); stats.Shedding || stats.Received-stats.Analysed-stats.Skipped-stats.Shed > 2 {
			t.Errorf("low, once the load has gone: %+v", stats)
		}
	})
}

func TestHighCameraMakesUpForALongWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 100*ms)
		high := r.start(CameraConfig{Source: &feed{period: 40 * ms}, FPS: 5, Priority: PriorityHigh})
		time.Sleep(150 * ms)
		for range 10 { // a lower camera's slow turn, across two of its periods
			turn := r.detector.turns().ask(PriorityLow)
			time.Sleep(300 * ms)
			turn.end()
			time.Sleep(700 * ms)
		}
		if stats := high.expectAnalysed(51, 51); stats.Shed != 0 {
			t.Errorf("%+v", stats)
		}
	})
}

// slicedModel shares a processor's time evenly with the others that are running.
type slicedModel struct {
	*fakeModel
	work    time.Duration
	running *atomic.Int64
}

func (m slicedModel) Infer(ctx context.Context, request *infer.Request) (infer.Tensors, error) {
	const slice = 10 * ms
	m.running.Add(1)
	defer m.running.Add(-1)
	for left := m.work; left > 0 && pause(ctx, slice); {
		left -= slice / time.Duration(m.running.Load())
	}
	return m.fakeModel.Infer(ctx, request)
}

func TestPriorityHoldsBetweenModelsOnOneProcessor(t *testing.T) {
	for name, c := range map[string]struct {
		shared            bool
		highWork, lowWork time.Duration
		high, low         [2]uint64
	}{
		"unaware of each other": {false, 160 * ms, 100 * ms, [2]uint64{90, 120}, [2]uint64{100, 150}},
		"a quick low model":     {true, 160 * ms, 100 * ms, [2]uint64{138, 150}, [2]uint64{15, 70}},
		"a slow low model":      {true, 160 * ms, time.Second, [2]uint64{138, 150}, [2]uint64{1, 5}},
		"room for both":         {true, 50 * ms, 50 * ms, [2]uint64{149, 150}, [2]uint64{149, 150}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var network infer.Description
				if c.shared {
					network.Cores = new(infer.Cores)
				}
				r, running := newRig(t, 0), new(atomic.Int64)
				start := func(priority Priority, work time.Duration) *watched {
					r.detector = newDetector("net", slicedModel{r.model, work, running}, network, 0, r.detector.Labels())
					return r.start(CameraConfig{Source: &feed{period: 200 * ms}, FPS: 5, Priority: priority})
				}
				high, low := start(PriorityHigh, c.highWork), start(PriorityLow, c.lowWork)
				time.Sleep(30*time.Second - ms)
				high.expectAnalysed(c.high[0], c.high[1])
				low.expectAnalysed(c.low[0], c.low[1])
			})
		})
	}
}

// The cpu engine gives a network two turns, even on two cores.
func TestPriorityHoldsAtAModelWhoseTurnsShareCores(t *testing.T) {
	for name, c := range map[string]struct {
		work      time.Duration
		high, low [2]uint64
	}{
		"too slow for the high one": {300 * ms, [2]uint64{94, 100}, [2]uint64{0, 3}},
		"some time left":            {150 * ms, [2]uint64{138, 150}, [2]uint64{8, 25}},
		"room for all":              {30 * ms, [2]uint64{149, 150}, [2]uint64{149, 150}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, 0)
				network := infer.Description{Cores: new(infer.Cores), UsefulBatchSize: 2}
				r.detector = newDetector("net", slicedModel{r.model, c.work, new(atomic.Int64)}, network, 32, r.detector.Labels())
				start := func(priority Priority) *watched {
					return r.start(CameraConfig{Source: &feed{period: 200 * ms}, FPS: 5, Priority: priority})
				}
				high, lows := start(PriorityHigh), []*watched{start(PriorityLow), start(PriorityLow), start(PriorityLow)}
				time.Sleep(30*time.Second - ms)
				high.expectAnalysed(c.high[0], c.high[1])
				for _, low := range lows {
					low.expectAnalysed(c.low[0], c.low[1])
				}
			})
		})
	}
}

func TestModelsOfTheCPUEngineShareOneProcessor(t *testing.T) {
	s := newShelf(t, testmodel.Options{})
	latest, err := s.detector()
	s.must(err)
	other, err := NewDetector(t.Context(), latest.repo, "net")
	s.must(err)
	if latest.turns().processor != other.turns().processor || latest.turns().processor == newRig(t, 0).detector.turns().processor {
		t.Error("the processor does not follow the engine")
	}
}

func TestCamerasWithModelsInOppositeOrderDoNotBlockEachOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 100*ms)
		network, labels := infer.Description{Cores: new(infer.Cores)}, r.detector.Labels()
		a, b := newDetector("a", r.model, network, 0, labels), newDetector("b", r.model, network, 0, labels)
		start := func(first, second *Detector, priority Priority) *watched {
			r.detector = first
			return r.start(CameraConfig{Source: &feed{period: 70 * ms}, Detectors: []*Detector{second}, Priority: priority})
		}
		low, one, other := start(a, b, PriorityLow), start(a, b, PriorityNormal), start(b, a, PriorityNormal)
		time.Sleep(10 * time.Second)
		one.expectAnalysed(45, 50)
		other.expectAnalysed(45, 50)
		if err := errors.Join(one.stop(), other.stop()); err != nil {
			t.Fatal(err)
		}
		time.Sleep(5 * time.Second)
		low.expectAnalysed(15, 27)
	})
}

func TestOldPicturesAreDropped(t *testing.T) {
	const limit = 300 * ms
	for name, start := range map[string]func(*rig) *watched{
		"waiting for a turn": func(r *rig) *watched {
			r.start(CameraConfig{Source: &feed{period: 100 * ms}})
			return r.start(CameraConfig{Source: &feed{period: 730 * ms}, MaxFrameAge: limit})
		},
		"decoding lags": func(r *rig) *watched {
			return r.start(CameraConfig{Source: r.videoFeed(40*ms, 60*ms, func(i int) bool { return i%100 == 0 }), MaxFrameAge: limit})
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, 450*ms)
				w := start(r)
				time.Sleep(20 * time.Second)
				if stats := w.expectAnalysed(5, 30); stats.Expired < 5 || !stats.Shedding {
					t.Errorf("%+v", stats)
				}
				results, _ := w.seen()
				for _, result := range results {
					if age := result.Latency - r.model.delay; age > limit {
						t.Errorf("analysed a picture %v old", age)
					}
				}
			})
		})
	}
}

func TestSlowBoxGivesEveryCameraResults(t *testing.T) {
	for name, c := range map[string]struct {
		cameras int
		period  time.Duration
		least   uint64
	}{"video": {2, 200 * ms, 29}, "stills that come together": {5, 10 * time.Second, 5}} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, time.Second)
				var cameras []*watched
				for range c.cameras {
					cameras = append(cameras, r.start(CameraConfig{Source: &feed{period: c.period}, PictureTimeout: 20 * time.Second}))
					time.Sleep(ms)
				}
				time.Sleep(time.Minute - 100*ms)
				for _, w := range cameras {
					w.expectAnalysed(c.least, c.least+1)
					w.expect(ReasonStarting, ReasonOK)
				}
			})
		})
	}
}
