package feed

import (
	"fmt"
	"testing"
	"time"

	"gantry/pipeline"
)

func openForBenchmark(b *testing.B, maxBytes int64) *Feed {
	config := Config{Dir: b.TempDir(), MaxBytes: maxBytes, Readers: []string{"mqtt"}}
	for i := range 64 {
		config.Cameras = append(config.Cameras, testCamera(fmt.Sprint("camera", i)))
	}
	f, err := Open(config)
	equal(b, "error", err, nil)
	b.Cleanup(func() { f.Close() })
	return f
}

// BenchmarkStoreAndForward takes events from 64 cameras through the disk to a reader that acknowledges them.
// Cameras keep at most a number of events in flight: 1 is a write for each event.
func BenchmarkStoreAndForward(b *testing.B) {
	for _, inFlight := range []int{1, 64, 1024} {
		b.Run(fmt.Sprint("in_flight_", inFlight), func(b *testing.B) {
			const maxBytes = 4 << 20
			f, slots := openForBenchmark(b, maxBytes), make(chan struct{}, inFlight)
			b.ResetTimer()
			go func() {
				for i := range b.N {
					slots <- struct{}{}
					f.Record(f.config.Cameras[i%64].Name, time.Now(), crossing, Evidence{})
				}
			}()
			for reader, left := f.Reader("mqtt"), b.N; left > 0; {
				events, err := reader.Next(b.Context(), 256)
				equal(b, "error", err, nil)
				reader.Ack(events[len(events)-1].Position)
				for _, event := range events {
					equal(b, "kind", event.Kind, string(crossing.Kind))
					left--
					<-slots
				}
			}
			equal(b, "alarm", f.Box().StoreAlarm, "")
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "events/s")
			b.ReportMetric(float64(f.Box().StoreBytes)/maxBytes, "file/cap")
		})
	}
}

// BenchmarkState is what a camera pays for a change of counts, with three outputs that never take it.
func BenchmarkState(b *testing.B) {
	f := openForBenchmark(b, 0)
	for range 3 {
		f.Watch()
	}
	state := pipeline.State{Camera: "camera0", Quality: pipeline.Good, Counts: map[string]int{"person": 1}}
	for b.Loop() {
		f.State(state)
	}
}
