package service

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"gantry/appliance/internal/access"
	"gantry/appliance/internal/console/editor"
)

const gateLine = `"lines": [{"name": "gate", "from": [0.5, 1], "to": [0.5, 0]}]`

// askEditor may be called from any goroutine. Status 0 means no answer.
func (s *site) askEditor(method, path, revision, fields string) (status int, body string) {
	request, _ := http.NewRequest(method, "http://"+s.http+"/v1/console/cameras"+path, strings.NewReader(fmt.Sprintf(`{"revision": %q, %s}`, revision, fields)))
	request.Header.Set("Content-Type", "application/json")
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(text)
}

func (s *site) cameraSettings() (revision, body string) {
	s.t.Helper()
	_, body = s.get(s.http, "/v1/console/cameras", "")
	var answer struct{ Revision string }
	if err := json.Unmarshal([]byte(body), &answer); err != nil {
		s.t.Fatal(err, body)
	}
	return answer.Revision, body
}

func (s *site) configText() string {
	s.t.Helper()
	text, err := os.ReadFile(filepath.Join(s.dir, "gantry.yaml"))
	if err != nil {
		s.t.Fatal(err)
	}
	return string(text)
}

func (s *site) refusesSave(method, path, revision, fields string, wantStatus int, want string) {
	s.t.Helper()
	text, running := s.configText(), s.Config().Digest
	status, body := s.askEditor(method, path, revision, fields)
	if status != wantStatus || !strings.Contains(body, want) || strings.Contains(body, "s3cret") {
		s.t.Errorf("%s: got %d %s, want %d %s", fields, status, body, wantStatus, want)
	}
	if s.configText() != text || s.Config().Digest != running {
		s.t.Errorf("%s changed the config", fields)
	}
}

func TestTheConsoleSavesAndReloads(t *testing.T) {
	s := newSite(t, "cameras:\n  - name: dock  # by the door")
	s.up("dock")
	original := s.configText()
	revision, _ := s.cameraSettings()

	statuses := make([]int, 4)
	var savers sync.WaitGroup
	for i := range statuses {
		savers.Go(func() { statuses[i], _ = s.askEditor("PUT", "/dock/shapes", revision, gateLine) })
	}
	savers.Wait()
	if slices.Sort(statuses); !slices.Equal(statuses, []int{200, 409, 409, 409}) {
		t.Errorf("saves of one revision gave %v", statuses)
	}
	want := strings.Replace(original, "door\n", "door\n    lines:\n      - {name: gate, from: [0.5, 1], to: [0.5, 0]}\n", 1)
	if got := s.configText(); got != want || len(s.Config().Cameras[0].Counting.Lines) != 1 {
		t.Errorf("the line is not in force, or the file is\n%s", got)
	}
	s.awaitGood("dock")
	s.logged.Await(t, `act="save config" outcome=taken`)

	// The box's own port stands in for a camera that refuses the login.
	revision, _ = s.cameraSettings()
	status, body := s.askEditor("POST", "", revision, `"name": "yard", "url": "http://me:s3cret@`+s.http+`/v1/none?pwd=s3cret", "password": "s3cret #'@"`)
	if status != http.StatusOK || !strings.Contains(body, "camera yard added") || s.Config().Cameras[1].Source.Password != "s3cret #'@" {
		t.Fatalf("got %d %s", status, body)
	}
	revision, listed := s.cameraSettings()
	if !strings.Contains(body, revision) || strings.Contains(listed, "s3cret") || strings.Contains(listed, "me:") ||
		!strings.Contains(listed, `"address":"http://`+s.http+`/v1/none?pwd=xxxxx"`) || !strings.Contains(listed, `"models":{"tiny":["`) {
		t.Errorf("saved %s and then listed %s", body, listed)
	}
}

