package rtsp_test

import (
	"context"
	"crypto/md5"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/icholy/digest"

	"gantry/capture"
)

func keyframe() []byte { return interleave(sent{payload: idr, marker: true}) }

func answering(method, answer string) func(request) string {
	return func(r request) string {
		if r.method == method {
			return answer
		}
		return ""
	}
}

func TestQuirksThatStillPlay(t *testing.T) {
	const audio = "m=audio 0 RTP/AVP 104\r\na=rtpmap:104 MPEG4-GENERIC/16000\r\na=fmtp:97 streamtype=5\r\na=control:track2\r\n"
	for name, c := range map[string]camera{
		"R2 broken audio after":          {sdp: videoSDP + setsLine + audio},
		"R2 broken audio before":         {sdp: strings.Replace(videoSDP, "m=video", audio+"m=video", 1) + setsLine},
		"JPEG before H.264":              {sdp: strings.Replace(videoSDP, "m=video", "m=video 0 RTP/AVP 98\r\na=rtpmap:98 JPEG/90000\r\nm=video", 1) + setsLine},
		"sloppy description":             {sdp: "junk\no=x\na=control:/\nm=video 0 RTP/AVP 96 \na=rtpmap: 96 h264\na=control: track1 \na=fmtp:97 Sprop-Parameter-Sets=AAAAAWdNABSWAQ, aO48gA,?;\n\x00"},
		"no OPTIONS":                     {answer: answering("OPTIONS", "501 Not Implemented")},
		"odd DESCRIBE headers":           {answer: answering("DESCRIBE", "200 OK\r\nContent-Type: text/plain\r\nContent-Base: nonsense")},
		"odd SETUP headers":              {answer: answering("SETUP", "200 OK\r\nSession: 12 ; timeout=never;x\r\nTransport: RTP/AVP;interleaved=0;ssrc=zz;mode=\"")},
		"bare line feeds":                {spoil: strings.NewReplacer("\r\n", "\n")},
		"blanks at line ends":            {spoil: strings.NewReplacer("\r\n", " \t\r\n", ": ", " :")},
		"folded and malformed headers":   {spoil: strings.NewReplacer("Session: ", "no colon\r\nSession:\r\n ")},
		"another version, and no reason": {spoil: strings.NewReplacer("RTSP/1.0 200 OK", "\r\n\x00RTSP/1.1 200")},
		"100 Continue":                   {spoil: strings.NewReplacer("RTSP/1.0", "RTSP/1.0 100 Continue\r\n\r\nRTSP/1.0")},
		"requests from the camera":       {spoil: strings.NewReplacer("RTSP/1.0", "SET_PARAMETER * RTSP/1.0\r\nContent-Length: 5\r\n\r\n$ping"+"RTSP/1.0")},
		"video before PLAY":              {spoil: strings.NewReplacer("RTSP/1.0 200 OK\r\nSession", string(keyframe())+"RTSP/1.0 200 OK\r\nSession")},
		"wrong sequence number":          {answer: answering("PLAY", "200 OK\r\nCSeq: 0")},
	} {
		t.Run(name, func(t *testing.T) {
			quirk := c.answer
			c.video, c.answer = keyframe(), func(r request) string {
				if r.method == "SETUP" && !strings.HasSuffix(r.target, "/live?channel=1/track1") {
					t.Errorf("SETUP of %s", r.target)
				}
				if quirk == nil {
					return ""
				}
				return quirk(r)
			}
			if got, err := take(t, c.start(t, nil), 1); err != nil || string(got[0].Data) != annexB(sps, pps, idr) {
				t.Errorf("%v, %v", got, err)
			}
		})
	}
}

// Left to its default, the client would send its first keep-alive only after take has given up.
func TestR3KeepAliveFollowsTheSessionTimeout(t *testing.T) {
	c := camera{
		answer: answering("SETUP", "200 OK\r\nSession: 851006239; Timeout=2\r\nTransport: RTP/AVP/TCP;interleaved=0-1"),
		video:  keyframe(),
		after:  func(r request) bool { return r.method == "OPTIONS" && r.header.Get("Session") == "851006239" },
	}
	if _, err := take(t, c.start(t, nil), 1); err != nil {
		t.Error(err)
	}
}

func TestA1A2DigestLogin(t *testing.T) {
	const password = "#@:/?!^,["
	for name, c := range map[string]struct {
		password, after      string
		sha256, nonceChanges bool
		failures             int32
	}{
		"right":                      {password: password},
		"SHA-256":                    {password: password, sha256: true, after: ", algorithm=SHA-256"},
		"a nonce for each method":    {password: password, nonceChanges: true, failures: 3},
		"hang-up after a challenge":  {password: password, after: hangUp},
		"wrong, and tried only once": {password: "guess", failures: 1},
	} {
		hash := func(parts ...string) string {
			if c.sha256 {
				return fmt.Sprintf("%x", sha256.Sum256([]byte(strings.Join(parts, ":"))))
			}
			return fmt.Sprintf("%x", md5.Sum([]byte(strings.Join(parts, ":"))))
		}
		var failures atomic.Int32
		source := camera{video: keyframe(), answer: func(r request) string {
			nonce := "n"
			if c.nonceChanges {
				nonce = r.method
			}
			given, err := digest.ParseCredentials(r.header.Get("Authorization"))
			if r.method == "TEARDOWN" || err == nil && given.Response ==
				hash(hash("viewer", "IP Camera", password), nonce, fmt.Sprintf("%08x", given.Nc), given.Cnonce, "auth", hash(r.method, r.target)) {
				return ""
			}
			if r.header.Get("Authorization") != "" {
				failures.Add(1)
			}
			return "401 Unauthorized\r\nWWW-Authenticate: Basic realm=\"x\"\r\nWWW-Authenticate: Digest realm=\"IP Camera\", qop=\"auth\", nonce=\"" + nonce + `"` + c.after
		}}.start(t, url.UserPassword("viewer", c.password))
		_, err := take(t, source, 1)
		if wrong := c.password != password; (err != nil) != wrong || errors.Is(err, capture.ErrLoginRefused) != wrong || failures.Load() != c.failures {
			t.Errorf("%s: %v after %d failures", name, err, failures.Load())
		}
	}
}

