package eval

import (
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"
)

// noisyBox has load that comes and goes in spells, and stalls. Its model takes factor times the baseline's time.
func noisyBox(seed uint64, factor float64) stopwatch {
	random, load := rand.New(rand.NewPCG(seed, 2)), 1.0
	return func(model, round int) (time.Duration, error) {
		if random.IntN(10) == 0 {
			load = 1 + 3*random.Float64()
		}
		took := float64(10+round%5) * load * (1 + random.ExpFloat64()/4) * []float64{factor, 1}[model]
		return time.Duration(took * float64(time.Millisecond)), nil
	}
}

func TestSpeedVerdictsHoldOnANoisyBox(t *testing.T) {
	for factor, passes := range map[float64]bool{0.5: true, 1: true, 1.25: false, 3: false} {
		for seed := range uint64(100) {
			speed, err := compare(noisyBox(seed, factor), 0.1)
			must(t, err)
			if gate := judge(Accuracy{MAP: 1}, Accuracy{MAP: 1}, speed, Limits{Slowdown: 0.1}); gate.Passed != passes {
				t.Errorf("%g times the time, seed %d: %+v, %+v", factor, seed, gate, speed)
			}
		}
	}
}

// A slow model gets few rounds, so its verdict often stays in doubt.
func TestASlowerModelFailsThoughTheRoundsAreFew(t *testing.T) {
	for seed := range uint64(100) {
		box := noisyBox(seed, 1.15)
		speed, err := compare(func(model, round int) (time.Duration, error) {
			took, err := box(model, round)
			return 50 * took, err
		}, 0.1)
		must(t, err)
		if judge(Accuracy{MAP: 1}, Accuracy{MAP: 1}, speed, Limits{Slowdown: 0.1}).Passed {
			t.Errorf("seed %d passed: %+v", seed, speed)
		}
	}
}

func TestGateHoldsEachLimit(t *testing.T) {
	score := func(a, b float64) Accuracy {
		return Accuracy{MAP: (a + b) / 2, Classes: []Class{{Name: "nut", AP: &a}, {Name: "unlabelled"}, {Name: "bolt", AP: &b}}}
	}
	off := math.Inf(1)
	for _, c := range []struct {
		model  Accuracy
		speed  *Speed
		limits Limits
		want   string
	}{
		{score(0.49, 0.49), nil, Limits{0.01, 0.01, off}, "|"},
		{score(0.5, 0.4), nil, Limits{0.01, off, off}, "mAP fell from 0.5000 to 0.4500"},
		{score(0.7, 0.4), nil, Limits{0.01, off, off}, "|"},
		{score(0.7, 0.4), nil, Limits{0.01, 0.05, off}, `the AP of "bolt" fell`},
		{score(0.5, 0.5), &Speed{Slowdown: 0.3, Least: 0.2, Most: 0.4}, Limits{0, 0, 0.1}, "a picture takes 30% longer"},
		{score(0.5, 0.5), &Speed{Slowdown: 0.3, Least: 0, Most: 0.4}, Limits{0, 0, 0.1}, "the timings are too noisy"},
	} {
		gate := judge(c.model, score(0.5, 0.5), c.speed, c.limits)
		if got := strings.Join(gate.Failures, "") + "|" + strings.Join(gate.Warnings, ""); !strings.HasPrefix(got, c.want) || gate.Passed != (c.want[0] == '|') {
			t.Errorf("got %+v, want %q", gate, c.want)
		}
	}
}
