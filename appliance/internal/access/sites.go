package access

import (
	"net/http"
	"net/url"
	"strings"
)

var errCrossOrigin = &refusal{reason: "cross_origin", forbidden: true,
	text: "a page of another site may not use this server through a browser; open the address in a tab of its own. " +
		"A proxy in front must pass on the Host header as the browser sent it, with its port"}

// KeepSitesOut is for a port that has no Guard: it refuses what another site's page asks of a browser, and nothing that
// other clients send.
func KeepSitesOut(next http.Handler) http.Handler {
	own := machineNames()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		confine(w.Header())
		switch {
		case isProbe(r):
			next.ServeHTTP(w, r)
		case fromAnotherSite(r):
			refuse(w, r, errCrossOrigin)
		case r.Header.Get("Origin") != "" && !own.has(nameOf(r.Host)):
			refuse(w, r, unknownHost(r, "use its IP address"))
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// confine stops a browser from showing an answer inside another site's page. It is all that stops an <img> or a frame
// on a port without TLS that is not on loopback, as browsers do not tell such a port where a GET comes from.
func confine(header http.Header) {
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	header.Set("X-Frame-Options", "DENY")
}

// checkSite refuses what a browser does for another site, with the visitor's place in the network, cookie or Basic login.
func (p *policy) checkSite(c *call, r *http.Request) *refusal {
	scheme, _ := splitScheme(r.Header.Get("Authorization"))
	locked := len(p.grants) > 0
	switch {
	case isProbe(r):
		return nil
	case locked && scheme == "bearer" && c.caller.Role != None: // which no browser adds by itself
		return nil
	case fromAnotherSite(r):
		return errCrossOrigin
	case locked: // a browser keeps its logins by name, so under another site's name it has none
		return nil
	case mayBeRebound(r) && !p.knowsName(nameOf(r.Host)):
		return unknownHost(r, "use its IP address, or add the name to server.hosts in its config and reload")
	}
	return nil
}

func isProbe(r *http.Request) bool {
	return r.URL.Path == "/v2/health/live" || r.URL.Path == "/v2/health/ready"
}

// fromAnotherSite counts another port of the same host as another site. It lets a link through, as the page that held
// the link cannot read the tab that it opens.
func fromAnotherSite(r *http.Request) bool {
	switch r.Header.Get("Sec-Fetch-Site") {
	case "same-origin", "none":
		return false
	case "":
		origin := r.Header.Get("Origin")
		if origin == "" {
			return false
		}
		page, err := url.Parse(origin)
		return err != nil || page.Host == "" || !strings.EqualFold(page.Host, r.Host) || r.TLS != nil && page.Scheme != "https"
	}
	return r.Method != http.MethodGet || r.Header.Get("Sec-Fetch-Mode") != "navigate" || r.Header.Get("Sec-Fetch-Dest") != "document"
}

// fromInsidePage tells a page's own requests from a visit to an address. Sec-Fetch-Mode comes only over TLS and on loopback.
func fromInsidePage(r *http.Request) bool {
	if mode := r.Header.Get("Sec-Fetch-Mode"); mode != "" {
		return mode != "navigate"
	}
	page, err := url.Parse(r.Referer())
	return r.Header.Get("Origin") != "" || err == nil && page.Host != "" && strings.EqualFold(page.Host, r.Host)
}

// mayBeRebound reports whether the request could come from a page whose own name now resolves to this box.
// Such a page cannot keep Origin off a POST, but its GET can pass for any client's. So pictures and the site's data, under /v1/,
// always need a known name, while Triton's clients and Prometheus may use any.
func mayBeRebound(r *http.Request) bool {
	return strings.HasPrefix(r.URL.Path, "/v1/") && r.URL.Path != "/v1/detect" ||
		r.Header.Get("Origin") != "" || r.Header.Get("Sec-Fetch-Site") != "" || strings.HasPrefix(r.UserAgent(), "Mozilla/")
}
