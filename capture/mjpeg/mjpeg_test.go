package mjpeg_test

import (
	"bytes"
	"context"
	"crypto/md5"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/icholy/digest"
	"go.uber.org/goleak"

	"gantry/capture"
	"gantry/capture/internal/testvideo"
	"gantry/capture/mjpeg"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	multipart = "HTTP/1.1 200 OK\r\nContent-Type: multipart/x-mixed-replace; boundary=B\r\n\r\n"
	password  = "#@:/?!^,["
)

// raw writes a response byte for byte, and then says nothing more until the client leaves.
func raw(response string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		conn, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		defer conn.Close()
		fmt.Fprint(conn, response)
		_, _ = io.Copy(io.Discard, conn)
	}
}

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func open(t *testing.T, address string, user *url.Userinfo) *mjpeg.Source {
	parsed, err := url.Parse(address)
	if err != nil {
		t.Fatal(err)
	}
	parsed.User = user
	return &mjpeg.Source{URL: parsed}
}

// take returns the first n packets, or fewer and the error.
func take(t *testing.T, source *mjpeg.Source, n int) (packets []capture.Packet, err error) {
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	err = source.Stream(ctx, func(packet capture.Packet) {
		if packets = append(packets, packet); len(packets) == n {
			cancel()
		}
	})
	if len(packets) == n {
		return packets, nil
	}
	return packets, err
}

// The camera falls silent right after the last picture's last byte, so a reader that is a frame late fails.
func TestFramings(t *testing.T) {
	pictures := [][]byte{testvideo.JPEG(t, 1, 64), testvideo.JPEG(t, 2, 400), testvideo.JPEG(t, 3, 32)}
	const standard = "--B\r\nContent-Type: image/jpeg\r\nContent-Length: LENGTH\r\n\r\n"
	for name, c := range map[string]struct {
		head, before, after string
		lengthError         int
	}{
		"standard":                   {multipart, standard, "\r\n", 0},
		"M1 dashes in the boundary":  {"HTTP/1.0 200 OK\r\ncontent-type: multipart/x-mixed-replace; boundary=--B\r\n\r\n", "--B\r\nContent-length: LENGTH\r\nContent-type: image/jpeg\r\n\r\n", "\r\n", 0},
		"M2 quoted boundary":         {strings.Replace(multipart, " boundary=B", `boundary="B"`, 1), standard, "\r\n", 0},
		"another boundary":           {strings.Replace(multipart, "=B", "=other", 1), standard, "", 0},
		"M3 no opening delimiter":    {multipart, standard[5:], "\r\n--B\r\n", 0},
		"M4 no length":               {multipart, "--B\r\nContent-Type: image/jpeg\r\n\r\n", "\r\n", 0},
		"M5 length 2 over":           {multipart, standard, "\r\n", 2},
		"M5 length 500 over":         {multipart, standard, "\r\n", 500},
		"M5 length absurd":           {multipart, standard, "\r\n", 1 << 50},
		"M5 length short":            {multipart, standard, "\r\n", -300},
		"M5 length 0":                {multipart, strings.Replace(standard, "LENGTH", "0", 1), "\r\n", 0},
		"J2 zeros after the picture": {multipart, standard, strings.Repeat("\x00", 96) + "\r\n", 96},
		"M6 bare line feeds":         {strings.ReplaceAll(multipart, "\r", ""), strings.ReplaceAll(standard, "\r", ""), "\n", 0},
		"J2 junk after the picture":  {multipart, standard, strings.Repeat("\x00\xff\xd9\xff", 128) + "\xff\r\n", 513},
		"text parts between":         {multipart, "--B\r\nContent-Type: text/plain\r\n\r\nmotion=1\r\n" + standard, "\r\n", 0},
		"pictures end to end":        {"HTTP/1.0 200 OK\r\nContent-Type: image/jpeg\r\n\r\n", "", "", 0},
	} {
		t.Run(name, func(t *testing.T) {
			response := c.head
			for _, picture := range pictures {
				response += strings.Replace(c.before, "LENGTH", fmt.Sprint(len(picture)+c.lengthError), 1) + string(picture) + c.after
			}
			got, err := take(t, open(t, serve(t, raw(strings.TrimSuffix(response, c.after))), nil), len(pictures))
			if err != nil {
				t.Fatal(err)
			}
			for i, packet := range got {
				if !bytes.Equal(packet.Data, pictures[i]) || packet.AfterGap != (i == 0) || !packet.Keyframe || packet.Codec != capture.JPEG {
					t.Errorf("picture %d: %d bytes of %d, after gap %v", i, len(packet.Data), len(pictures[i]), packet.AfterGap)
				}
			}
		})
	}
}

func TestT2SilenceAtAnyStepEndsTheConnection(t *testing.T) {
	part := "--B\r\n\r\n" + string(testvideo.JPEG(t, 1, 64))
	for _, said := range []string{"", multipart[:20], multipart, multipart + part[:len(part)/2], multipart + part} {
		ctx, cancel := context.WithCancelCause(t.Context())
		capture.Supervise(ctx, open(t, serve(t, raw(said)), nil), capture.Options{PictureTimeout: 50 * time.Millisecond, Deliver: func(capture.Packet) {}, Ended: cancel})
		if err := context.Cause(ctx); !strings.Contains(err.Error(), "no picture") {
			t.Errorf("after %d bytes: %v", len(said), err)
		}
	}
}

