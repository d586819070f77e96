package finder

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"gantry/appliance/internal/access"
	"gantry/appliance/internal/sources"
	"gantry/internal/testenv"
	"gantry/pipeline/decode"
)

const (
	// secret is in every password, and private in whatever a server says. Neither may be in any answer.
	secret, private = "s3cr3t", "payroll"
	password        = secret + "@#%: 007"
)

func TestMain(m *testing.M) {
	testenv.Libraries()
	net.DefaultResolver = &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		return nil, errors.New("tests ask no name server")
	}}
	goleak.VerifyTestMain(m)
}

func newFinder() *Finder {
	f := New(Options{
		Inherited: func(url string) sources.Config { return sources.Config{URL: url} },
		GPU:       func() *decode.GPU { return nil }, Log: slog.New(slog.DiscardHandler),
	})
	f.probeTimeout, f.rateTimeout = time.Minute, time.Minute // the machine may be busy
	return f
}

func post(ctx context.Context, t *testing.T, f *Finder, route string, request, answer any) int {
	t.Helper()
	mux := http.NewServeMux()
	f.Routes(func(pattern string, needs access.Role, h http.Handler) {
		if needs != access.Administer {
			t.Errorf("%s is open to %v", pattern, needs)
		}
		mux.Handle(pattern, h)
	})
	body, _ := json.Marshal(request)
	r, w := httptest.NewRequestWithContext(ctx, http.MethodPost, "/v1/console/"+route, bytes.NewReader(body)), httptest.NewRecorder()
	r.Header.Set("Content-Type", "application/json")
	mux.ServeHTTP(w, r)
	if text := w.Body.String(); strings.Contains(text, secret) || strings.Contains(text, private) {
		t.Errorf("the answer gives something away: %s", text)
	}
	if err := json.Unmarshal(w.Body.Bytes(), answer); err != nil {
		t.Error(err)
	}
	return w.Code
}

func try(t *testing.T, f *Finder, request probeRequest) (result outcome) {
	t.Helper()
	if code := post(t.Context(), t, f, "probe", request, &result); code != http.StatusOK {
		t.Fatalf("status %d", code)
	}
	return result
}

func expectFailure(t *testing.T, result outcome, code string) {
	t.Helper()
	if result.OK || result.Code != code || result.Problem == "" || result.Advice == "" || result.Picture != nil {
		t.Errorf("want %s with words and no picture, got ok=%v and %+v", code, result.OK, result.finding)
	}
}

func serve(t *testing.T, start func(*httptest.Server), handler http.HandlerFunc) *httptest.Server {
	server := httptest.NewUnstartedServer(handler)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	start(server)
	t.Cleanup(server.Close)
	return server
}

func web(t *testing.T, handler http.HandlerFunc) string {
	return serve(t, (*httptest.Server).Start, handler).Listener.Addr().String()
}

// closedPort is the client's end of an open connection, so that no other test can come to listen on it.
func closedPort(t *testing.T) string {
	conn, err := net.Dial("tcp", web(t, http.NotFound))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return conn.LocalAddr().String()
}
