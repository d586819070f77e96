package finder

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"image"
	"image/draw"
	"image/jpeg"
	"net"
	"net/http"
	"net/http/httptest"
	"net/textproto"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"gantry/appliance/internal/simulate"
	"gantry/appliance/internal/sources"
	"gantry/capture"
	"gantry/internal/testenv"
	"gantry/pipeline/decode"
	"gantry/pipeline/vision"
)

func clip(name string) string { return filepath.Join(testenv.Root(), "pipeline/decode/testdata", name) }

func simulated(t *testing.T, name string) string {
	t.Helper()
	camera, err := simulate.Start(t.Context(), simulate.Config{Video: clip(name), HTTP: simulate.Off, FPS: 20, Username: "viewer", Password: password})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(camera.Close)
	return camera.RTSPURL
}

// halfWhite is white on the left, and has private words in a comment.
func halfWhite(width, height int) []byte {
	picture := image.NewGray(image.Rect(0, 0, width, height))
	draw.Draw(picture, image.Rect(0, 0, width/2, height), image.White, image.Point{}, draw.Src)
	var file bytes.Buffer
	_ = jpeg.Encode(&file, picture, nil)
	return fmt.Appendf(nil, "\xff\xd8\xff\xfe\x00%c%s%s", 2+len(private), private, file.Bytes()[2:])
}

func giving(kind string, body []byte) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", kind)
		_, _ = w.Write(body)
	}
}

// scripted answers each request on one connection with the text.
func scripted(t *testing.T, answer string) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	var running sync.WaitGroup
	running.Go(func() {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		defer conn.Close()
		for lines := textproto.NewReader(bufio.NewReader(conn)); ; {
			if line, err := lines.ReadLine(); err != nil {
				return
			} else if line == "" {
				fmt.Fprint(conn, answer)
			}
		}
	})
	t.Cleanup(func() { listener.Close(); running.Wait() })
	return listener.Addr().String()
}

func describing(media string) string {
	sdp := "v=0\r\ns=x\r\n" + media
	return fmt.Sprintf("RTSP/1.0 200 OK\r\nContent-Type: application/sdp\r\nContent-Length: %d\r\n\r\n%s", len(sdp), sdp)
}

func TestVideoGivesItsPictureCodecSizeAndRate(t *testing.T) {
	t.Parallel()
	for name, codec := range map[string]capture.Codec{"h264.mp4": capture.H264, "h264-b.mp4": capture.H264, "h265-b.mp4": capture.H265} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			result := try(t, newFinder(), probeRequest{URL: " " + simulated(t, name) + "\n", Username: "viewer", Password: password})
			picture, err := jpeg.DecodeConfig(bytes.NewReader(result.Picture))
			if err != nil || !result.OK || result.Code != "" || result.Codec != codec || result.FPS != 20 || picture.Width != result.Width || picture.Height != result.Height {
				t.Errorf("%v; %+v, %s, %dx%d at %g fps", err, result.finding, result.Codec, result.Width, result.Height, result.FPS)
			}
		})
	}
}

func TestLargePictureIsShrunkAndHasNoneOfTheCamerasBytes(t *testing.T) {
	t.Parallel()
	result := try(t, newFinder(), probeRequest{URL: "http://" + web(t, giving("image/jpeg", halfWhite(2560, 64)))})
	picture, err := jpeg.Decode(bytes.NewReader(result.Picture))
	if err != nil {
		t.Fatal(err, result.finding)
	}
	left, _, _, _ := picture.At(600, 16).RGBA()
	right, _, _, _ := picture.At(680, 16).RGBA()
	if result.Width != 2560 || picture.Bounds().Size() != image.Pt(previewSide, 32) || left < 0xf000 || right > 0x1000 || bytes.Contains(result.Picture, []byte(private)) {
		t.Errorf("%d wide, shown as %v, with %x beside %x", result.Width, picture.Bounds(), left, right)
	}
}

