package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gantry/appliance/internal/onvif"
)

// Every case names an address, so that none sends multicast.
func TestDiscoverCommand(t *testing.T) {
	camera := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if request, _ := io.ReadAll(r.Body); !strings.Contains(string(request), "UsernameToken") {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		fmt.Fprint(w, `<Envelope xmlns="http://www.w3.org/2003/05/soap-envelope" xmlns:m="http://www.onvif.org/ver10/media/wsdl"><Body>
			<m:GetProfilesResponse><m:Profiles token="a"/></m:GetProfilesResponse><GetServicesResponse xmlns="http://www.onvif.org/ver10/device/wsdl"/>
			<m:GetStreamUriResponse><m:MediaUri><Uri xmlns="http://www.onvif.org/ver10/schema">rtsp://u:hunter2@127.0.0.1/a</Uri></m:MediaUri>
			</m:GetStreamUriResponse></Body></Envelope>`)
	}))
	defer camera.Close()
	other := httptest.NewServer(http.NotFoundHandler())
	defer other.Close()
	t.Chdir(t.TempDir())
	if err := os.WriteFile("secret", []byte("\uFEFFhunter2\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for args, want := range map[string]int{
		"--username u --password-file secret":              0,
		"--username u --password hunter2 --json":           0,
		"--username u --password hunter2 " + other.URL:     exitFailure,
		"--username u --password-file missing":             exitFailure,
		"":                                                 exitFailure,
		"--password-file secret":                           exitUsage,
		"--username u --password a --password-file secret": exitUsage,
		"--interface lo":                                   exitUsage,
		"--timeout 1h":                                     exitUsage,
	} {
		if exit := execute(append(append([]string{"discover"}, strings.Fields(args)...), camera.URL)); exit != want {
			t.Errorf("%q: exit %d, want %d", args, exit, want)
		}
	}

	command := discoverCommand{Addresses: []string{camera.URL}, Username: "u", PasswordFile: "secret"}
	if password, err := command.password(t.Context()); password != "hunter2" {
		t.Errorf("%q, %v", password, err)
	}
	var out strings.Builder
	path, _ := filepath.Abs("secret")
	if err := command.discover(t.Context(), &out); err != nil || strings.Contains(out.String(), "hunter2") ||
		!strings.Contains(out.String(), "url: 'rtsp://127.0.0.1/a'  # a\n    username: 'u'\n    password_file: '"+path+"'\n") {
		t.Errorf("%v\n%s", err, &out)
	}
	out.Reset()
	command.JSON = true
	var result onvif.Result
	if err := command.discover(t.Context(), &out); err != nil || json.Unmarshal([]byte(out.String()), &result) != nil ||
		result.Version != 1 || result.Devices[0].Cameras[0].Name != "camera-127-0-0-1" {
		t.Errorf("%v\n%s", err, &out)
	}
}
