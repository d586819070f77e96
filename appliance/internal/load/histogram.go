package load

import (
	"math/bits"
	"time"
)

// Each doubling of time has 2^fineBits buckets, so the middle of a bucket is within 0.2% of all that it holds.
const fineBits = 8

// histogram counts times in memory that does not grow with their number. The zero value is empty.
type histogram struct {
	buckets     []uint64
	count       uint64
	sum         float64 // milliseconds
	least, most time.Duration
}

func (h *histogram) add(d time.Duration, times uint64) {
	d = max(d, 0)
	shift := max(bits.Len64(uint64(d))-fineBits-1, 0)
	index := shift<<fineBits + int(d>>shift)
	if index >= len(h.buckets) {
		h.buckets = append(h.buckets, make([]uint64, index+1-len(h.buckets))...)
	}
	if h.count == 0 || d < h.least {
		h.least = d
	}
	h.buckets[index] += times
	h.count, h.sum, h.most = h.count+times, h.sum+milliseconds(d)*float64(times), max(h.most, d)
}

// percentile is the least time that so many in a hundred do not exceed, or 0 if there are none.
func (h *histogram) percentile(percent uint64) time.Duration {
	rank, seen := (h.count*percent+99)/100, uint64(0)
	for index, count := range h.buckets {
		if seen += count; seen >= rank {
			shift := max(index>>fineBits-1, 0)
			middle := time.Duration(index-shift<<fineBits)<<shift + time.Duration(1)<<shift/2
			return min(max(middle, h.least), h.most)
		}
	}
	return 0
}

func (h *histogram) latency() Latency {
	return Latency{
		Mean: h.sum / float64(max(h.count, 1)), Max: milliseconds(h.most),
		P50: milliseconds(h.percentile(50)), P95: milliseconds(h.percentile(95)), P99: milliseconds(h.percentile(99)),
	}
}
