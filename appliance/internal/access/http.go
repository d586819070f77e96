package access

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// discardTimeout is how long a refused client gets to finish sending. Most read the answer only then.
const discardTimeout = 5 * time.Second

// Session is a browser's login.
type Session struct {
	// Token is the hash of the token that it was opened with.
	Token [sha256.Size]byte
	// Lasts ends the session's requests when it ends.
	Lasts context.Context
}

// Sessions finds the session of a request's cookie, or nil.
type Sessions func(*http.Request) *Session

// UseSessions lets HTTP requests without an Authorization header in by their session. A page logs in by sending its token
// to a route that needs View, which keeps TokenHash with the session. The session then lasts no longer than the token.
func (g *Guard) UseSessions(sessions Sessions) { g.sessions.Store(&sessions) }

// TokenHash is the hash of Caller's token, if it showed one.
func TokenHash(ctx context.Context) (hash [sha256.Size]byte, found bool) {
	if c, guarded := ctx.Value(callKey{}).(*call); guarded {
		hash = c.caller.SHA256
	}
	return hash, hash != [sha256.Size]byte{}
}

// TokenLife ends when the token with this hash is removed or demoted.
func (g *Guard) TokenLife(hash [sha256.Size]byte) (life context.Context, found bool) {
	token, found := g.policy.Load().find(hash)
	return token.valid, found
}

// Protect lets only callers with the role reach next, and logs the call if that is Administer. The request's context
// ends if its token is revoked or its session ends. Other sites' pages are kept out. server is the port's name in logs and metrics.
func (g *Guard) Protect(server string, needs Role, next http.Handler) http.Handler {
	if g == nil {
		return next
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		confine(w.Header())
		c := g.callOf(server, needs, r)
		refused := g.admit(c)
		if refused == nil {
			refused = g.policy.Load().checkSite(c, r)
		}
		if refused != nil {
			g.record.refusal(c, refused)
			refuse(w, r, refused)
			return
		}
		ctx, cancel := context.WithCancel(context.WithValue(r.Context(), callKey{}, c))
		defer cancel()
		defer g.onRevocation(c, cancel)()
		if c.session != nil {
			defer context.AfterFunc(c.session.Lasts, cancel)()
		}
		if c.needs != Administer {
			next.ServeHTTP(w, r.WithContext(ctx))
			return
		}
		answer, outcome := &statusWriter{ResponseWriter: w}, "aborted"
		defer func() { g.record.act(c, outcome) }()
		next.ServeHTTP(answer, r.WithContext(ctx))
		status := cmp.Or(answer.status, http.StatusOK)
		outcome = strconv.Itoa(status) + " " + http.StatusText(status)
	})
}

func (g *Guard) callOf(server string, needs Role, r *http.Request) *call {
	c := &call{server: server, act: r.Method + " " + r.URL.Path, address: r.RemoteAddr, needs: needs, authorization: r.Header["Authorization"]}
	c.local, _ = r.Context().Value(http.LocalAddrContextKey).(net.Addr)
	if sessions := g.sessions.Load(); sessions != nil && len(c.authorization) == 0 {
		c.session = (*sessions)(r)
	}
	return c
}

// refuse answers first, and only then drops the body.
func refuse(w http.ResponseWriter, r *http.Request, refused *refusal) {
	header, status := w.Header(), http.StatusForbidden
	if !refused.forbidden {
		status = http.StatusUnauthorized
		header.Add("WWW-Authenticate", `Bearer realm="gantry"`)
		// A page's own requests must not bring up the browser's login box.
		if !fromInsidePage(r) {
			header.Add("WWW-Authenticate", `Basic realm="gantry", charset="UTF-8"`)
		}
	}
	text := errorJSON(refused.text)
	header.Set("Content-Type", "application/json")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Content-Length", strconv.Itoa(len(text)))
	if r.ContentLength != 0 {
		header.Set("Connection", "close")
	}
	w.WriteHeader(status)
	// Errors from here on mean that the client has gone.
	_, _ = w.Write(text)
	if r.ContentLength != 0 {
		control := http.NewResponseController(w)
		_ = control.Flush()
		_ = control.SetReadDeadline(time.Now().Add(discardTimeout))
		if !strings.EqualFold(r.Header.Get("Expect"), "100-continue") {
			_, _ = io.Copy(io.Discard, r.Body)
		}
	}
}

func errorJSON(text string) []byte {
	encoded, _ := json.Marshal(map[string]string{"error": text}) // a string always encodes
	return encoded
}

// statusWriter notes the outcome of an administrative act.
type statusWriter struct {
	http.ResponseWriter
	status int
}

func (w *statusWriter) WriteHeader(status int) {
	if w.status < http.StatusOK {
		w.status = status
	}
	w.ResponseWriter.WriteHeader(status)
}

func (w *statusWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
