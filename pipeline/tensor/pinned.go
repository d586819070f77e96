package tensor

import "sync"

// pinnedPools has a key for each open Pool over an Allocator.
var pinnedPools sync.Map

// PinnedBytes sums the memory that open pools have from an Allocator, and the part of it that buffers hold.
func PinnedBytes() (total, used int) {
	for key := range pinnedPools.Range {
		p, _ := key.(*Pool)
		p.mu.Lock()
		total, used = total+p.usedBytes+p.idleBytes, used+p.usedBytes
		p.mu.Unlock()
	}
	return total, used
}
