package access

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"

	"gantry/appliance/internal/testbroker"
)

// request takes "METHOD URL", then headers as "Name: value".
func request(line string, headers ...string) *http.Request {
	method, url, _ := strings.Cut(line, " ")
	r := httptest.NewRequest(method, url, nil)
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		r.Header.Add(name, value)
	}
	return r
}

func TestOtherSitesAreKeptOut(t *testing.T) {
	const here, named, browser = "http://127.0.0.1:8000", "http://other.example:8000", "User-Agent: Mozilla/5.0"
	const passes, site, host = "passed", "another site may not", "does not know itself"
	const crossSite, navigate = "Sec-Fetch-Site: cross-site", "Sec-Fetch-Mode: navigate"
	open, _ := watched(t, Config{})
	locked, _ := watched(t, Config{Tokens: []Token{ops}})
	for name, c := range map[string]struct {
		r *http.Request
		// Without tokens, with tokens and a Basic login, and without a guard.
		open, locked, serve string
	}{
		"curl":                {request("POST " + here + "/v1/detect"), passes, passes, passes},
		"own page":            {request("POST "+here+"/v1/detect", "Origin: "+here), passes, passes, passes},
		"own page by a proxy": {request("POST "+here+"/v2/logging", "Origin: https://proxy.example", "Sec-Fetch-Site: same-origin"), passes, passes, passes},
		"typed address":       {request("GET "+here+"/v1/status", browser, "Sec-Fetch-Site: none"), passes, passes, passes},
		"link":                {request("GET "+here+"/v1/evidence/a.jpg", crossSite, navigate, "Sec-Fetch-Dest: document"), passes, passes, passes},
		"frame":               {request("GET "+here+"/v1/evidence/a.jpg", crossSite, navigate, "Sec-Fetch-Dest: iframe"), site, site, site},
		"form":                {request("POST "+here+"/v2/logging", crossSite, navigate, "Sec-Fetch-Dest: document"), site, site, site},
		"image, other port":   {request("GET "+here+"/v1/evidence/a.jpg", "Sec-Fetch-Site: same-site", "Sec-Fetch-Dest: image"), site, site, site},
		"socket, other port":  {request("GET "+here+"/v1/console/live", "Origin: http://127.0.0.1:8080"), site, site, site},
		"sandboxed page":      {request("POST "+here+"/v1/detect", "Origin: null"), site, site, site},
		"plain page, TLS box": {request("GET https://127.0.0.1/v1/console/live", "Origin: http://127.0.0.1"), site, site, site},
		"rebound change":      {request("POST "+named+"/v2/logging", "Origin: "+named), host, passes, host},
		"rebound page":        {request("GET "+named+"/metrics", browser), host, passes, passes},
		"rebound, disguised":  {request("GET "+named+"/v1/evidence/a.jpg", "User-Agent: curl"), host, passes, passes},
		"Triton's client":     {request("POST " + named + "/v2/models/m/infer"), passes, passes, passes},
		"Node's fetch":        {request("POST "+named+"/v1/detect", "Sec-Fetch-Mode: cors"), passes, passes, passes},
		"Prometheus":          {request("GET " + named + "/metrics"), passes, passes, passes},
		"health monitor":      {request("GET "+named+"/v2/health/ready", browser, crossSite), passes, passes, passes},
	} {
		try := func(kind, want string, protect func(http.Handler) http.Handler) {
			w := httptest.NewRecorder()
			protect(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, passes) })).ServeHTTP(w, c.r)
			if !strings.Contains(w.Body.String(), want) || (w.Code == 403) == (want == passes) || w.Header().Get("Cross-Origin-Resource-Policy") != "same-origin" {
				t.Errorf("%s, %s: got %d %v %s, want %q", name, kind, w.Code, w.Header(), w.Body, want)
			}
		}
		c.r.Header.Set("Authorization", "Bearer made-up")
		try("open", c.open, func(h http.Handler) http.Handler { return open.Protect("http", View, h) })
		try("serve", c.serve, KeepSitesOut)
		c.r.Header.Set("Authorization", basic(":ops-secret"))
		try("locked", c.locked, func(h http.Handler) http.Handler { return locked.Protect("http", View, h) })
		c.r.Header.Set("Authorization", "Bearer ops-secret")
		try("Bearer", passes, func(h http.Handler) http.Handler { return locked.Protect("http", View, h) })
	}
}

func TestOnlyAVisitBringsUpTheBrowsersLoginBox(t *testing.T) {
	g, _ := watched(t, Config{Tokens: []Token{ops}})
	for header, box := range map[string]bool{
		"Accept: */*": true, "Sec-Fetch-Mode: navigate": true, "Referer: http://scada.example/": true,
		"Sec-Fetch-Mode: cors": false, "Referer: http://10.0.0.20:8000/": false, "Origin: http://10.0.0.20:8000": false,
	} {
		challenges := expect(t, g, View, request("GET http://10.0.0.20:8000/v1/status", header), 401, "").Values("WWW-Authenticate")
		if strings.Contains(strings.Join(challenges, " "), "Basic") != box {
			t.Errorf("%s: got %q", header, challenges)
		}
	}
}

func TestTheNamesThatABoxKnows(t *testing.T) {
	machine, err := os.Hostname()
	check(t, err)
	files := testbroker.NewCertificates(t)
	g, _ := watched(t, Config{Hosts: []string{"Vision.Plant.example"}, TLS: TLS{CertFile: files.Cert, KeyFile: files.Key}})
	g.policy.Load().certificates.config.Certificates[0].Leaf.DNSNames = []string{"*.certified.example"}
	for _, host := range []string{"10.0.0.20", "[::1]:8000", "[fe80::1]", "LOCALHOST.:1", "a.localhost", machine, "vision.plant.example.:443", "a.certified.example"} {
		expect(t, g, View, request("GET http://"+host+"/v1/status"), 200, "")
	}
	for _, host := range []string{"localhost.example", "127.0.0.1.example", machine + ".other.example", "a.vision.plant.example", "notlocalhost"} {
		expect(t, g, View, request("GET http://"+host+"/v1/status"), 403, "add the name to server.hosts")
	}
	got := namesIn("box3.site", "# search no.example\nnameserver 10.0.0.1\nsearch Plant.example. b.example\r\n")
	if want := (names{"box3.site", "box3", "box3.local", "box3.plant.example", "box3.b.example"}); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