func TestRedirectKeepsTheLoginOnItsHost(t *testing.T) {
	target := camera{video: keyframe(), answer: func(r request) string {
		if r.header.Get("Authorization") == "" {
			return "401 Unauthorized\r\nWWW-Authenticate: Basic realm=\"x\""
		}
		return ""
	}}.start(t, nil).URL
	for host, refused := range map[string]bool{"127.0.0.1": false, "localhost": true} {
		moved := camera{answer: answering("DESCRIBE", "302 Moved\r\nLocation: rtsp://"+host+":"+target.Port()+"/new")}
		if _, err := take(t, moved.start(t, url.UserPassword("u", "p")), 1); (err != nil) != refused || errors.Is(err, capture.ErrLoginRefused) != refused {
			t.Errorf("to %s: %v", host, err)
		}
	}
}

func TestT2SilenceAtAnyStepEndsTheConnection(t *testing.T) {
	for i, c := range []camera{
		{answer: answering("OPTIONS", silence)}, {answer: answering("DESCRIBE", silence)}, {answer: answering("SETUP", silence)},
		{answer: answering("PLAY", silence)}, {}, {video: keyframe()[:10]}, {video: keyframe()},
	} {
		ctx, cancel := context.WithCancelCause(t.Context())
		capture.Supervise(ctx, c.start(t, nil), capture.Options{PictureTimeout: 100 * time.Millisecond, Deliver: func(capture.Packet) {}, Ended: cancel})
		if err := context.Cause(ctx); !strings.Contains(err.Error(), "no picture") {
			t.Errorf("step %d: %v", i, err)
		}
	}
}

// A camera that is connected and yet of no use must say why.
func TestUselessStreamIsExplainedInTheLog(t *testing.T) {
	for want, c := range map[string]camera{
		"without their parameter sets": {sdp: videoSDP, video: keyframe()},
		"interleaved mode":             {video: interleave(sent{payload: "\x79\x00\x01"})},
		"no UDP packet arrives":        {answer: answering("SETUP", "200 OK\r\nSession: 1\r\nTransport: RTP/AVP;unicast")},
	} {
		source, answer := c, c.answer
		source.answer = func(r request) string {
			if answer != nil && answer(r) != "" {
				return answer(r)
			}
			return answering("PLAY", "200 OK"+hangUp)(r)
		}
		var log strings.Builder
		camera := source.start(t, nil)
		camera.Log, camera.UDP = slog.New(slog.NewTextHandler(&log, nil)), answer != nil
		if _, err := take(t, camera, 2); !strings.Contains(log.String(), want) {
			t.Errorf("want %s, got %q and %v", want, &log, err)
		}
	}
}

func TestFailuresNameTheCause(t *testing.T) {
	for want, c := range map[string]camera{
		"out of decoding order":       {sdp: h265SDP + "a=fmtp:96 sprop-max-don-diff=2\r\n"},
		"sends MPEG-2":                {sdp: "v=0\r\nm=video 0 RTP/AVP 32\r\n"},
		"describes no video":          {sdp: "v=0\r\nm=audio 0 RTP/AVP 0\r\n"},
		"is not a URL":                {sdp: videoSDP[:len(videoSDP)-2] + "#%\r\n"},
		"DESCRIBE with 404":           {answer: answering("DESCRIBE", "404 Not Found")},
		"wants a login":               {answer: answering("DESCRIBE", "401 Unauthorized")},
		"try the transport udp":       {answer: answering("SETUP", "200 OK\r\nTransport: RTP/AVP;server_port=6-7")},
		"too many viewers":            {answer: answering("PLAY", "453 Not Enough Bandwidth")},
		"speaks HTTP":                 {spoil: strings.NewReplacer("RTSP/", "HTTP/")},
		"does not speak RTSP":         {spoil: strings.NewReplacer("RTSP/", "SSH-"), answer: answering("OPTIONS", "200 OK"+hangUp)},
		"over 255 headers or 128 KiB": {spoil: strings.NewReplacer("Content-Length: ", "Content-Length: 999999")},
		"closed the connection":       {answer: answering("PLAY", "200 OK"+hangUp)},
	} {
		if _, err := take(t, c.start(t, nil), 1); err == nil || !strings.Contains(err.Error(), want) || errors.Is(err, io.EOF) {
			t.Errorf("want %s, got %v", want, err)
		}
	}
}