// guarded is a camera that takes only Digest, over the path with its query, with a nonce for each connection.
func guarded(t *testing.T, failures *atomic.Int32) http.HandlerFunc {
	hash := func(parts ...string) string { return fmt.Sprintf("%x", md5.Sum([]byte(strings.Join(parts, ":")))) }
	stream := raw(multipart + string(testvideo.JPEG(t, 1, 16)))
	return func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/moved" {
			http.Redirect(w, r, r.URL.Query().Get("to"), http.StatusFound)
			return
		}
		header := r.Header.Get("Authorization")
		given, err := digest.ParseCredentials(header)
		if err == nil && given.Response == hash(hash("viewer", "Login to X", password), r.RemoteAddr, "00000001", given.Cnonce, "auth", hash("GET", r.RequestURI)) {
			stream(w, r)
			return
		}
		if header != "" {
			failures.Add(1)
		}
		w.Header().Set("WWW-Authenticate", `Digest realm="Login to X", qop="auth", nonce="`+r.RemoteAddr+`", opaque=""`)
		w.WriteHeader(http.StatusUnauthorized)
	}
}

func TestA1DigestLogin(t *testing.T) {
	right := url.UserPassword("viewer", password)
	for name, c := range map[string]struct {
		path     string
		user     *url.Userinfo
		refused  bool
		failures int32
	}{
		"right":                    {"/video.cgi?channel=1&name=a%20b", right, false, 0},
		"wrong, and tried once":    {"/video", url.UserPassword("viewer", "guess"), true, 1},
		"none":                     {"/video", nil, true, 0},
		"redirect":                 {"/moved?to=/video", right, false, 0},
		"redirect to another host": {"/moved?to=http://localhost:PORT/video", right, true, 0},
	} {
		var failures atomic.Int32
		address := serve(t, guarded(t, &failures))
		port := address[strings.LastIndex(address, ":")+1:]
		_, err := take(t, open(t, address+strings.Replace(c.path, "PORT", port, 1), c.user), 1)
		if (err != nil) != c.refused || errors.Is(err, capture.ErrLoginRefused) != c.refused || failures.Load() != c.failures {
			t.Errorf("%s: %v after %d failures", name, err, failures.Load())
		}
	}
}

func TestA2BasicLoginWithPunctuationAfterAChallengeWhoseBodyNeverEnds(t *testing.T) {
	stream := raw(multipart + string(testvideo.JPEG(t, 1, 16)))
	address := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if name, given, _ := r.BasicAuth(); name == "viewer" && given == password {
			stream(w, r)
		} else {
			raw("HTTP/1.0 401 No\r\nWWW-Authenticate: Basic realm=cam\r\n\r\nlog in")(w, r)
		}
	})
	if _, err := take(t, open(t, address, url.UserPassword("viewer", password)), 1); err != nil {
		t.Error(err)
	}
}

func TestFailuresNameTheCause(t *testing.T) {
	body := func(kind, content string) string {
		return serve(t, raw(fmt.Sprintf("HTTP/1.1 200 OK\r\nContent-Type: %s\r\nContent-Length: %d\r\n\r\n%s", kind, len(content), content)))
	}
	untrusted := httptest.NewUnstartedServer(http.NotFoundHandler())
	untrusted.Config.ErrorLog = log.New(io.Discard, "", 0)
	untrusted.StartTLS()
	defer untrusted.Close()
	picture := string(testvideo.JPEG(t, 1, 16))
	for want, address := range map[string]string{
		"404 Not Found":                            serve(t, http.NotFound),
		"login refused":                            serve(t, raw("HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n")),
		`"text/html" with no`:                      body("text/html", "<html>"),
		`"video/h264" with no`:                     serve(t, raw("HTTP/1.0 200 OK\r\nContent-Type: video/H264\r\n\r\n"+strings.Repeat("\x00\x00\x01\x41", 1<<16))),
		`says "Error No signal & no light"`:        body("text/html", "<style>p{}</style><title>Error</title>\n<p>No signal &amp; no light</p>"),
		"login failed":                             body("image/jpeg", `{"detail": "login failed"}`),
		`"image/png" with no JPEG pictures in it;`: body("image/png", "\x89PNG\r\n\x1a\n\x00"),
		"answer is empty":                          body("image/jpeg", ""),
		"cut off":                                  body("image/jpeg", picture[:len(picture)-9]),
		"closed the connection": serve(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "multipart/x-mixed-replace")
			w.Header().Set("Connection", "close")
			fmt.Fprint(w, picture)
		}),
		"speaks RTSP":         serve(t, raw("RTSP/1.0 400 Bad Request\r\n\r\n")),
		"redirects more than": serve(t, func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, "/again", http.StatusFound) }),
		"certificate":         untrusted.URL,
	} {
		_, err := take(t, open(t, address+"/?pwd=hunter2", nil), 2)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") || errors.Is(err, io.EOF) {
			t.Errorf("want %s, got %v", want, err)
		}
	}
}
