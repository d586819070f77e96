package pipeline

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"gantry/pipeline/infer"
)

// withEachDecoderCall gives test a good camera, and the hook of one of the calls that it makes into its decoder.
func withEachDecoderCall(t *testing.T, test func(*testing.T, *watched, *hook)) {
	for name, choose := range map[string]func(*fakeVideo) *hook{
		"decode": func(v *fakeVideo) *hook { return &v.beforeDecode },
		"copy":   func(v *fakeVideo) *hook { return &v.beforeCopy },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, ms)
				w := r.start(CameraConfig{Source: r.videoFeed(100*ms, 0, func(int) bool { return true })})
				time.Sleep(time.Second)
				w.expect(ReasonStarting, ReasonOK)
				test(t, w, choose(r.video))
			})
		})
	}
}

// hang blocks the hook's callers until the function that it returns is called, which waits for them to end.
func (h *hook) hang() (release func()) {
	released := make(chan struct{})
	h.Store(new(func() error { <-released; return errors.New("too late") }))
	return func() {
		close(released)
		synctest.Wait()
	}
}

func TestDecoderThatLosesTheDeviceEndsTheCamera(t *testing.T) {
	withEachDecoderCall(t, func(t *testing.T, w *watched, call *hook) {
		call.Store(new(func() error { return infer.Errorf(infer.ErrDeviceLost, "the card fell off the bus") }))
		time.Sleep(200 * ms)
		w.expect(ReasonStarting, ReasonOK, ReasonDetectorFailed)
		if err := w.stop(); !errors.Is(err, infer.ErrDeviceLost) {
			t.Errorf("Run returned %v", err)
		}
	})
}

func TestHungDecoderEndsTheCamera(t *testing.T) {
	withEachDecoderCall(t, func(t *testing.T, w *watched, call *hook) {
		defer call.hang()()
		time.Sleep(infer.HangLimit - time.Second)
		w.expect(ReasonStarting, ReasonOK, ReasonTooOld)
		time.Sleep(2 * time.Second)
		w.expect(ReasonStarting, ReasonOK, ReasonTooOld, ReasonDetectorFailed)
		expectError(t, w.stop(), "the decoder has hung")
	})
}

func TestCameraStoppedInAHungCallIsBadAtOnce(t *testing.T) {
	withEachDecoderCall(t, func(t *testing.T, w *watched, call *hook) {
		defer call.hang()()
		time.Sleep(time.Second)
		stopped := time.Now()
		expectError(t, w.stop(), "did not stop within")
		if state := w.expect(ReasonStarting, ReasonOK, ReasonStopped); !state.Time.Equal(stopped) {
			t.Errorf("it stayed good for %v", state.Time.Sub(stopped))
		}
	})
}
