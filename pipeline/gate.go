package pipeline

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"gantry/pipeline/internal/motion"
	"gantry/pipeline/vision"
)

const (
	defaultGateThreshold = 6
	defaultGateRefresh   = 10 * time.Second
	// settleTime is how long the picture and its counts must have stayed the same, under the models' eyes, before
	// their answer is used again. Without it one picture's miss or false box would last until the refresh.
	settleTime = 500 * time.Millisecond
)

// MotionGate skips a camera's models on a picture that looks like the last one that they saw, and uses that one's
// boxes and classes again. All else goes on as usual. The zero value has the defaults.
type MotionGate struct {
	// Threshold is the least change in a small patch's brightness or colour, in levels of 255, that counts. 0 means 6.
	// A noisy picture raises it by itself.
	Threshold float32
	// Refresh is the longest time for which boxes are used again. 0 means 10 s.
	Refresh time.Duration
}

func (g *MotionGate) check() error {
	var faults []error
	if within := g.Threshold >= 0 && g.Threshold <= 255; !within {
		faults = append(faults, fmt.Errorf("the motion gate's threshold is %g; use a number from 1 to 255, or 0 for its default", g.Threshold))
	}
	if g.Refresh < 0 {
		faults = append(faults, errors.New("the motion gate's refresh is negative; use 0 for its default"))
	}
	return errors.Join(faults...)
}

// gate is a MotionGate at work, for one goroutine at a time. A nil one spares nothing.
type gate struct {
	watch   *motion.Watch
	refresh time.Duration
	readLog foldedLog

	// These are the times of the last picture, the last that the models saw, and the last change.
	looked, analysed, stirred time.Duration
	// The models' last answer, if known, and its counts by label.
	known   bool
	found   [][]vision.Detection
	classes []Class
	counts  []int
}

func newGate(config CameraConfig) *gate {
	if config.MotionGate == nil {
		return nil
	}
	watch := motion.NewWatch(cmp.Or(config.MotionGate.Threshold, defaultGateThreshold))
	// A stack light that blinks near the top of the picture looks just like a clock.
	for _, zone := range config.Counting.Zones {
		if slices.ContainsFunc(config.Readings, func(r Reading) bool { return r.Zone == zone.Name }) {
			watch.Heed(bounds(zone.Polygon))
		}
	}
	return &gate{
		watch:   watch,
		refresh: cmp.Or(config.MotionGate.Refresh, defaultGateRefresh),
		readLog: foldedLog{log: config.Log, message: "the motion gate cannot read the picture"},
	}
}

// spares reports whether the models' last answer holds for a picture. Times may count from any start.
func (g *gate) spares(at time.Duration, picture *vision.Picture) bool {
	if g == nil {
		return false
	}
	changed, err := g.watch.Changed(at, picture)
	if err != nil {
		g.readLog.note(time.Now(), err)
	}
	if changed || at < g.looked {
		g.stirred, g.known = at, false
	}
	g.looked = at
	return g.known && g.analysed-g.stirred >= min(settleTime, g.refresh) && at-g.analysed < g.refresh
}

// keep takes the models' answer for the last picture that spares saw, and what was made of it.
func (g *gate) keep(s *scene, detections []vision.Detection, counts []int) {
	if g == nil {
		return
	}
	if !slices.Equal(counts, g.counts) || !slices.EqualFunc(s.classes, g.classes, func(a, b Class) bool { return a.ID == b.ID }) {
		g.stirred = g.looked
	}
	g.watch.Keep(detections)
	g.known, g.analysed = true, g.looked
	g.found, g.classes, g.counts = append(g.found[:0], s.found...), append(g.classes[:0], s.classes...), append(g.counts[:0], counts...)
}

// forget follows a model's failure, which an old answer must not hide.
func (g *gate) forget() {
	if g != nil {
		g.known = false
	}
}
