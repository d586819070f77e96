package pipeline

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"gantry/pipeline/count"
)

func lineOnly() count.Config { return count.Config{Lines: yard().Lines} }

func TestLinesAreStaleOnlyWhenPicturesAreLost(t *testing.T) {
	good, stale := []Reason{ReasonStarting, ReasonOK}, []Reason{ReasonStarting, ReasonOK, ReasonTooOld}
	for name, c := range map[string]struct {
		delay  time.Duration
		config CameraConfig
		want   []Reason
	}{
		"overloaded":           {2 * time.Second, CameraConfig{Counting: lineOnly(), FPS: 5, Source: &feed{period: 200 * ms}}, stale},
		"with no cap":          {2 * time.Second, CameraConfig{Counting: lineOnly(), Source: &feed{period: 200 * ms}}, stale},
		"with no line":         {2 * time.Second, CameraConfig{FPS: 5, Source: &feed{period: 200 * ms}}, good},
		"slow, but can follow": {time.Second, CameraConfig{Counting: lineOnly(), FPS: 5, Source: &feed{period: 200 * ms}}, good},
		"set to a low rate":    {2 * time.Second, CameraConfig{Counting: lineOnly(), FPS: 0.25, Source: &feed{period: 200 * ms}}, good},
		"a slow camera":        {time.Second, CameraConfig{Counting: lineOnly(), FPS: 5, Source: &feed{period: 3500 * ms}}, good},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w := newRig(t, c.delay).start(c.config)
				time.Sleep(time.Minute)
				w.expect(c.want...)
				if blind := w.camera.State().Blind; (blind > 50*time.Second) != slices.Equal(c.want, stale) {
					t.Errorf("blind for %v", blind)
				}
			})
		})
	}
}

func TestStarvedLinesAreStaleWhateverTheResultAgeAndRecover(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 150*ms)
		w := r.start(CameraConfig{Counting: lineOnly(), Source: &feed{period: 200 * ms}, MaxResultAge: time.Hour})
		time.Sleep(time.Second)
		greedy := r.start(CameraConfig{Source: &feed{period: 70 * ms}, Priority: PriorityHigh})
		time.Sleep(3500 * ms)
		w.expect(ReasonStarting, ReasonOK, ReasonTooOld)
		if err := greedy.stop(); err != nil {
			t.Fatal(err)
		}
		time.Sleep(5 * time.Second)
		w.expect(ReasonStarting, ReasonOK, ReasonTooOld)
		time.Sleep(2 * time.Second)
		w.expect(ReasonStarting, ReasonOK, ReasonTooOld, ReasonOK)
	})
}

func TestLinesAreStaleWhenDecodingLosesSecondsOfEachGroup(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, ms)
		w := r.start(CameraConfig{Counting: lineOnly(), Source: r.videoFeed(40*ms, 100*ms, func(i int) bool { return i%100 == 0 })})
		time.Sleep(time.Minute)
		w.expect(ReasonStarting, ReasonOK, ReasonTooOld)
	})
}

func TestLapsesDoNotFlapAtTheirLimit(t *testing.T) {
	l, now, changes := lapses{longStep: followStep}, time.Unix(0, 0), 0
	for i := range 200 {
		was := l.tooMany
		l.lose(now.Add(ms))
		now = now.Add(followStep + []time.Duration{100, 100, -100, -100, -100, -100, -100, -100}[i%8]*ms)
		if l.result(now, now); l.tooMany != was {
			changes++
		}
	}
	if changes != 1 {
		t.Errorf("%d changes", changes)
	}
}
