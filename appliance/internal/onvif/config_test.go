package onvif

import (
	"encoding/json"
	"math/rand/v2"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gantry/appliance/internal/config"
)

// load makes the checks of "gantry check", beside a model repository and the password file that the text names.
func load(t *testing.T, text string) []config.Camera {
	t.Helper()
	dir := t.TempDir()
	for name, content := range map[string]string{
		"gantry.yaml": "models: {repository: models}\n" + text, "camera.password": secret + "\n",
		"models/yolov8s/config.pbtxt": `backend: "onnxruntime"`, "models/yolov8s/1/labels.txt": "person\n", "models/yolov8s_pipeline/1/empty": "",
		"models/yolov8s_pipeline/config.pbtxt": `ensemble_scheduling { step { model_name: "yolov8s" model_version: -1 } }`,
	} {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	loaded, err := config.Load(filepath.Join(dir, "gantry.yaml"))
	if err != nil {
		t.Fatalf("%v\n%s", err, text)
	}
	return loaded.Cameras
}

func TestConfigPassesTheCheck(t *testing.T) {
	recorder := &mock{token: true, profiles: append([]mockProfile{{"first", "other", "H264", 704, 576, 25}, {"no", "third", "MPEG4", 704, 576, 25}}, usualProfiles...)}
	result := discover(t, Options{Username: user, Password: secret, Addresses: []string{
		(&mock{token: true}).start(t), (&mock{}).start(t), recorder.start(t), (&mock{offer: "MD5", digest: true, profiles: recorder.profiles[1:2]}).start(t),
		(&mock{name: url.PathEscape("门 " + secret), streamAt: "rtsp://127.0.0.1/" + url.QueryEscape(secret)}).start(t),
	}})
	text := result.Config(user, "")
	var got []string
	for _, c := range load(t, text) {
		got = append(got, c.Name+" "+c.Source.URL)
		if c.Source.Username != user || c.Source.Password != secret {
			t.Errorf("%+v", c.Source)
		}
	}
	want := []string{"dock-door-127-0-0-1 " + subStream, "dock-door-127-0-0-1-2 " + subStream, "dock-door-127-0-0-1-ch1 rtsp://127.0.0.1:554/first",
		"dock-door-127-0-0-1-ch2 " + subStream, "password-127-0-0-1 rtsp://127.0.0.1/PASSWORD/sub&1"}
	if strings.Join(got, "\n") != strings.Join(want, "\n") {
		t.Errorf("got %q", got)
	}
	for _, line := range []string{"    # url: 'rtsp://127.0.0.1:554/main'  # main, H264, 2560x1440, 25 fps\n", "# Left out: no stream to play", "profile no is left out"} {
		if !strings.Contains(text, line) {
			t.Errorf("no %q in\n%s", line, text)
		}
	}
	asJSON, err := json.Marshal(result)
	if all := text + string(asJSON); err != nil || strings.Contains(all, secret) || strings.Contains(all, url.QueryEscape(secret)) {
		t.Errorf("%v, or the password is in\n%s", err, all)
	}
	if cameras := load(t, Result{Devices: result.Devices[3:4]}.Config("", "")); len(cameras) != 0 {
		t.Errorf("%+v", cameras)
	}
}

func TestDevicesTextStaysText(t *testing.T) {
	pieces := []string{"'", `"`, `\`, "#", " #", ": ", "\n", "\r", "\t", "\x1b[2J", "\u009b", "\u0085", "\u2028", "\u202e", "\xff", "\x00", " ", "- name: x",
		"${HOME}", "&a", "*a", "!!int", "{", "[", "|", "---", "null", "007", "门", "“", "/", "+", "..", "%41", "@", "?", strings.Repeat("long", 60)}
	random := rand.New(rand.NewPCG(1, 2))
	text := func() (s string) {
		for range random.IntN(6) {
			s += pieces[random.IntN(len(pieces))]
		}
		return s
	}
	var result Result
	for range 300 {
		stream, _, err := streamURL("rtsp://x/"+text(), "127.0.0.1", account{})
		if err != nil {
			t.Fatal(err)
		}
		v := &visit{client: newClient(Options{}), service: &url.URL{Host: "127.0.0.1"}, notes: []string{text()},
			scopes: []string{"onvif://www.onvif.org/name/" + url.PathEscape(text()), "onvif://www.onvif.org/hardware/" + text()}}
		result.Devices = append(result.Devices, v.report([]Profile{{Name: text(), URL: stream}, {Token: text(), Encoding: text(), Error: text()}}, nil, nil))
	}
	nameCameras(result.Devices)
	printed := result.Config("", "")
	cameras := load(t, printed)
	if !printable(strings.ReplaceAll(printed, "\n", "")) || len(cameras) != len(result.Devices) {
		t.Fatalf("%d cameras in %q", len(cameras), printed)
	}
	for i, got := range cameras {
		if want := result.Devices[i].Cameras[0]; got.Name != want.Name || got.Title != want.Title || got.Source.URL != want.Profiles[0].URL {
			t.Errorf("got %q %q %q, want %+v", got.Name, got.Title, got.Source.URL, want)
		}
	}
}
