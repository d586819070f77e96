package avcodec

// #include <malloc.h>
import "C"

import (
	"sync/atomic"
	"time"
)

// trimInterval spaces the trims out when many cameras fail at once, as each one walks the whole C heap.
const trimInterval = time.Second

var (
	started  = time.Now()
	nextTrim atomic.Int64 // since started
)

// trimHeap gives the C heap's free pages back to the system. glibc has an arena for each thread, and a decoder
// allocates on whichever runs its goroutine. So as cameras reconnect, every arena would grow to hold most of them.
func trimHeap() {
	now, due := time.Since(started), nextTrim.Load()
	if int64(now) >= due && nextTrim.CompareAndSwap(due, int64(now+trimInterval)) {
		C.malloc_trim(0)
	}
}