func TestARefusedSaveChangesNothing(t *testing.T) {
	s := newSite(t, "cameras: [{name: dock, username: me, password: s3cret}]")
	s.up("dock")
	revision, _ := s.cameraSettings()
	loop := s.loops()["dock"]
	s.refusesSave("PUT", "/yard/shapes", revision, gateLine, 404, "no such camera")
	s.refusesSave("PUT", "/dock/shapes", revision, `"zones": [{"name": "bay", "polygon": [[0, 0], [1, 1]]}]`, 422, `zone \"bay\": polygon: polygon has 2 points`)
	s.refusesSave("PUT", "/dock/shapes", revision, `"masks": [{"polygon": [[0], null, [1, 1]]}]`, 422, "mask 1: polygon[0]: expected a point")
	s.refusesSave("PUT", "/dock/shapes", revision, `"lines": [{}]`, 422, "line 1: needs a name")
	s.refusesSave("POST", "", revision, `"name": "b", "url": "edge.mjpeg"`, 422, "only in the config file")
	s.refusesSave("POST", "", revision, `"name": "b", "url": "/dev/video0", "password_file": "gantry.yaml"`, 400, "password_file")
	s.refusesSave("POST", "", revision, `"name": "b", "url": "ftp://me:s3cret@127.0.0.1/"`, 422, `camera \"b\": url: `)
	s.refusesSave("POST", "", revision, `"name": "b", "url": "rtsp://127.0.0.1:1/", "password": "s3cret\nnode: x"`, 422, "line break")

	// This model's labels pass the check, so only the reload can refuse it.
	s.addModel("broken", "person")
	weights, _ := filepath.Glob(s.dir + "/models/broken/1/model.*")
	for _, path := range weights {
		s.write(strings.TrimPrefix(path, s.dir), "no weights")
	}
	s.refusesSave("POST", "", revision, `"name": "b", "url": "rtsp://127.0.0.1:1/", "model": "broken"`, 422, "the reload was refused")
	s.expectMetric("gantry_config_last_reload_successful 1", true)

	text := s.configText()
	s.write("gantry.yaml", text+"\n# a remark")
	s.refusesSave("PUT", "/dock/shapes", revision, gateLine, 409, "has changed")
	s.write("gantry.yaml", strings.Replace(text, "me,", "me, fps: 1,", 1))
	revision, listed := s.cameraSettings()
	s.refusesSave("PUT", "/dock/shapes", revision, gateLine, 409, "not in force")
	if !strings.Contains(listed, `"writable":false`) || s.loops()["dock"] != loop {
		t.Errorf("the camera was disturbed, or the list is %s", listed)
	}
	if _, err := s.Reload(t.Context(), "test"); err != nil {
		t.Fatal(err)
	}
	s.refusesSave("PUT", "/dock/shapes", revision, gateLine, 409, "has changed")

	if err := os.Chmod(filepath.Join(s.dir, "gantry.yaml"), 0o400); err != nil {
		t.Fatal(err)
	}
	revision, _ = s.cameraSettings()
	s.refusesSave("PUT", "/dock/shapes", revision, gateLine, 403, "may not write")
}

func TestANewCameraHasTheStoredLoginOnlyIfAskedFor(t *testing.T) {
	s := newSite(t, "cameras: [{name: dock}]")
	s.up("dock")
	if _, listed := s.cameraSettings(); !strings.Contains(listed, `"default_login":false`) {
		t.Error(listed)
	}
	s.write("shared.password", "s3cret")
	s.write("gantry.yaml", strings.Replace(s.configText(), "camera_defaults: {", "camera_defaults: {username: viewer, password_file: shared.password, ", 1))
	if _, err := s.Reload(t.Context(), "test"); err != nil {
		t.Fatal(err)
	}
	for i, c := range []struct{ inURL, fields, want string }{
		{"", "", ":"},
		{"", `, "username": "me"`, "me:"},
		{"me@", "", ":"},
		{"", `, "password": "mine"`, ":mine"},
		{"", `, "default_login": true`, "viewer:s3cret"},
	} {
		revision, listed := s.cameraSettings()
		status, body := s.askEditor("POST", "", revision, fmt.Sprintf(`"name": "new%d", "url": "http://%s%s/v1/none"%s`, i, c.inURL, s.http, c.fields))
		if status != http.StatusOK || !strings.Contains(listed, `"default_login":true`) {
			t.Fatalf("%+v: got %d %s after %s", c, status, body, listed)
		}
		if got := s.Config().Cameras[i+1].Source; got.Username+":"+got.Password != c.want {
			t.Errorf("%+v: the login is %s:%s", c, got.Username, got.Password)
		}
	}
}

// stoppingBox is told to stop once the file has been written.
type stoppingBox struct{ editor.Box }

func (stoppingBox) BetweenReloads(_ context.Context, _ string, work func(func() ([]string, error))) error {
	work(func() ([]string, error) { return nil, errStopping })
	return nil
}

func TestASaveThatAStopCutsShortIsUndoneAndSaysSo(t *testing.T) {
	s := newSite(t, "cameras: [{name: dock}]")
	s.up("dock")
	mux := http.NewServeMux()
	editor.New(stoppingBox{s}, slog.New(slog.DiscardHandler)).Routes(func(pattern string, _ access.Role, h http.Handler) { mux.Handle(pattern, h) })
	server := httptest.NewServer(mux)
	defer server.Close()
	s.http = server.Listener.Addr().String()
	revision, _ := s.cameraSettings()
	s.refusesSave("PUT", "/dock/shapes", revision, gateLine, 503, "try again")
}
