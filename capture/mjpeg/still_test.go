package mjpeg_test

import (
	"crypto/md5"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/icholy/digest"

	"gantry/capture"
	"gantry/capture/internal/testvideo"
	"gantry/capture/mjpeg"
)

// snapshots is a camera that calls answer with the number of each request, from 1, and never with two at once.
func snapshots(t *testing.T, answer func(n int, w http.ResponseWriter, r *http.Request)) *mjpeg.Source {
	var (
		mu sync.Mutex
		n  int
	)
	source := open(t, serve(t, func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		n++
		answer(n, w, r)
	})+"/snap.cgi?channel=1", url.UserPassword("viewer", password))
	source.Interval = time.Millisecond
	return source
}

func TestStillsAreFetchedAtTheIntervalOnOneConnection(t *testing.T) {
	t.Parallel()
	pictures := [][]byte{testvideo.JPEG(t, 1, 16), testvideo.JPEG(t, 2, 200), testvideo.JPEG(t, 3, 16), testvideo.JPEG(t, 4, 16)}
	var peer string
	source := snapshots(t, func(n int, w http.ResponseWriter, r *http.Request) {
		if n > 1 && r.RemoteAddr != peer || r.RequestURI != "/snap.cgi?channel=1" || r.Header.Get("Cache-Control") != "no-cache" {
			t.Errorf("request %d from %s after %s: %s %v", n, r.RemoteAddr, peer, r.RequestURI, r.Header)
		}
		peer = r.RemoteAddr
		_, _ = w.Write(pictures[(n-1)%len(pictures)])
	})
	source.Interval = 50 * time.Millisecond
	began := time.Now()
	got, err := take(t, source, len(pictures))
	if err != nil || !same(got, pictures) {
		t.Fatalf("%d packets, %v", len(got), err)
	}
	for i, packet := range got {
		if after := packet.Received.Sub(began); after < time.Duration(i)*source.Interval || packet.AfterGap != (i == 0) {
			t.Errorf("picture %d came after %v, after a gap: %v", i, after, packet.AfterGap)
		}
	}
}

func TestStillFramings(t *testing.T) {
	t.Parallel()
	picture, preview := testvideo.JPEG(t, 1, 32), testvideo.JPEG(t, 2, 8)
	const head = "HTTP/1.1 200 OK\r\nContent-Type: image/jpeg\r\nConnection: close\r\n"
	sized := func(length int, body string) http.HandlerFunc {
		return raw(fmt.Sprintf("%sContent-Length: %d\r\n\r\n%s", head, length, body))
	}
	for name, answer := range map[string]http.HandlerFunc{
		"length too large":   sized(len(picture)+500, string(picture)),
		"length too small":   sized(len(picture)-99, string(picture)),
		"length 0":           sized(0, string(picture)),
		"a preview after it": sized(len(picture)+len(preview), string(picture)+string(preview)),
		"body never ended":   raw(head + "\r\n" + string(picture)),
		"wrong type": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "text/plain")
			_, _ = w.Write(picture)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if got, err := take(t, open(t, serve(t, answer), nil), 2); err != nil || !same(got, [][]byte{picture, picture}) {
				t.Errorf("%d packets, %v", len(got), err)
			}
		})
	}
}

func TestKeepAliveIsGivenUpOnACameraThatDropsEachConnection(t *testing.T) {
	t.Parallel()
	picture := testvideo.JPEG(t, 1, 16)
	source := snapshots(t, func(n int, w http.ResponseWriter, r *http.Request) {
		if r.Close != (n > 4) {
			t.Errorf("request %d asks to close: %v", n, r.Close)
		}
		if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
			fmt.Fprintf(conn, "HTTP/1.1 200 OK\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%s", len(picture), picture)
			conn.Close()
		}
	})
	if _, err := take(t, source, 6); err != nil {
		t.Error(err)
	}
}

