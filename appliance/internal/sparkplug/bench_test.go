package sparkplug

import (
	"fmt"
	"testing"
	"time"

	"gantry/appliance/internal/feed"
	"gantry/pipeline"
	"gantry/pipeline/count"
)

// BenchmarkChangeOfCount is what one frame costs that changes one count of a camera with 80 labels, a zone and a line.
func BenchmarkChangeOfCount(b *testing.B) {
	var labels []string
	for i := range 80 {
		labels = append(labels, fmt.Sprint("label", i))
	}
	parts := []feed.Part{{Name: "bay", Labels: labels}}
	camera := &feed.Camera{Name: "dock", Labels: labels, Zones: parts, Lines: parts}
	var views [2]feed.View
	for i := range views {
		counts := map[string]int{}
		for _, label := range labels {
			counts[label] = 0
		}
		counts[labels[0]] = i
		views[i] = camera.Blank()
		views[i].State = pipeline.State{Quality: pipeline.Good, Counts: counts, Zones: map[string]count.ZoneState{"bay": {ByLabel: counts}}}
	}
	d, now := &device{names: newCameraNames("dock")}, time.Now()
	all, _ := d.see(views[1])
	d.birth(all, now)
	for i := 0; b.Loop(); i++ {
		metrics, _ := d.see(views[i%2])
		if changed := d.changes(metrics, now, false); len(changed) != 2 {
			b.Fatal(changed)
		}
	}
}
