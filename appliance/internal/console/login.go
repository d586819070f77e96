package console

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"strings"

	"gantry/appliance/internal/access"
	"gantry/appliance/internal/console/reply"
)

// cookieSeconds is 400 days, the longest that browsers keep a cookie. The box decides when the session ends.
const cookieSeconds = 400 * 24 * 60 * 60

// Routes adds the routes by which the page learns its role, logs in and logs out.
func (s *Sessions) Routes(handle Handle) {
	handle("GET /v1/console/session", access.None, http.HandlerFunc(describeCaller))
	handle("POST /v1/console/session", access.View, http.HandlerFunc(s.logIn))
	handle("DELETE /v1/console/session", access.None, http.HandlerFunc(s.logOut))
}

func describeCaller(w http.ResponseWriter, r *http.Request) {
	name, role := access.Caller(r.Context())
	_, byToken := access.TokenHash(r.Context())
	reply.JSON(w, http.StatusOK, map[string]any{"role": role.String(), "name": name, "login": byToken || role == access.None})
}

func (s *Sessions) logIn(w http.ResponseWriter, r *http.Request) {
	// A cookie alone opens no second session, which would outlast the first one's logout.
	if token, shown := access.TokenHash(r.Context()); shown && r.Header.Get("Authorization") != "" {
		s.endAll(r)
		name, role := access.Caller(r.Context())
		// Behind a proxy that does the TLS, only Origin tells of it.
		cookie, idle := s.cookie(r, r.TLS != nil || strings.HasPrefix(r.Header.Get("Origin"), "https://")), administratorIdle
		if role == access.View {
			cookie.MaxAge, idle = cookieSeconds, viewerIdle
		}
		cookie.Value = s.begin(token, idle)
		http.SetCookie(w, cookie)
		s.log.Info("console login", "token", name, "address", r.RemoteAddr)
	}
	describeCaller(w, r)
}

func (s *Sessions) logOut(w http.ResponseWriter, r *http.Request) {
	s.endAll(r)
	for _, secure := range []bool{true, false} {
		if cookie := s.cookie(r, secure); len(r.CookiesNamed(cookie.Name)) > 0 {
			cookie.MaxAge = -1
			http.SetCookie(w, cookie)
		}
	}
	w.WriteHeader(http.StatusNoContent)
}

// cookie has no value yet. Browsers share cookies between the ports of a host, so the name depends on the port. A secure one
// has a name of its own, as a page could not replace it once TLS is off.
func (s *Sessions) cookie(r *http.Request, secure bool) *http.Cookie {
	box := sha256.Sum256([]byte(strings.ToLower(r.Host) + " " + s.node))
	name := fmt.Sprintf("gantry-%x", box[:6])
	if secure {
		name = "__Host-" + name
	}
	return &http.Cookie{Name: name, Path: "/", HttpOnly: true, Secure: secure, SameSite: http.SameSiteStrictMode}
}

func (s *Sessions) shownBy(r *http.Request) (shown []*session) {
	if r.Header.Get("Cookie") == "" {
		return nil
	}
	for _, secure := range []bool{true, false} {
		for _, cookie := range r.CookiesNamed(s.cookie(r, secure).Name) {
			if found := s.use(cookie.Value); found != nil {
				shown = append(shown, found)
			}
		}
	}
	return shown
}

func (s *Sessions) ofRequest(r *http.Request) *access.Session {
	if shown := s.shownBy(r); len(shown) > 0 {
		return &access.Session{Token: shown[0].token, Lasts: shown[0].lasts}
	}
	return nil
}

func (s *Sessions) endAll(r *http.Request) {
	for _, shown := range s.shownBy(r) {
		shown.end()
	}
	s.Sweep()
}
