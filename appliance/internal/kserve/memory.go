package kserve

import (
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"gantry/pipeline/tensor"
)

const (
	// burstBytes, held by one protocol's requests at once, make a burst. It is over after calmPeriod without one.
	burstBytes = 32 << 20
	calmPeriod = 10 * time.Second
)

// ballast is never touched, and so never resident. The collector counts it as live, which spaces its runs out:
// with only small models the heap is 3 MiB, and it would run every few hundred requests.
var ballast = sync.OnceValue(func() []byte { return make([]byte, 16<<20) })

// memory has the pool for what requests bring, and gives a burst's memory back to the system. Left alone, the pool
// would keep 512 MiB for ever, and the collector would let the heap stay at twice that.
type memory struct {
	pool atomic.Pointer[tensor.Pool]

	mu   sync.Mutex
	calm *time.Timer
}

func newMemory() *memory {
	ballast()
	m := &memory{}
	m.pool.Store(tensor.NewPool(nil))
	return m
}

// noteBurst begins the calm period anew.
func (m *memory) noteBurst() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.calm == nil {
		m.calm = time.AfterFunc(calmPeriod, m.giveBack)
	} else {
		m.calm.Reset(calmPeriod)
	}
}

func (m *memory) giveBack() {
	m.pool.Swap(tensor.NewPool(nil)).Close() // its buffers in use stay valid
	runtime.GC()                             // a sync.Pool lets go only at the second collection
	debug.FreeOSMemory()
}

func (m *memory) close() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.calm != nil {
		m.calm.Stop()
	}
}
