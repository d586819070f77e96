package onvif

import (
	"context"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
)

func discover(t testing.TB, o Options) Result {
	t.Helper()
	result, err := Discover(t.Context(), o)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func askOne(t testing.TB, address string) Device {
	t.Helper()
	return discover(t, Options{Addresses: []string{address}, Username: user, Password: secret}).Devices[0]
}

func chosen(d Device) string {
	if len(d.Cameras) == 0 {
		return "nothing: " + d.Error
	}
	return d.Cameras[0].Profiles[0].URL
}

const subStream = "rtsp://127.0.0.1:554/sub&1"

func TestPasswordDigestVector(t *testing.T) {
	nonce := []byte{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}
	if got := passwordDigest(nonce, "2025-01-02T03:04:05Z", "p@ss"); got != "nLqLkm01BWJq+O6OZpnmS6q6RQw=" {
		t.Error(got)
	}
}

func TestKindsOfCamera(t *testing.T) {
	for name, m := range map[string]*mock{
		"open":                           {},
		"token":                          {token: true},
		"token, clock decades behind":    {token: true, clock: -25 * 8766 * time.Hour},
		"token, clock only in Date":      {token: true, clock: 3 * time.Hour, lockedClock: true},
		"token, though it offers Digest": {token: true, offer: "MD5"},
		"Digest MD5":                     {digest: true, offer: "MD5"},
		"Digest SHA-256":                 {digest: true, offer: "SHA-256"},
		"Digest, each nonce once":        {digest: true, offer: "MD5", oneUseNonce: true},
		"Media2":                         {token: true, media2: true},
		"Media2 alone":                   {token: true, media2: true, old: true},
		"no GetServices":                 {token: true, old: true},
		"behind a port forward":          {token: true, mediaAt: "http://127.0.0.9:1", streamAt: "rtsp://127.0.0.9:554"},
		"no idea of its address":         {token: true, mediaAt: "http://0.0.0.0:1", streamAt: "rtsp://0.0.0.0:554"},
		"login in the stream's address":  {token: true, streamAt: "rtsp://viewer:" + secret + "@127.0.0.1:554"},
	} {
		t.Run(name, func(t *testing.T) {
			d := askOne(t, m.start(t))
			if chosen(d) != subStream || len(d.Cameras) != 1 || len(d.Cameras[0].Profiles) != 3 {
				t.Fatalf("%+v", d)
			}
			if d.Cameras[0].Name != "dock-door-127-0-0-1" || d.Model != "C 1" || (time.Duration(d.ClockOffsetSeconds)*time.Second-m.clock).Abs() > time.Minute {
				t.Errorf("%+v", d)
			}
			if _, failed := m.counts(); failed > 1 || failed == 1 && m.digest == (m.offer != "") {
				t.Errorf("%d logins failed", failed)
			}
		})
	}
}

func TestWrongPasswordCannotLockTheAccount(t *testing.T) {
	for name, m := range map[string]*mock{
		"token":            {token: true, media2: true},
		"both":             {token: true, digest: true, offer: "MD5", media2: true},
		"always stale":     {digest: true, offer: "MD5", alwaysStale: true},
		"words of its own": {token: true, media2: true, refusal: "Nope"},
	} {
		address := m.start(t)
		result := discover(t, Options{Addresses: []string{address, "http://" + address + "/"}, Username: user, Password: "wrong"})
		if _, failed := m.counts(); failed < 1 || failed > 2 || len(result.Devices) != 1 || !result.Devices[0].NeedsLogin {
			t.Errorf("%s: %d logins failed: %+v", name, failed, result)
		}
	}
	m := &mock{token: true}
	d := discover(t, Options{Addresses: []string{m.start(t)}}).Devices[0]
	if _, failed := m.counts(); failed != 0 || !d.NeedsLogin {
		t.Errorf("with no login, %d failed: %+v", failed, d)
	}
}

func TestNoOtherHostIsContacted(t *testing.T) {
	other := &mock{t: t}
	listener, err := net.Listen("tcp", "127.0.0.2:0")
	if err != nil {
		t.Fatal(err)
	}
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: other}}
	server.Start()
	defer server.Close()
	t.Setenv("HTTP_PROXY", server.URL)

	if d := askOne(t, (&mock{token: true, mediaAt: server.URL}).start(t)); chosen(d) != subStream {
		t.Errorf("%+v", d)
	}
	redirect := httptest.NewServer(http.RedirectHandler(server.URL+devicePath, http.StatusTemporaryRedirect))
	defer redirect.Close()
	if d := askOne(t, redirect.URL); !strings.Contains(d.Error, "redirects to "+server.URL) {
		t.Errorf("%+v", d)
	}
	// Go uses no proxy for loopback in any case, so the requests above cannot show this.
	if requests, _ := other.counts(); requests != 0 || newClient(Options{}).transport.Proxy != nil {
		t.Errorf("%d requests reached the other host, or a proxy is set", requests)
	}
}

