package rules_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"gantry/pipeline"
	"gantry/pipeline/count"
)

type eventCounter struct{ events int }

func (c *eventCounter) State(pipeline.State)         {}
func (c *eventCounter) Detections(r pipeline.Result) { c.events += len(r.Events) }

// busyYard has 4 zones, 4 lines, 2 rules and a mask.
func busyYard() count.Config {
	config := count.Config{Masks: []count.Mask{{Polygon: rectangle(0, 0, 0.05, 0.1)}}, Rules: []count.Rule{
		{Name: "bare", Class: "person", Without: "helmet"}, {Name: "near", Zone: "1", Together: [2]string{"person", "truck"}}}}
	for i := range 4 {
		name, x := fmt.Sprint(i), 0.1+0.2*float64(i)
		config.Zones = append(config.Zones, count.Zone{Name: name, Dwell: time.Second, Polygon: count.Polygon{
			{X: x, Y: 0.3}, {X: x + 0.1, Y: 0.2}, {X: x + 0.2, Y: 0.3}, {X: x + 0.25, Y: 0.9}, {X: x + 0.1, Y: 1}, {X: x, Y: 0.9}}})
		config.Lines = append(config.Lines, count.Line{Name: name, From: count.Point{X: x, Y: 1}, To: count.Point{X: x + 0.2}})
	}
	return config
}

// BenchmarkFrame times all that follows detection, for 50 objects that circle, jitter and are sometimes missed.
func BenchmarkFrame(b *testing.B) {
	const frames, people, helmets, trucks = 400, 25, 20, 5
	random := rand.New(rand.NewPCG(1, 2))
	scenes := make([]boxes, frames)
	for n := range people + trucks {
		centreX, centreY, phase := 300+1300*random.Float64(), 400+500*random.Float64(), 2*math.Pi*random.Float64()
		for i := range scenes {
			angle := phase + 2*math.Pi*float64(i)/frames
			x, y := centreX+170*math.Cos(angle)+random.NormFloat64(), centreY+170*math.Sin(angle)+random.NormFloat64()
			switch {
			case random.IntN(50) == 0:
			case n < helmets:
				scenes[i] = append(scenes[i], person(x, y), helmet(x, y))
			case n < people:
				scenes[i] = append(scenes[i], person(x, y))
			default:
				scenes[i] = append(scenes[i], truck(x, y))
			}
		}
	}
	for name, config := range map[string]count.Config{"tracking": {}, "tracking and rules": busyYard()} {
		b.Run(name, func(b *testing.B) {
			var sink eventCounter
			replay, err := pipeline.NewReplay(pipeline.CameraConfig{Counting: config}, labels, time.Time{}, &sink)
			if err != nil {
				b.Fatal(err)
			}
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				replay.Detections(time.Duration(i)*100*time.Millisecond, 1920, 1080, scenes[i%frames])
			}
			b.ReportMetric(float64(sink.events)/float64(b.N), "events/op")
		})
	}
}
