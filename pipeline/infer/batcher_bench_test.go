package infer_test

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"gantry/pipeline/infer"
)

// BenchmarkBatcher times a request to a model that does nothing, while each client keeps one outstanding.
func BenchmarkBatcher(b *testing.B) {
	for _, clients := range []int{1, 8, 4000} {
		b.Run(fmt.Sprint("clients=", clients), func(b *testing.B) {
			r := newRig(b)
			batcher := r.batcher(echo("x", "y", -1), infer.BatcherConfig{MaxBatchSize: 8, Dynamic: true})
			request := &infer.Request{Inputs: infer.Tensors{"x": r.filled(1, 1)}}
			defer request.Inputs.Release()
			var sent atomic.Int64
			var group sync.WaitGroup
			b.ReportAllocs()
			b.ResetTimer()
			for range clients {
				group.Go(func() {
					for sent.Add(1) <= int64(b.N) {
						outputs, err := batcher.Infer(b.Context(), request)
						if err != nil {
							b.Error(err)
						}
						outputs.Release()
					}
				})
			}
			group.Wait()
		})
	}
}