func TestNoncesAreReusedAndRenewed(t *testing.T) {
	t.Parallel()
	hash := func(parts ...string) string { return fmt.Sprintf("%x", md5.Sum([]byte(strings.Join(parts, ":")))) }
	picture := testvideo.JPEG(t, 1, 16)
	for name, c := range map[string]struct {
		life, changeAfter  int // pictures for each nonce, and before the password changes
		sameNonce          bool
		requests, refusals int
	}{
		"lasting":                    {life: 99, requests: 10},
		"expiring":                   {life: 3, requests: 12, refusals: 2},
		"only its count expires":     {life: 3, sameNonce: true, requests: 12, refusals: 2},
		"one-time":                   {life: 1, requests: 18, refusals: 2},
		"password changed meanwhile": {life: 99, changeAfter: 3, requests: 6, refusals: 2},
	} {
		var nonce, uses, served, requests, refusals int
		_, err := take(t, snapshots(t, func(n int, w http.ResponseWriter, r *http.Request) {
			requests = n
			given, err := digest.ParseCredentials(r.Header.Get("Authorization"))
			if err == nil && uses < c.life && (c.changeAfter == 0 || served < c.changeAfter) && given.Response ==
				hash(hash("viewer", "cam", password), fmt.Sprint(nonce), fmt.Sprintf("%08x", uses+1), given.Cnonce, "auth", hash("GET", r.RequestURI)) {
				uses, served = uses+1, served+1
				_, _ = w.Write(picture)
				return
			}
			if err == nil {
				refusals++
			}
			if uses = 0; !c.sameNonce {
				nonce++
			}
			w.Header().Set("WWW-Authenticate", fmt.Sprintf(`Digest realm="cam", qop="auth", nonce="%d"`, nonce))
			w.WriteHeader(http.StatusUnauthorized)
		}), 9)
		if refused := c.changeAfter > 0; (err != nil) != refused || errors.Is(err, capture.ErrLoginRefused) != refused || requests != c.requests || refusals != c.refusals {
			t.Errorf("%s: %v after %d requests and %d refusals", name, err, requests, refusals)
		}
	}
}

func TestCacheThatIgnoresHeadersIsPassed(t *testing.T) {
	t.Parallel()
	old, fresh := testvideo.JPEG(t, 1, 16), testvideo.JPEG(t, 2, 16)
	cached := map[string]bool{"channel=1": true}
	got, err := take(t, snapshots(t, func(_ int, w http.ResponseWriter, r *http.Request) {
		picture := fresh
		if cached[r.URL.RawQuery] || r.URL.Query().Get("channel") != "1" {
			w.Header().Set("Age", "40")
			picture = old
		}
		cached[r.URL.RawQuery] = true
		_, _ = w.Write(picture)
	}), 3)
	if err != nil || !same(got, slices.Repeat([][]byte{fresh}, 3)) {
		t.Errorf("%d packets, %v", len(got), err)
	}
}

func TestRedirectIsFollowedAnewForEachPicture(t *testing.T) {
	t.Parallel()
	pictures := [][]byte{testvideo.JPEG(t, 1, 16), testvideo.JPEG(t, 2, 16)}
	files := map[string][]byte{}
	got, err := take(t, snapshots(t, func(_ int, w http.ResponseWriter, r *http.Request) {
		if file := files[r.URL.Path]; file != nil {
			_, _ = w.Write(file)
			return
		}
		name := fmt.Sprintf("/%d.jpg", len(files))
		files[name] = pictures[len(files)%2]
		http.Redirect(w, r, name, http.StatusFound)
	}), 2)
	if err != nil || !same(got, pictures) {
		t.Errorf("%d packets, %v", len(got), err)
	}
}

func TestTwoMissesAreRiddenOutAndALastingErrorPageIsQuoted(t *testing.T) {
	t.Parallel()
	picture := testvideo.JPEG(t, 1, 16)
	got, err := take(t, snapshots(t, func(n int, w http.ResponseWriter, _ *http.Request) {
		switch n {
		case 1, 4:
			_, _ = w.Write(picture)
		case 2:
			w.WriteHeader(http.StatusServiceUnavailable)
		case 3:
			_, _ = w.Write(picture[:len(picture)-9])
		case 8:
			t.Error("a fourth try")
		default:
			fmt.Fprint(w, "<html><h1>Sensor fault</h1></html>")
		}
	}), 3)
	if !same(got, [][]byte{picture, picture}) || !got[1].AfterGap || err == nil || !strings.Contains(err.Error(), `says "Sensor fault"`) {
		t.Errorf("%d packets, %v", len(got), err)
	}
}
