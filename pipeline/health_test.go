package pipeline

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"gantry/capture"
	"gantry/pipeline/infer"
)

func TestReasonsKeepTheirPublishedCodes(t *testing.T) {
	var got []string
	for reason := ReasonOK; reason <= ReasonMoved+1; reason++ {
		got = append(got, fmt.Sprint(reason.Code(), reason))
	}
	const want = "0 ok,1 starting,2 stopped,3 offline,4 login_refused,5 waiting_for_keyframe,6 too_old,7 detector_failed," +
		"8 frozen,9 covered,10 dark,11 blurred,12 moved,13 unknown"
	if strings.Join(got, ",") != want {
		t.Errorf("got %v", got)
	}
}

func TestSilentCameraGoesOfflineAndRecovers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, source := newRig(t, 20*ms), &feed{period: 100 * ms}
		w := r.start(CameraConfig{Source: source, FPS: 5})
		other := r.start(CameraConfig{Source: &feed{period: 100 * ms}, FPS: 5})
		time.Sleep(time.Second + ms)
		source.silent.Store(true)
		time.Sleep(4500 * ms)
		offline := w.expect(ReasonStarting, ReasonOK, ReasonOffline)
		time.Sleep(time.Minute)
		if blind := w.camera.State().Blind - offline.Blind; offline.Quality != Bad || blind != time.Since(offline.Time) {
			t.Errorf("%+v, then blind for %v", offline, blind)
		}
		source.silent.Store(false)
		time.Sleep(3 * time.Second)
		w.expect(ReasonStarting, ReasonOK, ReasonOffline, ReasonOK)
		other.expect(ReasonStarting, ReasonOK)
	})
}

func TestLateResultDoesNotMakeACameraGood(t *testing.T) {
	for name, end := range map[string]func(context.Context){
		"closed": func(context.Context) {},
		"silent": func(ctx context.Context) { <-ctx.Done() },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var tried atomic.Bool
				w := newRig(t, 6*time.Second).start(CameraConfig{MaxResultAge: time.Hour,
					Source: sourceFunc(func(ctx context.Context, deliver func(capture.Packet)) error {
						if !tried.Swap(true) {
							brief, cancel := context.WithTimeout(ctx, 50*ms)
							defer cancel()
							_ = (&feed{period: time.Second}).Stream(brief, deliver)
						}
						end(ctx)
						return errors.New("unplugged")
					})})
				time.Sleep(4500 * ms)
				w.expect(ReasonStarting, ReasonOffline)
				time.Sleep(5 * time.Second)
				w.expect(ReasonStarting, ReasonOffline)
				if got := w.camera.Stats().Analysed; got != 1 {
					t.Errorf("%d results, want the late one", got)
				}
			})
		})
	}
}

func TestResultFromBeforeAReconnectDoesNotCount(t *testing.T) {
	at := func(seconds int64) time.Time { return time.Unix(seconds, 0) }
	h := newHealth(&CameraConfig{PictureTimeout: 4 * time.Second, MaxResultAge: time.Minute}, at(0))
	h.packet(at(1), true, true)
	h.disconnected(false)
	h.observe(at(2))
	h.packet(at(3), true, true)
	h.result(at(1), at(4), &sight{counts: map[string]int{"person": 0}})
	if state, _ := h.observe(at(4)); state.Reason != ReasonOffline {
		t.Errorf("after the old picture's result: %+v", state)
	}
	h.result(at(3), at(5), &sight{counts: map[string]int{"person": 1}})
	if state, changed := h.observe(at(5)); state.Reason != ReasonOK || !changed || state.Blind != 5*time.Second {
		t.Errorf("after the new picture's result: %+v", state)
	}
	h.result(at(4), at(6), &sight{counts: map[string]int{"person": 2}})
	if state, changed := h.observe(at(6)); !changed || state.Counts["person"] != 2 || state.Blind != 5*time.Second {
		t.Errorf("after another count: %+v, changed %v", state, changed)
	}
}

func TestRefusedLoginStaysTheReason(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newRig(t, 0).start(CameraConfig{Source: sourceFunc(func(context.Context, func(capture.Packet)) error {
			return fmt.Errorf("401: %w", capture.ErrLoginRefused)
		})})
		time.Sleep(5 * time.Minute)
		w.expect(ReasonStarting, ReasonLoginRefused)
	})
}

