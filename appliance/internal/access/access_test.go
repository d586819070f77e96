package access

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"gantry/appliance/internal/testbroker"
)

var (
	scada = Token{"scada", View, sha256.Sum256([]byte("scada: secret é"))}
	ops   = Token{"ops", Administer, sha256.Sum256([]byte("ops-secret"))}
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// watched gives a guard whose Watch runs until the test ends.
func watched(t *testing.T, config Config) (*Guard, *testbroker.Log) {
	log := &testbroker.Log{}
	g, err := NewGuard(config, slog.New(slog.NewTextHandler(log, nil)))
	check(t, err)
	go g.Watch(t.Context())
	return g, log
}

func post(headers ...string) *http.Request {
	r := httptest.NewRequest(http.MethodPost, "/act?token=ops-secret&access_token=ops-secret", nil)
	for i := 0; i < len(headers); i += 2 {
		r.Header.Add(headers[i], headers[i+1])
	}
	return r
}

func expect(t *testing.T, g *Guard, needs Role, r *http.Request, status int, text string) http.Header {
	t.Helper()
	w := httptest.NewRecorder()
	g.Protect("http", needs, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name, role := Caller(r.Context())
		fmt.Fprint(w, name, "/", role)
	})).ServeHTTP(w, r)
	if w.Code != status || !strings.Contains(w.Body.String(), text) {
		t.Errorf("%v: got %d %s, want %d %s", r.Header, w.Code, w.Body, status, text)
	}
	return w.Header()
}

func basic(login string) string { return "Basic " + base64.StdEncoding.EncodeToString([]byte(login)) }

func TestWaysToShowAToken(t *testing.T) {
	g, log := watched(t, Config{Tokens: []Token{scada, ops}})
	for header, caller := range map[string]string{
		"Bearer ops-secret": "ops/administer", "bearer  ops-secret ": "ops/administer",
		basic("anyone:scada: secret é"): "scada/view", basic(":ops-secret"): "ops/administer",
	} {
		expect(t, g, View, post("Authorization", header), 200, caller)
	}
	for header, advice := range map[string]string{
		"ops-secret": "holds no token", "Bearer": "holds no token", "Basic !": "holds no token", basic("ops-secret:"): "as the password",
		"Bearer ops-secre": "not in server.tokens", fmt.Sprintf("Bearer %x", ops.SHA256): "not its sha256",
	} {
		expect(t, g, View, post("Authorization", header), 401, advice)
		expect(t, g, None, post("Authorization", header), 200, "/none")
	}
	expect(t, g, View, post("Authorization", "Bearer ops-secret", "Authorization", "Bearer other"), 401, "send it once")
	if challenges := expect(t, g, View, post(), 401, "URL is not read").Values("WWW-Authenticate"); len(challenges) != 2 {
		t.Errorf("want Bearer and Basic: %q", challenges)
	}
	if strings.Contains(log.String(), "secre") {
		t.Errorf("a token is in the log:\n%s", log)
	}
}

func TestASessionLastsAsLongAsItsToken(t *testing.T) {
	g, _ := watched(t, Config{Tokens: []Token{scada, ops}})
	var opened [sha256.Size]byte
	g.Protect("http", View, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		opened, _ = TokenHash(r.Context())
	})).ServeHTTP(httptest.NewRecorder(), post("Authorization", "Bearer ops-secret"))
	g.UseSessions(func(r *http.Request) *Session {
		return map[string]*Session{"session=1": {opened, t.Context()}}[r.Header.Get("Cookie")]
	})

	expect(t, g, Administer, post("Cookie", "session=1", "Sec-Fetch-Site", "same-origin"), 200, "ops/administer")
	expect(t, g, View, post("Cookie", "session=1", "Sec-Fetch-Site", "cross-site"), 403, "another site")
	expect(t, g, Administer, post("Authorization", basic(":ops-secret"), "Sec-Fetch-Site", "cross-site"), 403, "another site")
	expect(t, g, Administer, post("Authorization", "Bearer ops-secret", "Sec-Fetch-Site", "cross-site"), 200, "ops")
	if challenges := expect(t, g, View, post("Cookie", "session=2", "Sec-Fetch-Mode", "cors"), 401, "").Values("WWW-Authenticate"); len(challenges) != 1 {
		t.Errorf("a page's request would bring up the login box: %q", challenges)
	}
	check(t, g.Update(Config{Tokens: []Token{scada}}))
	expect(t, g, View, post("Cookie", "session=1"), 401, "")
}

func TestWithoutTokensOnlyLoopbackIsOpen(t *testing.T) {
	g, _ := watched(t, Config{})
	arrivedAt := func(ip string) *http.Request {
		return post().WithContext(context.WithValue(t.Context(), http.LocalAddrContextKey, &net.TCPAddr{IP: net.ParseIP(ip)}))
	}
	expect(t, g, Administer, arrivedAt("::1"), 200, "/administer")
	expect(t, g, View, arrivedAt("192.0.2.1"), 403, "server.open")
	check(t, g.Update(Config{Open: true}))
	expect(t, g, Administer, arrivedAt("192.0.2.1"), 200, "/administer")
}

func TestAnUpdateEndsTheRequestsThatLostTheirRight(t *testing.T) {
	both := Config{Tokens: []Token{scada, ops}}
	for name, c := range map[string]struct {
		before, after Config
		ends          bool
	}{
		"unchanged":   {both, both, false},
		"renamed":     {both, Config{Tokens: []Token{{"other", Administer, ops.SHA256}}}, false},
		"removed":     {both, Config{Tokens: []Token{scada}}, true},
		"demoted":     {both, Config{Tokens: []Token{{"ops", View, ops.SHA256}}}, true},
		"locked":      {Config{}, both, true},
		"still open":  {Config{Open: true}, Config{Open: true}, false},
		"closed":      {Config{Open: true}, Config{}, true},
		"bad TLS":     {both, Config{Tokens: []Token{scada}, TLS: TLS{CertFile: "alone.pem"}}, false},
		"given twice": {both, Config{Tokens: []Token{scada, scada}}, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			g, _ := watched(t, c.before)
			g.Protect("http", View, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
				err := g.Update(c.after)
				if synctest.Wait(); (r.Context().Err() != nil) != c.ends {
					t.Errorf("%s: the update gave %v, and the request has %v", name, err, r.Context().Err())
				}
			})).ServeHTTP(httptest.NewRecorder(), post("Authorization", "Bearer ops-secret"))
		})
	}
}

func TestRefusalsAreFolded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, log := watched(t, Config{Tokens: []Token{ops}})
		for i := range 1000 {
			r := post()
			r.RemoteAddr = fmt.Sprintf("192.0.2.%d:%d", i%100, i)
			expect(t, g, View, r, 401, "")
		}
		time.Sleep(3 * foldPeriod)
		if text := log.String(); strings.Count(text, "\n") != 2*(maxFolds+1) || strings.Count(text, " times=9\n") != maxFolds || !strings.Contains(text, " times=679\n") {
			t.Errorf("the log has:\n%s", text)
		}
	})
}
