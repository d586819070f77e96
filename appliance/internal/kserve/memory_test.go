package kserve

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestMemoryGoesBackOnceABurstIsOver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := New(nil, Options{})
		defer s.Close()
		request := func(protocol *service, size int64) {
			ticket, err := protocol.limiter.admit()
			if err != nil || ticket.reserve(size) != nil {
				t.Fatalf("%d bytes were refused", size)
			}
			ticket.release()
		}
		keptAfter := func(wait time.Duration) bool {
			pool := s.memory.pool.Load()
			time.Sleep(wait)
			synctest.Wait()
			return s.memory.pool.Load() == pool
		}
		if request(s.web, burstBytes/2); !keptAfter(2 * calmPeriod) {
			t.Error("the pool was emptied after ordinary traffic")
		}
		for _, protocol := range []*service{s.web, s.rpc, s.rpc} {
			if request(protocol, burstBytes); !keptAfter(calmPeriod - time.Second) {
				t.Error("the pool was emptied during a burst")
			}
		}
		if request(s.web, 1); keptAfter(time.Second) {
			t.Error("the pool was kept after the burst")
		}
	})
}
