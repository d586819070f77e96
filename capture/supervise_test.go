package capture_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"gantry/capture"
)

type sourceFunc func(context.Context, func(capture.Packet)) error

func (f sourceFunc) Stream(ctx context.Context, deliver func(capture.Packet)) error {
	return f(ctx, deliver)
}

// history holds times on a fake clock, from the start of Supervise.
type history struct {
	attempts, packets, ends []time.Duration
	causes                  []error
	log                     string
}

func supervise(t *testing.T, length time.Duration, source sourceFunc) (h history) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), length)
		defer cancel()
		began, log := time.Now(), new(bytes.Buffer)
		capture.Supervise(ctx, sourceFunc(func(ctx context.Context, deliver func(capture.Packet)) error {
			h.attempts = append(h.attempts, time.Since(began))
			return source(ctx, deliver)
		}), capture.Options{
			Log: slog.New(slog.NewTextHandler(log, nil)),
			Deliver: func(capture.Packet) {
				h.packets = append(h.packets, time.Since(began))
			},
			Ended: func(err error) { h.ends, h.causes = append(h.ends, time.Since(began)), append(h.causes, err) },
		})
		h.log = log.String()
	})
	return h
}

// camera waits, sends some packets a second apart, none of them a keyframe, and falls silent.
func camera(wait time.Duration, packets int) sourceFunc {
	return func(ctx context.Context, deliver func(capture.Packet)) error {
		for i, pause := 0, wait; i < packets; i, pause = i+1, time.Second {
			select {
			case <-ctx.Done():
				return ctx.Err()
			case <-time.After(pause):
				deliver(capture.Packet{Codec: capture.H264})
			}
		}
		<-ctx.Done()
		return ctx.Err()
	}
}

func TestPausesGrowToTwoSecondsWithJitterAndRepeatsAreFolded(t *testing.T) {
	h := supervise(t, 6*time.Minute, func(context.Context, func(capture.Packet)) error { return errors.New("unplugged") })
	distinct := map[time.Duration]bool{}
	for i := 1; i < len(h.attempts); i++ {
		pause := h.attempts[i] - h.attempts[i-1]
		distinct[pause] = true
		if pause > 2*time.Second || i == 1 && pause > 200*time.Millisecond || i > 5 && pause < time.Second {
			t.Errorf("pause %d is %v", i, pause)
		}
	}
	if len(distinct) < 100 {
		t.Errorf("only %d different pauses", len(distinct))
	}
	if strings.Count(h.log, "unplugged") != 2 || strings.Count(h.log, "times=") != 1 {
		t.Errorf("want the fault once, then once with a count:\n%s", h.log)
	}
}

func TestFlappingWithEverNewErrorsIsFoldedAndBackedOff(t *testing.T) {
	n := 0
	h := supervise(t, 4*time.Minute, func(_ context.Context, deliver func(capture.Packet)) error {
		deliver(capture.Packet{})
		n++
		return fmt.Errorf("fault %d", n)
	})
	if lines := strings.Count(h.log, "\n"); lines > 20 || n < 100 || n > 250 {
		t.Errorf("%d lines for %d attempts", lines, n)
	}
}

func TestRefusedLoginIsTriedFiveTimesInHalfAnHour(t *testing.T) {
	h := supervise(t, 30*time.Minute, func(context.Context, func(capture.Packet)) error {
		return fmt.Errorf("camera: %w", capture.ErrLoginRefused)
	})
	if len(h.attempts) != 5 || h.attempts[1] < 30*time.Second || !errors.Is(h.causes[0], capture.ErrLoginRefused) {
		t.Errorf("attempts at %v, causes %v", h.attempts, h.causes)
	}
}

func TestSilenceIsReportedAfterThreeSeconds(t *testing.T) {
	for name, c := range map[string]struct {
		packets int
		want    time.Duration
	}{"while connecting": {0, 3 * time.Second}, "after two minutes with no keyframe": {121, 123 * time.Second}} {
		t.Run(name, func(t *testing.T) {
			h := supervise(t, c.want+time.Second, camera(0, c.packets))
			if len(h.ends) != 1 || h.ends[0] != c.want || !strings.Contains(h.causes[0].Error(), "no picture") || len(h.attempts) != 2 {
				t.Errorf("ended at %v with %v; attempts at %v", h.ends, h.causes, h.attempts)
			}
		})
	}
}

func TestCameraThatIsSlowToStartIsReportedButGetsThrough(t *testing.T) {
	h := supervise(t, 45*time.Second, camera(8*time.Second, 15))
	if len(h.attempts) != 4 || len(h.packets) <= 15 {
		t.Fatalf("want the third attempt to work, and the fourth to be given as long: attempts at %v, packets at %v", h.attempts, h.packets)
	}
	if overdue := h.ends[2] - h.attempts[2]; overdue != 3*time.Second {
		t.Errorf("the patient attempt was reported after %v", overdue)
	}
}

func TestCameraThatRefusedConnectionsIsBackWithinFiveSeconds(t *testing.T) {
	for away := time.Second; away < time.Hour; away *= 3 {
		var began time.Time
		h := supervise(t, away+5*time.Second, func(ctx context.Context, deliver func(capture.Packet)) error {
			if began.IsZero() {
				began = time.Now()
			}
			if time.Since(began) < away {
				return errors.New("connection refused")
			}
			return camera(0, 1)(ctx, deliver)
		})
		if len(h.packets) == 0 {
			t.Errorf("away for %v: attempts at %v", away, h.attempts)
		}
	}
}