func TestMediaServiceOnAnotherPort(t *testing.T) {
	media := &mock{token: true, profiles: []mockProfile{{"apart", "s", "H264", 640, 480, 5}}}
	if d := askOne(t, (&mock{token: true, mediaAt: "http://" + media.start(t)}).start(t)); chosen(d) != "rtsp://127.0.0.1:554/apart" {
		t.Errorf("%+v", d)
	}
}

func TestHTTPS(t *testing.T) {
	server := httptest.NewUnstartedServer(&mock{t: t, mediaAt: "http://127.0.0.1:1"})
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	if d := askOne(t, server.URL); !strings.Contains(d.Error, "--skip-verify") {
		t.Errorf("%+v", d)
	}
	if d := discover(t, Options{Addresses: []string{server.URL}, SkipVerify: true}).Devices[0]; chosen(d) != subStream {
		t.Errorf("%+v", d)
	}
}

func TestBadRepliesEndInAnErrorAndSpareTheOthers(t *testing.T) {
	for want, body := range map[string]string{
		"no SOAP message":   "<html>Welcome</html>",
		"no complete SOAP":  soap("", "")[:150],
		"not ONVIF's":       soap("", "<Hello/>"),
		"nested more than":  soap("", strings.Repeat("<a>", 100)),
		"more than 100000":  soap("", strings.Repeat("<a/>", maxElements)),
		"larger than 4 MiB": soap("", strings.Repeat(" ", maxReplyBytes)),
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, body) }))
		devices := discover(t, Options{Addresses: []string{server.URL, (&mock{}).start(t)}, Timeout: totalTimeout}).Devices
		server.Close()
		if !strings.Contains(devices[0].Error, want) || chosen(devices[1]) != subStream {
			t.Errorf("want %q: %+v", want, devices)
		}
	}
}

func TestSilentDevice(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0") // never accepts
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	o := Options{Addresses: []string{listener.Addr().String()}, Timeout: 50 * time.Millisecond}
	if d := discover(t, o).Devices[0]; !strings.Contains(d.Error, "no complete answer in 50ms") {
		t.Errorf("%+v", d)
	}
	ctx, cancel := context.WithCancel(t.Context())
	time.AfterFunc(20*time.Millisecond, cancel)
	o.Timeout = totalTimeout
	if _, err := Discover(ctx, o); !errors.Is(err, context.Canceled) {
		t.Error(err)
	}
}

func TestChoiceOfProfile(t *testing.T) {
	for want, profiles := range map[string][]mockProfile{
		"1080 H265":    {{"4k", "s", "H264", 3840, 2160, 25}, {"cif", "s", "H264", 352, 288, 25}, {"1080", "s", "H265", 1920, 1080, 25}},
		"largest H264": {{"qcif", "s", "H264", 176, 144, 25}, {"largest", "s", "H264", 352, 288, 25}},
		"fast H264":    {{"slow", "s", "H264", 640, 480, 1}, {"fast", "s", "H264", 1280, 720, 10}},
		"video H264":   {{"jpeg", "s", "JPEG", 640, 480, 25}, {"video", "s", "H264", 1280, 720, 25}},
		"jpeg JPEG":    {{"old", "s", "MPV4-ES", 640, 480, 25}, {"jpeg", "s", "JPEG", 320, 240, 25}},
		"older H264":   {{"newer", "s", "H265", 360, 640, 25}, {"older", "s", "H264", 360, 640, 25}, {"big", "s", "H264", 1080, 1920, 25}},
	} {
		d := askOne(t, (&mock{media2: true, profiles: profiles}).start(t))
		if len(d.Cameras) != 1 || d.Cameras[0].Profiles[0].Token+" "+d.Cameras[0].Profiles[0].Encoding != want {
			t.Errorf("want %s: %+v", want, d)
		}
	}
	if d := askOne(t, (&mock{profiles: []mockProfile{{"old", "s", "MPEG4", 640, 480, 25}}}).start(t)); !strings.Contains(d.Error, "sends MPEG4") {
		t.Errorf("%+v", d)
	}
}
