package capture_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"gantry/capture"
	"gantry/capture/internal/redial"
)

// networked connects as the RTSP and HTTP readers do, and tells connect the time since the first connection.
func networked(connect func(context.Context, time.Duration, func(capture.Packet)) error) sourceFunc {
	began := sync.OnceValue(time.Now)
	return func(ctx context.Context, deliver func(capture.Packet)) error {
		return redial.Run(ctx, deliver, func(ctx context.Context, deliver func(capture.Packet)) error {
			return connect(ctx, time.Since(began()), deliver)
		})
	}
}

func failAfter(ctx context.Context, wait time.Duration, err error) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(wait):
		return err
	}
}

// A connection made during the outage never recovers.
func TestCameraThatWasSilentIsBackWithinFiveSeconds(t *testing.T) {
	for name, failsAfter := range map[string]time.Duration{
		"accepts and says nothing": 24 * time.Hour, "drops SYNs": 8 * time.Second, "no route": 3100 * time.Millisecond, "hangs up late": 1900 * time.Millisecond,
	} {
		for away := 300 * time.Millisecond; away < 10*time.Minute; away += max(1100*time.Millisecond, 9*(away-25*time.Second)) {
			var open atomic.Int32
			h := supervise(t, away+5*time.Second, networked(func(ctx context.Context, at time.Duration, deliver func(capture.Packet)) error {
				open.Add(1)
				defer open.Add(-1)
				if at < away {
					return failAfter(ctx, failsAfter, errors.New("failed"))
				}
				return camera(500*time.Millisecond, 9)(ctx, deliver)
			}))
			if len(h.packets) == 0 || open.Load() != 0 {
				t.Errorf("%s for %v: %d packets, %d connections left", name, away, len(h.packets), open.Load())
			}
		}
	}
}

func TestSlowCameraKeepsItsFirstConnectionAndOnlyThat(t *testing.T) {
	var open atomic.Int32
	h := supervise(t, 30*time.Second, networked(func(ctx context.Context, _ time.Duration, deliver func(capture.Packet)) error {
		open.Add(1)
		defer open.Add(-1)
		return camera(13500*time.Millisecond, 99)(ctx, func(packet capture.Packet) {
			deliver(packet)
			time.Sleep(time.Millisecond)
			if n := open.Load(); n != 1 {
				t.Errorf("%d connections are open while pictures flow", n)
			}
		})
	}))
	if len(h.packets) != 17 || h.packets[0] != 13500*time.Millisecond || len(h.attempts) != 1 || h.ends[0] != 3*time.Second {
		t.Errorf("packets at %v, attempts at %v, reports at %v", h.packets, h.attempts, h.ends)
	}
}

func TestSlowCameraWithRoomForOneViewerGetsThrough(t *testing.T) {
	for _, second := range []error{errors.New("busy"), capture.ErrLoginRefused, nil} {
		var (
			mu      sync.Mutex
			viewer  context.Context
			pushOut context.CancelFunc
		)
		h := supervise(t, 12*time.Second, networked(func(ctx context.Context, _ time.Duration, deliver func(capture.Packet)) error {
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			mu.Lock()
			if viewer != nil && viewer.Err() == nil {
				if second != nil {
					mu.Unlock()
					return second
				}
				pushOut()
			}
			viewer, pushOut = ctx, cancel
			mu.Unlock()
			return camera(7*time.Second, 9)(ctx, deliver)
		}))
		if len(h.packets) == 0 {
			t.Errorf("where a second viewer gets %v: attempts at %v", second, h.attempts)
		}
	}
}

func TestCameraThatIsSlowToRefuseIsNotLocked(t *testing.T) {
	var logins atomic.Int32
	supervise(t, 30*time.Minute, networked(func(ctx context.Context, _ time.Duration, _ func(capture.Packet)) error {
		logins.Add(1)
		return failAfter(ctx, 5*time.Second, capture.ErrLoginRefused)
	}))
	if n := logins.Load(); n > 6 {
		t.Errorf("%d logins in half an hour", n)
	}
}

func TestLongSilenceIsLoggedOnceWithACount(t *testing.T) {
	h := supervise(t, 6*time.Minute, networked(func(ctx context.Context, _ time.Duration, _ func(capture.Packet)) error {
		<-ctx.Done()
		return ctx.Err()
	}))
	if strings.Count(h.log, "\n") != 2 || strings.Count(h.log, "no picture") != 2 || strings.Count(h.log, "times=") != 1 {
		t.Error(h.log)
	}
}
