package e2e

import (
	"encoding/xml"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"gantry/appliance/internal/testbroker"
	"gantry/appliance/internal/testbrowser"
)

// tap is a proxy that keeps all that the box says to the browser, and counts the requests for discovery.
type tap struct {
	url         string
	heard       testbroker.Log
	discoveries atomic.Int32
}

func startTap(t *testing.T, box appliance) *tap {
	tapped, proxy := &tap{}, httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: box.address("http")})
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	proxy.ModifyResponse = func(r *http.Response) error {
		if strings.HasSuffix(r.Request.URL.Path, "/discover") {
			tapped.discoveries.Add(1)
		}
		fmt.Fprint(&tapped.heard, r.Header)
		if socket, ok := r.Body.(io.ReadWriteCloser); ok {
			r.Body = struct {
				io.Reader
				io.WriteCloser
			}{io.TeeReader(socket, &tapped.heard), socket}
			return nil
		}
		r.Body = struct {
			io.Reader
			io.Closer
		}{io.TeeReader(r.Body, &tapped.heard), r.Body}
		return nil
	}
	server := httptest.NewServer(proxy)
	t.Cleanup(server.Close)
	tapped.url = server.URL
	return tapped
}

// onvifDevice is on the host of its one stream, and has markup for a name.
func onvifDevice(t *testing.T, stream string) string {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var request struct {
			Body struct {
				Call struct{ XMLName xml.Name } `xml:",any"`
			}
		}
		if err := xml.NewDecoder(r.Body).Decode(&request); err != nil {
			t.Error(err)
		}
		call := request.Body.Call.XMLName
		content := map[string]string{
			"GetServices":          "<Service><Namespace>http://www.onvif.org/ver10/media/wsdl</Namespace><XAddr>http://" + r.Host + "/media</XAddr></Service>",
			"GetDeviceInformation": "<Manufacturer>Acme</Manufacturer><Model>&lt;i>Tür</Model>",
			"GetProfiles":          `<Profiles token="a"><tt:VideoEncoderConfiguration><tt:Encoding>H264</tt:Encoding></tt:VideoEncoderConfiguration></Profiles>`,
			"GetStreamUri":         "<MediaUri><tt:Uri>" + stream + "</tt:Uri></MediaUri>",
		}[call.Local]
		fmt.Fprintf(w, `<s:Envelope xmlns:s="http://www.w3.org/2003/05/soap-envelope" xmlns:tt="http://www.onvif.org/ver10/schema"><s:Body>`+
			`<%sResponse xmlns=%q>%s</%[1]sResponse></s:Body></s:Envelope>`, call.Local, call.Space, content)
	}))
	server.Listener.Close()
	server.Listener = must(net.Listen("tcp", must(url.Parse(stream))(t).Hostname()+":0"))(t)
	server.Start()
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func TestConsoleSendsTheStoredLoginOnlyIfTicked(t *testing.T) {
	t.Parallel()
	var sent atomic.Bool
	camera := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password == secret {
			sent.Store(true)
			http.NotFound(w, r)
			return
		}
		w.Header().Set("WWW-Authenticate", `Basic realm="camera"`)
		w.WriteHeader(http.StatusUnauthorized)
	}))
	t.Cleanup(camera.Close)
	page := startConsole(t, "camera_defaults: {username: viewer, password: '"+secret+"'}").box.visit("#/add")
	page.Type("input[name=url]", camera.URL)
	page.Press(testbrowser.Enter)
	page.AwaitText("#outcome .bad", "The camera wants a login.")
	if sent.Load() {
		t.Error("the stored login was sent unasked")
	}
	page.Click("input[name=default_login]", "")
	page.Click("button", "Test connection")
	page.AwaitText("#outcome .bad", "status 404")
	page.Screenshot("add-stored-login")
}

func TestConsoleTestsAndAddsACamera(t *testing.T) {
	t.Parallel()
	settings, viewer, administrator := withTokens(t)
	dock, c := startCamera(t, "rtsp", testCard(t)), startConsole(t, settings)
	device, tapped := onvifDevice(t, dock.url), startTap(t, c.box)
	locked := httptest.NewTLSServer(http.NotFoundHandler())
	t.Cleanup(locked.Close)
	page := testbrowser.New(t)
	page.Open(tapped.url + "/#/add")
	logIn(page, viewer)
	page.AwaitText(".notice", "may only view")
	page.ExpectStatus(http.StatusUnauthorized) // a call may be under way
	page.Click("#user button", "Log out")
	logIn(page, administrator)
	page.AwaitText(`#outcome[data-state="untested"]`, "")
	page.Screenshot("add-empty")

	// All by keyboard, from the field that has the focus.
	page.Press(dock.url + testbrowser.Enter)
	page.AwaitText("#outcome .bad", "The camera wants a login.")
	page.Press("viewer" + testbrowser.Tab + secret + testbrowser.Enter)
	page.AwaitText("#outcome .bad", "does not accept this username and password")
	page.Screenshot("add-failed")
	page.Press("@#%: 007")
	page.AwaitText(`#outcome[data-state="untested"]`, "")
	if tapped.discoveries.Load() > 0 {
		t.Error("discovery ran unasked")
	}
	page.TabTo("input[name=device]", "")
	page.Press(device + testbrowser.Enter)
	page.AwaitText("#found", "Acme <i>Tür")
	page.TabTo("#found button", "Use")
	page.Press(testbrowser.Enter)
	page.AwaitText(`#outcome[data-state="passed"]`, "H.264 · 320 × 180 · ")
	page.Await(`document.querySelector("#outcome img").naturalWidth === 320`)
	page.Screenshot("add-passed")
	page.TabTo("button", "Add camera")
	page.Press(testbrowser.Enter)
	page.Await(`location.hash === "#/draw/acme-i-tur"`)
	testbroker.Eventually(t, "a result of the new camera", func() bool { return len(c.client.All(detectionsTopic("acme-i-tur"))) > 0 })

	// A camera that fails is added only on purpose, here with the certificate that was trusted on the way.
	page.Go("#/add")
	page.Type("input[name=url]", locked.URL+"/video")
	page.Type("input[name=name]", "acme-i-tur")
	page.AwaitText(`input[name=name][aria-invalid="true"]`, "")
	page.Type("input[name=name]", "yard")
	page.Press(testbrowser.Enter)
	page.AwaitText("#naming .warn", "Not added")
	page.Screenshot("add-certificate")
	page.Click("#outcome button", "Trust this certificate")
	page.AwaitText("#outcome .bad", "no stream at this path (status 404)")
	if strings.Contains(c.configText(), "yard") {
		t.Error("a camera that failed was added unasked")
	}
	page.Click("input[name=anyway]", "")
	page.Click("button", "Add camera")
	page.Await(`location.hash === "#/draw/yard"`)
	c.expectInConfig(locked.URL+"/video", "fingerprint:")

	if heard := tapped.heard.String(); strings.Contains(heard, secret) || !strings.Contains(heard, "login_refused") {
		t.Error("the password reached the browser, or the tap heard nothing")
	}
}
