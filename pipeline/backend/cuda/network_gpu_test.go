//go:build gpu

package cuda

import (
	"fmt"
	"testing"

	"gantry/internal/testenv"
	"gantry/pipeline/internal/layers"
)

func BenchmarkNetwork(b *testing.B) {
	e := load(b, openGPU(b, false), networkSpec(addModel(b, testenv.Data(b, "models/yolov8s.pt"))))
	for _, shape := range []layers.Shape{{Batch: 32, Height: 384, Width: 640}, {Batch: 1, Height: 640, Width: 640}} {
		b.Run(fmt.Sprintf("%dx%d/batch=%d", shape.Width, shape.Height, shape.Batch), func(b *testing.B) {
			took, err := e.TimeNetwork(b.Context(), shape.Batch, shape.Height, shape.Width, b.N)
			if err != nil {
				b.Fatal(err)
			}
			b.ReportMetric(float64(took.Nanoseconds()), "ns/op")
			b.ReportMetric(float64(shape.Batch)/took.Seconds(), "frames/s")
		})
	}
}
