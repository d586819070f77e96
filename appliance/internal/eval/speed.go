package eval

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"gantry/appliance/internal/detect"
)

const (
	leastRounds, mostRounds = 12, 400
	// raceTime ends the rounds that are added while the verdict is in doubt.
	raceTime = 2 * time.Minute
	// timedPictures is how many of the set's pictures the rounds go through.
	timedPictures = 12
	// deviations is the half width of the median's interval. At 3, chance puts one of its ends wrong once in about 700 times.
	deviations = 3
)

// Speed compares the time that two models take for one picture, from its pixels to its boxes.
type Speed struct {
	Ms         float64 `json:"ms"`
	BaselineMs float64 `json:"baseline_ms"`
	// Slowdown is the median over the rounds of the extra time, as a fraction of the baseline's. It lies between Least and Most.
	Slowdown float64 `json:"slowdown"`
	Least    float64 `json:"slowdown_least"`
	Most     float64 `json:"slowdown_most"`
	Rounds   int     `json:"rounds"`
}

// stopwatch times the model (0) or the baseline (1) on a round's picture.
type stopwatch func(model, round int) (time.Duration, error)

func (o Options) race(ctx context.Context) (*Speed, error) {
	count := min(len(o.Set.Pictures), timedPictures)
	watch := func(model, round int) (time.Duration, error) {
		path, detector := o.Set.Pictures[round%count*len(o.Set.Pictures)/count].Path, o.Models[model].Detector
		surface := detect.OpenImage(path, o.Engines.Pool(), o.Engines.Decoders())
		defer surface.Release()
		picture, err := surface.Picture(detector.Fit())
		if err != nil {
			return 0, fmt.Errorf("%s: %w", path, err)
		}
		defer picture.Release()
		start := time.Now()
		_, err = detector.Detect(ctx, picture, o.at(o.WorkingConfidence))
		return time.Since(start), err
	}
	// A GPU drafts its kernels for each shape and tunes them later, which would favour the model that ran first.
	for again := true; again; again = o.Engines.Tuning() {
		for i := range 2 * count {
			if _, err := watch(i%2, i/2); err != nil {
				return nil, err
			}
		}
	}
	return compare(watch, o.Limits.Slowdown)
}

// compare adds rounds until it is clear on which side of the limit the slowdown lies. In a round the models take turns,
// twice each, so that both meet the same load; and the quicker run counts, since other work only ever adds time.
func compare(watch stopwatch, limit float64) (*Speed, error) {
	var own, baseline, slowdowns []float64
	var spent time.Duration
	for round := 0; ; round++ {
		best := [2]time.Duration{math.MaxInt64, math.MaxInt64}
		for turn := range 4 {
			model := (round + turn) % 2
			took, err := watch(model, round)
			if err != nil {
				return nil, err
			}
			best[model], spent = min(best[model], max(took, 1)), spent+took
		}
		own, baseline = append(own, best[0].Seconds()*1000), append(baseline, best[1].Seconds()*1000)
		slowdowns = append(slowdowns, float64(best[0])/float64(best[1])-1)
		rounds := len(slowdowns)
		// The sign test: it assumes nothing of how the noise is spread.
		outside := max(int((float64(rounds)-deviations*math.Sqrt(float64(rounds)))/2)-1, 0)
		speed := &Speed{Ms: median(own), BaselineMs: median(baseline), Slowdown: median(slowdowns), Rounds: rounds}
		speed.Least, speed.Most = slowdowns[outside], slowdowns[rounds-1-outside]
		if rounds >= leastRounds && (speed.Least > limit || speed.Most <= limit || rounds == mostRounds || spent > raceTime) {
			return speed, nil
		}
	}
}

// median sorts the values.
func median(values []float64) float64 {
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}
