package console

import (
	"crypto/sha256"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"gantry/appliance/internal/access"
)

const here = "http://box:8000"

var (
	wall = access.Token{Name: "wall", Role: access.View, SHA256: sha256.Sum256([]byte("wall"))}
	ops  = access.Token{Name: "ops", Role: access.Administer, SHA256: sha256.Sum256([]byte("ops"))}
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type box struct {
	t        *testing.T
	guard    *access.Guard
	sessions *Sessions
	mux      *http.ServeMux
}

func start(t *testing.T, dir string, tokens ...access.Token) *box {
	log := slog.New(slog.DiscardHandler)
	guard, err := access.NewGuard(access.Config{Tokens: tokens}, log)
	check(t, err)
	b := &box{t, guard, OpenSessions(guard, "line3", dir, log), http.NewServeMux()}
	b.sessions.Routes(b.handle)
	return b
}

func (b *box) handle(pattern string, needs access.Role, h http.Handler) {
	b.mux.Handle(pattern, b.guard.Protect("http", needs, h))
}

func (b *box) send(method, url, token string, cookies ...*http.Cookie) *httptest.ResponseRecorder {
	w, r := httptest.NewRecorder(), httptest.NewRequest(method, url, nil)
	if token != "" {
		r.Header.Set("Authorization", "Bearer "+token)
	}
	for _, cookie := range cookies {
		r.AddCookie(cookie)
	}
	b.mux.ServeHTTP(w, r)
	return w
}

func (b *box) logIn(origin, token string) *http.Cookie {
	b.t.Helper()
	cookie, err := http.ParseSetCookie(b.send("POST", origin+"/v1/console/session", token).Header().Get("Set-Cookie"))
	check(b.t, err)
	return cookie
}

func (b *box) expect(role string, cookie *http.Cookie) {
	b.t.Helper()
	if got := b.send("GET", here+"/v1/console/session", "", cookie).Body.String(); !strings.Contains(got, `"login":true`) || !strings.Contains(got, `"role":"`+role+`"`) {
		b.t.Errorf("got %s, want the role %s", got, role)
	}
}

func TestCookies(t *testing.T) {
	b := start(t, t.TempDir(), wall, ops)
	plain, secure := b.logIn(here, "wall"), b.logIn("https://box:8000", "ops")
	if !plain.HttpOnly || plain.SameSite != http.SameSiteStrictMode || plain.Secure || plain.MaxAge <= 0 || !secure.Secure || secure.MaxAge != 0 {
		t.Errorf("got %s and %s", plain, secure)
	}
	if plain.Name == secure.Name || plain.Name == b.logIn("http://box:8010", "wall").Name {
		t.Errorf("%s would be overwritten by a login on another port, or with TLS", plain.Name)
	}
	for name, w := range map[string]*httptest.ResponseRecorder{
		"a wrong token":  b.send("POST", here+"/v1/console/session", "guess"),
		"a cookie alone": b.send("POST", here+"/v1/console/session", "", plain),
		"no tokens":      start(t, t.TempDir()).send("POST", "http://localhost/v1/console/session", "any"),
	} {
		if cookie := w.Header().Get("Set-Cookie"); cookie != "" {
			t.Errorf("%s got %s", name, cookie)
		}
	}
}

func TestWhatEndsASessionEndsItsRequestsForGood(t *testing.T) {
	for name, end := range map[string]func(*box, *http.Cookie){
		"logout":    func(b *box, c *http.Cookie) { b.send("DELETE", here+"/v1/console/session", "", c) },
		"new login": func(b *box, c *http.Cookie) { b.send("POST", here+"/v1/console/session", "wall", c) },
		"revocation": func(b *box, _ *http.Cookie) {
			check(t, b.guard.Update(access.Config{Tokens: []access.Token{wall}}))
			b.sessions.Sweep()
			check(t, b.guard.Update(access.Config{Tokens: []access.Token{wall, ops}}))
		},
		"crowding": func(b *box, _ *http.Cookie) {
			for range maxSessions {
				time.Sleep(time.Second)
				b.logIn(here, "ops")
			}
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			dir, ended := t.TempDir(), false
			b := start(t, dir, wall, ops)
			other, cookie := b.logIn(here, "wall"), b.logIn(here, "ops")
			b.handle("GET /socket", access.View, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
				end(b, cookie)
				synctest.Wait()
				ended = r.Context().Err() != nil
			}))
			if b.send("GET", here+"/socket", "", cookie); !ended {
				t.Errorf("%s: the request goes on", name)
			}
			for _, b := range []*box{b, start(t, dir, wall, ops)} {
				b.expect("none", cookie)
				b.expect("view", other)
			}
		})
	}
}

func TestASessionInUseOutlastsTimeAndRestarts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		b := start(t, dir, wall, ops)
		display, engineer := b.logIn(here, "wall"), b.logIn(here, "ops")
		time.Sleep(administratorIdle - time.Second)
		b.expect("administer", engineer)
		b.expect("view", display)
		for range 5 {
			time.Sleep(viewerIdle - time.Second)
			b.expect("view", display)
			b.expect("none", engineer)
			b = start(t, dir, wall, ops)
		}
		time.Sleep(viewerIdle + time.Second)
		b.expect("none", display)
	})
}

func TestTheStoredSessions(t *testing.T) {
	sample, err := os.ReadFile("testdata/sessions-v1.json")
	check(t, err)
	for text, role := range map[string]string{
		string(sample): "view", string(sample[:50]): "none", strings.Replace(string(sample), `"version":1`, `"version":2`, 1): "none",
	} {
		synctest.Test(t, func(t *testing.T) { // whose clock starts in 2000
			dir := t.TempDir()
			check(t, os.WriteFile(sessionsPath(dir), []byte(text), 0o600))
			b := start(t, dir, wall)
			cookie := b.logIn(here, "wall")
			b.expect("view", cookie)
			if stored, err := os.ReadFile(sessionsPath(dir)); err != nil || strings.Contains(string(stored), cookie.Value) {
				t.Errorf("the file holds %s (%v)", stored, err)
			}
			cookie.Value = "SAMPLE"
			b.expect(role, cookie)
		})
	}
}

func TestLoginWorksWithoutADisk(t *testing.T) {
	b := start(t, t.TempDir()+"/missing", wall)
	b.expect("view", b.logIn(here, "wall"))
}