func TestEachFaultIsNamed(t *testing.T) {
	t.Parallel()
	camera := simulated(t, "h264.mp4")
	withLogin := strings.Replace(camera, "://", "://viewer:"+password+"@", 1)
	otherProtocol := strings.Repeat("220 "+private+"\r\n", 10_000)
	answering := func(status int) string {
		return "http://" + web(t, func(w http.ResponseWriter, _ *http.Request) { http.Error(w, private, status) })
	}
	for code, urls := range map[string][]string{
		"bad_url": {
			"", "127.0.0.1", "admin:" + secret + "@127.0.0.1/live", "ftp://u:" + secret + "@127.0.0.1/", "rtsp://u:" + secret + "@127.0.0.1:99999/", "rtsp://",
			clip("h264.mp4"), "file://" + clip("h264.mp4"), "/dev/v4l/../.." + clip("h264.mp4"), "./rtsp://x",
		},
		"usb":           {"/dev/v4l/by-id/gantry-test-no-such-camera"},
		"unknown_host":  {"rtsp://camera.invalid/live", "http://camera.invalid/?pwd=" + secret},
		"refused":       {"rtsp://" + closedPort(t), "http://" + closedPort(t)},
		"login_needed":  {camera},
		"login_refused": {strings.Replace(withLogin, "007", "008", 1), answering(403)},
		"wrong_path": {
			withLogin + "2", answering(404), "rtsp://" + scripted(t, "RTSP/1.0 404 "+private+"\r\n\r\n"), "rtsp://" + scripted(t, describing("")),
			"http://" + web(t, giving("application/"+private, []byte(private))), "http://" + web(t, giving("image/jpeg", nil)),
			"http://" + web(t, http.RedirectHandler("/"+private, http.StatusFound).ServeHTTP),
		},
		"busy":         {answering(503)},
		"camera_error": {answering(500)},
		"web_page":     {"http://" + web(t, giving("text/html; charset=utf-8", []byte("<h1>"+private+"</h1>")))},
		"wrong_protocol": {
			"rtsp://" + web(t, http.NotFound), "https://" + web(t, http.NotFound), "http://" + scripted(t, "RTSP/1.0 400 Bad\r\n\r\n"),
			"http://" + scripted(t, otherProtocol), "rtsp://" + scripted(t, otherProtocol),
		},
		"unsupported_codec": {
			"rtsp://" + scripted(t, describing("m=video 0 RTP/AVP 96\r\na=rtpmap:96 "+private+"/90000\r\n")),
			"http://" + web(t, giving("image/png", []byte("\x89PNG\r\n\x1a\n"))),
		},
		"undecodable": {"http://" + web(t, giving("image/jpeg", []byte("\xff\xd8\xff\xc0\x00\x02\xff\xda\x00\x02scan\xff\xd9")))},
		"closed":      {"http://" + web(t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })},
	} {
		for i, url := range urls {
			t.Run(fmt.Sprint(code, i), func(t *testing.T) { expectFailure(t, try(t, newFinder(), probeRequest{URL: url}), code) })
		}
	}
}

func TestWrongPasswordIsOfferedOnceAndTheDefaultOneOnlyIfAskedFor(t *testing.T) {
	t.Parallel()
	var offered atomic.Int32
	url := "http://" + web(t, func(w http.ResponseWriter, r *http.Request) {
		if _, got, given := r.BasicAuth(); got == password {
			http.NotFound(w, r)
			return
		} else if given {
			offered.Add(1)
		}
		w.Header().Set("WWW-Authenticate", `Basic realm="`+private+`"`)
		w.WriteHeader(http.StatusUnauthorized)
	})
	f := newFinder()
	f.Inherited = func(url string) sources.Config {
		return sources.Config{URL: url, Username: "viewer", Password: password}
	}
	expectFailure(t, try(t, f, probeRequest{URL: url, Password: secret, DefaultLogin: true}), "login_refused")
	expectFailure(t, try(t, f, probeRequest{URL: url, DefaultLogin: true}), "wrong_path")
	expectFailure(t, try(t, f, probeRequest{URL: url}), "login_needed")
	if offered.Load() != 1 {
		t.Errorf("the camera counted %d failures", offered.Load())
	}
	expectFailure(t, try(t, f, probeRequest{URL: url, Username: "viewer"}), "login_refused")
	expectFailure(t, try(t, f, probeRequest{URL: strings.Replace(url, "://", "://viewer@", 1)}), "login_refused")
}

