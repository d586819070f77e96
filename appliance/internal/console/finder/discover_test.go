package finder

import (
	"context"
	"encoding/xml"
	"fmt"
	"net/http"
	"net/http/httptest"
	"reflect"
	"testing"

	"gantry/appliance/internal/onvif"
)

// onvifCamera wants any login, and has two streams, whose addresses hold the password.
func onvifCamera(w http.ResponseWriter, r *http.Request) {
	var request struct {
		Username string `xml:"Header>Security>UsernameToken>Username"`
		Body     struct {
			Call struct {
				XMLName      xml.Name
				ProfileToken string
			} `xml:",any"`
		}
	}
	if err := xml.NewDecoder(r.Body).Decode(&request); err != nil || request.Username == "" {
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	const profile = `<Profiles token=%q><tt:VideoEncoderConfiguration><tt:Encoding>H264</tt:Encoding><tt:Resolution><tt:Width>%d</tt:Width><tt:Height>%d</tt:Height>` +
		`</tt:Resolution><tt:RateControl><tt:FrameRateLimit>15</tt:FrameRateLimit></tt:RateControl></tt:VideoEncoderConfiguration></Profiles>`
	call := request.Body.Call
	content := map[string]string{
		"GetServices":          "<Service><Namespace>http://www.onvif.org/ver10/media/wsdl</Namespace><XAddr>http://" + r.Host + "/media</XAddr></Service>",
		"GetDeviceInformation": "<Manufacturer>Acme</Manufacturer><Model>C1</Model>",
		"GetProfiles":          fmt.Sprintf(profile+profile, "main", 1920, 1080, "sub", 640, 360),
		"GetStreamUri":         "<MediaUri><tt:Uri>rtsp://viewer:" + password + "@127.0.0.1:554/" + call.ProfileToken + "</tt:Uri></MediaUri>",
	}[call.XMLName.Local]
	fmt.Fprintf(w, `<s:Envelope xmlns:s="http://www.w3.org/2003/05/soap-envelope" xmlns:tt="http://www.onvif.org/ver10/schema"><s:Body>`+
		`<%sResponse xmlns=%q>%s</%[1]sResponse></s:Body></s:Envelope>`, call.XMLName.Local, call.XMLName.Space, content)
}

func TestOneAddressGivesItsStreamsBestFirst(t *testing.T) {
	t.Parallel()
	address := web(t, onvifCamera)
	var got discovery
	post(t.Context(), t, newFinder(), "discover", discoverRequest{Address: address, Username: "viewer", Password: password}, &got)
	want := []foundCamera{{
		Name: "c1-127-0-0-1", Title: "Acme C1", Address: "http://" + address + "/onvif/device_service", Maker: "Acme", Model: "C1",
		Streams: []stream{{"rtsp://127.0.0.1:554/sub", "h264", 640, 360, 15}, {"rtsp://127.0.0.1:554/main", "h264", 1920, 1080, 15}},
	}}
	if !reflect.DeepEqual(got.Cameras, want) {
		t.Errorf("got %+v", got)
	}
}

func TestDeviceWithNoStreamSaysWhy(t *testing.T) {
	t.Parallel()
	refusing := web(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) })
	for code, request := range map[string]discoverRequest{
		"login_needed":          {Address: web(t, onvifCamera)},
		"login_refused":         {Address: refusing, Username: "viewer", Password: password},
		"refused":               {Address: closedPort(t)},
		"unknown_host":          {Address: "camera.invalid:80"},
		"wrong_protocol":        {Address: scripted(t, "RTSP/1.0 400 Bad\r\n\r\n")},
		"untrusted_certificate": {Address: serve(t, (*httptest.Server).StartTLS, onvifCamera).URL},
		"not_onvif":             {Address: web(t, http.RedirectHandler("/"+private, http.StatusFound).ServeHTTP)},
	} {
		var got discovery
		post(t.Context(), t, newFinder(), "discover", request, &got)
		if len(got.Cameras) != 1 || got.Cameras[0].Code != code || got.Cameras[0].Advice == "" || len(got.Cameras[0].Streams) != 0 {
			t.Errorf("want %s, got %+v", code, got)
		}
	}
}

func TestNetworkIsSearchedOnlyOnRequest(t *testing.T) {
	f, searches := newFinder(), 0
	f.search = func(_ context.Context, options onvif.Options) (onvif.Result, error) {
		if searches++; len(options.Addresses) > 0 {
			t.Error(options.Addresses)
		}
		return onvif.Result{}, nil
	}
	for _, address := range []string{"", " ", "127.0.0.0/8", "viewer:" + secret + "@127.0.0.1"} {
		var answer struct{ Error string }
		if code := post(t.Context(), t, f, "discover", discoverRequest{Address: address}, &answer); code != http.StatusBadRequest || answer.Error == "" {
			t.Errorf("%q: status %d, %q", address, code, answer.Error)
		}
	}
	var got discovery
	if post(t.Context(), t, f, "discover", discoverRequest{Search: true}, &got); searches != 1 || got.Cameras == nil {
		t.Errorf("%d searches gave %+v", searches, got)
	}
}
