package pipeline

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"
)

func TestPacerReachesItsCapAndNoMore(t *testing.T) {
	const seconds = 200
	random := rand.New(rand.NewPCG(1, 2))
	for _, c := range []struct{ camera, limit float64 }{
		{10, 10}, {10, 5}, {10, 7}, {10, 9.5}, {25, 10}, {29.97, 30}, {30, 29.97}, {15, 0.1}, {5, 10}, {30, 1},
	} {
		for _, jitter := range []float64{0, 0.1, 0.45} { // of a frame, either way
			config := CameraConfig{FPS: c.limit}
			p := pacer{period: config.period()}
			var admitted []time.Time
			for i := range int(seconds * c.camera) {
				offset := (float64(i) + jitter*(2*random.Float64()-1)) / c.camera
				if now := time.Unix(1, 0).Add(time.Duration(offset * float64(time.Second))); p.admit(now) {
					admitted = append(admitted, now)
				}
			}
			slack := 0.01
			if c.limit == 9.5 && jitter > 0.1 { // just under the camera's rate, wild jitter can outrun the credit
				slack = 0.04
			}
			if want := seconds * min(c.camera, c.limit); math.Abs(float64(len(admitted))-want) > 1+want*slack {
				t.Errorf("%+v, jitter %v: %d admitted, want %v", c, jitter, len(admitted), want)
			}
			for i := 3; i < len(admitted); i++ {
				if span := admitted[i].Sub(admitted[i-3]); span < 2*p.period {
					t.Fatalf("%+v, jitter %v: four pictures in %v", c, jitter, span)
				}
			}
		}
	}
}

func TestPacerDoesNotMakeUpForAPause(t *testing.T) {
	p := pacer{period: 100 * ms}
	p.admit(time.Unix(1, 0))
	admitted := 0
	for i := range 90 {
		if p.admit(time.Unix(60, 0).Add(time.Duration(i) * ms)) {
			admitted++
		}
	}
	if admitted != 2 {
		t.Errorf("%d admitted, want one and one on credit", admitted)
	}
}