func TestOwnCertificateIsTrustedByItsFingerprint(t *testing.T) {
	t.Parallel()
	server := serve(t, (*httptest.Server).StartTLS, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Connection", "close")
		giving("multipart/x-mixed-replace; boundary=x", halfWhite(64, 48))(w, r)
	})
	refused := try(t, newFinder(), probeRequest{URL: server.URL})
	expectFailure(t, refused, "untrusted_certificate")
	if refused.Fingerprint != fmt.Sprintf("%X", sha256.Sum256(server.Certificate().Raw)) {
		t.Errorf("fingerprint %q", refused.Fingerprint)
	}
	expectFailure(t, try(t, newFinder(), probeRequest{URL: server.URL, Fingerprint: strings.Repeat("0", 64)}), "untrusted_certificate")
	// This stream has one picture.
	if result := try(t, newFinder(), probeRequest{URL: server.URL, Fingerprint: refused.Fingerprint}); !result.OK || result.Code != "ended_early" || result.FPS != 0 {
		t.Errorf("ok=%v, %+v, %g fps", result.OK, result.finding, result.FPS)
	}
}

type sourceFunc func(context.Context, func(capture.Packet)) error

func (f sourceFunc) Stream(ctx context.Context, deliver func(capture.Packet)) error {
	return f(ctx, deliver)
}

func sending(packets ...capture.Packet) sourceFunc {
	return func(ctx context.Context, deliver func(capture.Packet)) error {
		for _, packet := range packets {
			deliver(packet)
		}
		<-ctx.Done()
		return ctx.Err()
	}
}

func TestWaitingIsBounded(t *testing.T) {
	t.Parallel()
	f := newFinder()
	f.probeTimeout = 100 * time.Millisecond
	expectFailure(t, try(t, f, probeRequest{URL: "rtsp://" + scripted(t, "")}), "no_answer")
	expectFailure(t, try(t, f, probeRequest{URL: "http://" + scripted(t, "")}), "no_answer")
	between := capture.Packet{Codec: capture.H264, Data: []byte("\x00\x00\x00\x01\x41\x9a")}
	result, _ := f.sample(t.Context(), sending(between, between))
	expectFailure(t, result, "no_keyframe")

	f.openVideo = func(capture.Codec, decode.VideoOptions) (decode.Video, error) {
		return nil, errors.New("H.264 and H.265 need FFmpeg's libavcodec; install it with `apt install ffmpeg`")
	}
	result, _ = f.sample(t.Context(), sending(between))
	expectFailure(t, result, "no_decoder")
}

func TestOnePictureAndThenSilenceIsWarnedOf(t *testing.T) {
	t.Parallel()
	f := newFinder()
	f.rateTimeout = time.Millisecond
	result, _ := f.sample(t.Context(), sending(capture.Packet{Codec: capture.JPEG, Keyframe: true, Data: halfWhite(64, 48)}))
	if !result.OK || result.Code != "stalled" || result.FPS != 0 {
		t.Errorf("ok=%v, %+v, %g fps", result.OK, result.finding, result.FPS)
	}
}

// Wherever the sample starts among pictures that are sent three ahead, the rate is the same.
func TestRateOfASlowStreamWithPicturesOutOfOrder(t *testing.T) {
	for start := range 4 {
		stopped := false
		s := &sampler{codec: capture.H264, picture: &vision.Picture{}, stop: func() { stopped = true }}
		for i := start; !stopped; i++ {
			s.take(capture.Packet{PTS: time.Duration(i/4*4+[]int{4, 2, 1, 3}[i%4]) * time.Second / 10})
		}
		if got := rate(s.codec, s.times); got != 10 {
			t.Errorf("from packet %d: %g fps", start, got)
		}
	}
}

func TestOnlySoManyRunAtOnceAndLeavingEndsOne(t *testing.T) {
	t.Parallel()
	arrived := make(chan struct{}, probesAtOnce)
	request := probeRequest{URL: "http://" + web(t, func(_ http.ResponseWriter, r *http.Request) {
		arrived <- struct{}{}
		<-r.Context().Done()
	})}
	f := newFinder()
	f.probeTimeout = time.Hour
	ctx, leave := context.WithCancel(t.Context())
	var running sync.WaitGroup
	for range probesAtOnce {
		running.Go(func() { post(ctx, t, f, "probe", request, &outcome{}) })
		<-arrived
	}
	if code := post(ctx, t, f, "probe", probeRequest{}, &outcome{}); code != http.StatusTooManyRequests {
		t.Errorf("one more got status %d", code)
	}
	leave()
	running.Wait()
	expectFailure(t, try(t, f, probeRequest{}), "bad_url")
}

func TestAnErrorThatIsNotKnownIsNotRepeated(t *testing.T) {
	if found := explainConnection(errors.New("unexpected " + private)); found.Code != "not_understood" || strings.Contains(fmt.Sprint(found), private) {
		t.Error(found)
	}
}
