package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"gantry/appliance/internal/testbroker"
	"gantry/internal/testenv"
	"gantry/pipeline/vision"
)

const (
	// secret is in every password, and reads the same however the rest is escaped.
	secret   = "s3cr3t"
	password = secret + "@#%: 007"

	statusTopic = "gantry/line3/status"
)

var has = testbroker.Has

func stateTopic(camera string) string      { return "gantry/line3/cameras/" + camera + "/state" }
func detectionsTopic(camera string) string { return "gantry/line3/cameras/" + camera + "/detections" }

// site is a folder with a config and a repository that holds one model, called yolov8s whatever it is.
type site struct {
	t           *testing.T
	dir, config string
}

func newSite(t *testing.T, model string) *site {
	t.Helper()
	dir := t.TempDir()
	succeed(t, "model", "add", model, "--repository", filepath.Join(dir, "state", "models"), "--name", "yolov8s")
	return &site{t: t, dir: dir, config: filepath.Join(dir, "gantry.yaml")}
}

// configure writes the config: what every test has, and then the text.
func (s *site) configure(format string, args ...any) {
	s.t.Helper()
	text := "node: line3\nstate_dir: state\nmodels: {engine: " + engine + "}\n" + fmt.Sprintf(format, args...)
	if !strings.Contains(text, "server:") {
		text += "\nserver: {http: 127.0.0.1:0, grpc: 127.0.0.1:0, metrics: 127.0.0.1:0}\n"
	}
	check(s.t, os.WriteFile(s.config, []byte(text), 0o644))
}

// appliance is a `gantry run` that is ready.
type appliance struct{ *process }

func (s *site) run() appliance {
	s.t.Helper()
	return ready(prepare(s.t, "--log-level", "debug", "run", "--config", s.config))
}

func ready(p *process) appliance {
	p.t.Helper()
	p.start().await(&p.stderr, "msg=ready")
	return appliance{p}
}

func (a appliance) address(server string) string {
	return regexp.MustCompile("server=" + server + ` address=(\S+)`).FindStringSubmatch(a.stderr.String())[1]
}

func (a appliance) metrics() string {
	a.t.Helper()
	response, err := http.Get("http://" + a.address("metrics") + "/metrics")
	check(a.t, err)
	defer response.Body.Close()
	text := string(must(io.ReadAll(response.Body))(a.t))
	if response.StatusCode != http.StatusOK {
		a.t.Fatalf("metrics: %s", text)
	}
	return text
}

func (a appliance) stop() {
	a.t.Helper()
	a.signal(syscall.SIGTERM)
	if code := a.wait(); code != 0 || a.stdout.String() != "" {
		a.t.Errorf("a clean stop gave exit code %d and the output %q", code, &a.stdout)
	}
}

// camera is a `gantry simulate` of one kind, which can come back at the same address.
type camera struct {
	*process
	url  string
	args []string
}

// startCamera plays the video as an "rtsp" camera with a Digest login, or an "http" one with a Basic login.
func startCamera(t *testing.T, kind, video string) *camera {
	t.Helper()
	other := map[string][]string{"rtsp": {"--http", "off", "--auth", "digest"}, "http": {"--rtsp", "off", "--auth", "basic"}}[kind]
	args := []string{"simulate", video, "--" + kind, testbroker.FreeAddress(t), "--username", "viewer", "--password", password}
	c := &camera{args: append(args, other...)}
	c.restart(t)
	return c
}

func (c *camera) restart(t *testing.T) {
	t.Helper()
	c.process = prepare(t, c.args...).start()
	c.await(&c.stdout, "\n")
	c.url = strings.TrimSpace(c.stdout.String())
}

// testCard makes an H.264 clip of moving bars, in which the seeded model finds objects.
func testCard(t *testing.T) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "card.mp4")
	output, err := exec.Command(testenv.Program(t, "ffmpeg"), "-nostdin", "-f", "lavfi", "-i", "testsrc2=size=320x180:rate=10:duration=3",
		"-c:v", "libx264", "-pix_fmt", "yuv420p", "-g", "5", path).CombinedOutput()
	if err != nil {
		t.Fatalf("ffmpeg: %v: %s", err, output)
	}
	return path
}

// picture is a detections message, or a line of `gantry detect --json`.
type picture struct {
	Frame         int
	Width, Height int
	Model         string
	LatencyMs     float64 `json:"latency_ms"`
	Detections    []vision.Detection
}

func parsePicture(t *testing.T, payload []byte) picture {
	t.Helper()
	var p picture
	check(t, json.Unmarshal(payload, &p))
	return p
}

// expectUndisturbed fails if the camera has left good quality since the earlier message, or gives no more results.
func expectUndisturbed(t *testing.T, client *testbroker.Subscriber, camera string, since testbroker.Message) {
	t.Helper()
	seen := len(client.All(detectionsTopic(camera)))
	testbroker.Eventually(t, "more results from "+camera, func() bool { return len(client.All(detectionsTopic(camera))) > seen })
	for _, state := range client.All(stateTopic(camera)) {
		if state.Received.After(since.Received) && state.Fields["quality"] != "good" {
			t.Errorf("camera %s was disturbed: %s", camera, state.Payload)
		}
	}
}

func expectBlind(t *testing.T, state testbroker.Message, reason string) {
	t.Helper()
	if counts, present := state.Fields["counts"]; !present || counts != nil || state.Fields["quality"] != "bad" || state.Fields["reason"] != reason {
		t.Errorf("want bad, %s and null counts: %s", reason, state.Payload)
	}
}
