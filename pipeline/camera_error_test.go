package pipeline

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"gantry/capture"
)

func TestConnectionErrorLastsUntilPacketsArrive(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var up atomic.Bool
		w := newRig(t, ms).start(CameraConfig{Source: sourceFunc(func(ctx context.Context, deliver func(capture.Packet)) error {
			if !up.Load() {
				return errors.New("open rtsp://admin:hunter2@127.0.0.1/a: connection refused")
			}
			return (&feed{period: time.Second}).Stream(ctx, deliver)
		})})
		for _, want := range []string{"open rtsp://admin:xxxxx@127.0.0.1/a: connection refused", ""} {
			time.Sleep(3 * time.Second)
			if got := w.camera.ConnectionError(); got != want {
				t.Errorf("got %q, want %q", got, want)
			}
			up.Store(true)
		}
	})
}

func TestErrorsInWords(t *testing.T) {
	for err, want := range map[error]string{
		io.EOF: "the stream ended",
		fmt.Errorf("get %q: 404", "http://u:p@s/s#@127.0.0.1/x"):  `get "http://u:xxxxx@127.0.0.1/x": 404`,
		errors.New("http://127.0.0.1:81/x?user=u&pwd=secret&n=1"): "http://127.0.0.1:81/x?user=u&pwd=xxxxx&n=1",
		errors.New("rtsp://127.0.0.1/user=u_password=a_b.sdp"):    "rtsp://127.0.0.1/user=u_password=xxxxx",
		errors.New("one\r\ntwo\x1b[2J"):                           "one two [2J",
		errors.New(strings.Repeat("é", 1000)):                     strings.Repeat("é", maxErrorLength) + "...",
	} {
		if got := inWords(err); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
