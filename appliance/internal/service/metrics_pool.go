package service

import "gantry/pipeline/tensor"

// poolCollector shows a leak of pictures or tensors long before the resident memory does.
func poolCollector(pool *tensor.Pool) collector {
	return func(s samples) {
		s.gauge("pool_buffers", "Buffers of pictures and tensors that are in use.", float64(pool.Outstanding()))
	}
}