func TestCameraWaitsForAKeyframeWithoutReconnecting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, ms)
		source := r.videoFeed(100*ms, 0, func(i int) bool { return i == 1200 || i == 1400 })
		whole := source.packet
		source.packet = func(i int) capture.Packet {
			packet := whole(i)
			packet.AfterGap = i == 1300
			return packet
		}
		w := r.start(CameraConfig{Source: source})
		time.Sleep(119 * time.Second)
		w.expect(ReasonStarting, ReasonWaitingForKeyframe)
		time.Sleep(31*time.Second - 50*ms)
		w.expect(ReasonStarting, ReasonWaitingForKeyframe, ReasonOK, ReasonWaitingForKeyframe, ReasonOK)
		if got := w.camera.Stats(); got.Disconnects != 0 || got.Gaps != 1 || got.Unreferenced != 1300 || got.Analysed != 200 {
			t.Errorf("%+v", got)
		}
	})
}

func TestPacketsThatDoNotDecodeAreStale(t *testing.T) {
	for _, codec := range []capture.Codec{capture.JPEG, capture.H264, "vp9"} {
		t.Run(string(codec), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var log bytes.Buffer
				w := newRig(t, ms).start(CameraConfig{Log: slog.New(slog.NewTextHandler(&log, nil)),
					Source: &feed{period: 500 * ms, packet: func(int) capture.Packet {
						return capture.Packet{Codec: codec, Keyframe: true, Data: []byte("no picture")}
					}}})
				time.Sleep(5300 * ms)
				if state := w.expect(ReasonStarting, ReasonTooOld); state.Quality != Stale || w.camera.Stats().DecodeErrors != 11 {
					t.Errorf("%+v, %+v", state, w.camera.Stats())
				}
				if err := w.stop(); err != nil || strings.Count(log.String(), "level=WARN") != 1 {
					t.Errorf("%v, log:\n%s", err, &log)
				}
			})
		})
	}
}

func TestSlowDetectorIsStale(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newRig(t, 4*time.Second).start(CameraConfig{Source: &feed{period: 100 * ms}})
		time.Sleep(6 * time.Second)
		w.expect(ReasonStarting, ReasonOK, ReasonTooOld)
	})
}

func TestLowRatesDoNotFlap(t *testing.T) {
	for name, config := range map[string]CameraConfig{
		"capped at 1":    {FPS: 1, Source: &feed{period: 900 * ms}},
		"capped at 0.2":  {FPS: 0.2, Source: &feed{period: 3900 * ms}},
		"capped at 0.02": {FPS: 0.02, Source: &feed{period: time.Second}},
		"slow camera":    {FPS: 5, PictureTimeout: 30 * time.Second, Source: &feed{period: 29 * time.Second}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w := newRig(t, 800*ms).start(config)
				time.Sleep(5 * time.Minute)
				w.expect(ReasonStarting, ReasonOK)
			})
		})
	}
}

func TestDetectorFailureIsBadUntilItWorks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, ms)
		w := r.start(CameraConfig{Source: &feed{period: 100 * ms}})
		for _, err := range []error{nil, errors.New("out of memory"), nil} {
			r.model.fail(err)
			time.Sleep(10 * time.Second)
		}
		w.expect(ReasonStarting, ReasonOK, ReasonDetectorFailed, ReasonOK)

		r.model.fail(infer.Errorf(infer.ErrDeviceLost, "the card fell off the bus"))
		time.Sleep(time.Second)
		if err := w.stop(); !errors.Is(err, infer.ErrDeviceLost) {
			t.Errorf("Run returned %v", err)
		}
		w.expect(ReasonStarting, ReasonOK, ReasonDetectorFailed, ReasonOK, ReasonDetectorFailed)
	})
}

func TestHungDetectorEndsTheCamera(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newRig(t, time.Hour).start(CameraConfig{Source: &feed{period: time.Second}})
		time.Sleep(infer.HangLimit + time.Second)
		w.expect(ReasonStarting, ReasonTooOld, ReasonDetectorFailed)
		expectError(t, w.stop(), "model fake has hung")
	})
}
