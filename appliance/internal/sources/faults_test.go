package sources

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"gantry/capture"
)

func TestOldTLSNeedsAPinnedOrUncheckedCertificate(t *testing.T) {
	for name, served := range map[string]*tls.Config{
		"TLS 1.0":    {MinVersion: tls.VersionTLS10, MaxVersion: tls.VersionTLS10},
		"RSA cipher": {MaxVersion: tls.VersionTLS12, CipherSuites: []uint16{tls.TLS_RSA_WITH_AES_128_CBC_SHA}},
	} {
		server := httptest.NewUnstartedServer(http.NotFoundHandler())
		server.Config.ErrorLog, server.TLS = log.New(io.Discard, "", 0), served
		server.StartTLS()
		for _, trust := range []Trust{{}, {SkipVerify: true}, {Fingerprint: fmt.Sprintf("%x", sha256.Sum256(server.Certificate().Raw))}} {
			for scheme, want := range map[string]string{"rtsps://": "speaks HTTP", "https://": "404"} {
				source, err := Open(Config{URL: scheme + server.Listener.Addr().String() + "/live", Trust: trust}, nil)
				if err != nil {
					t.Fatal(err)
				}
				if trust == (Trust{}) {
					want = "only with a fingerprint or skip_verify"
				}
				if err := source.Stream(t.Context(), func(capture.Packet) {}); !strings.Contains(fmt.Sprint(err), want) {
					t.Errorf("%s, %s with %+v: want %s, got %v", name, scheme, trust, want, err)
				}
			}
		}
		server.Close()
	}
}

// After a first picture, failed requests are logged by the source itself, and the third ends it.
func TestPasswordThatTheCameraRepeatsIsInNoLogOrError(t *testing.T) {
	t.Parallel()
	const picture = "\xff\xd8\xff\xc0\x00\x02\xff\xda\x00\x02scan\xff\xd9"
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch requests.Add(1) {
		case 1:
			fmt.Fprint(w, picture)
		case 2:
			w.Header().Set("Location", "http://u:hunter2@[bad"+r.RequestURI)
			w.WriteHeader(http.StatusFound)
		default:
			fmt.Fprintf(w, "No such user: hunter2 or %s in %s", r.FormValue("pwd"), r.RequestURI)
		}
	}))
	defer server.Close()
	var logged strings.Builder
	source, err := Open(Config{URL: server.URL + "/snap?pwd=opensesame", Username: "u", Password: "hunter2", Interval: time.Millisecond},
		slog.New(slog.NewTextHandler(&logged, nil)))
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	err = source.Stream(ctx, func(capture.Packet) {})
	for _, text := range []string{logged.String(), fmt.Sprint(err)} {
		if !strings.Contains(text, "No such user") || strings.Contains(text, "hunter2") || strings.Contains(text, "opensesame") {
			t.Error(text)
		}
	}
}

func TestLogin(t *testing.T) {
	for address, want := range map[string]string{
		"rtsp://u:pa/ss@192.0.2.1/live": "u:pa%2Fss", "http://u@camera/": "u", "http://u:@camera/": "u:",
		"rtsp://192.0.2.1/a@b": "", "clips/a:b@c.mp4": "", "file:///a:b@c": "",
	} {
		if got := Login(address).String(); got != want {
			t.Errorf("%s: got %q, want %q", address, got, want)
		}
	}
}
