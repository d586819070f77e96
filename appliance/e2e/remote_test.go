package e2e

import (
	"fmt"
	"io/fs"
	"math"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"gantry/appliance/internal/testbroker"
)

// farServer is a `gantry serve` that can come back at the same address.
type farServer struct {
	appliance
	url  string
	args []string
}

func startFarServer(t *testing.T, models, protocol string) *farServer {
	address, other := testbroker.FreeAddress(t), map[string]string{"http": "grpc", "grpc": "http"}[protocol]
	host, port, err := net.SplitHostPort(address)
	check(t, err)
	s := &farServer{url: protocol + "://" + address, args: []string{
		"serve", "--model-repository", models, "--engine", engine, "--allow-metrics=false", "--allow-" + other + "=false",
		"--" + protocol + "-address", host, "--" + protocol + "-port", port,
	}}
	s.restart(t)
	return s
}

func (s *farServer) restart(t *testing.T) { s.appliance = ready(prepare(t, s.args...)) }

// makeRemote edits a network's config as docs/remote.md says to. It takes pairs of a parameter's name and value.
func makeRemote(t *testing.T, models, name string, pairs ...string) {
	path := filepath.Join(models, name, "config.pbtxt")
	text := strings.Replace(string(must(os.ReadFile(path))(t)), `backend: "onnxruntime"`, `backend: "remote"`, 1)
	for i := 0; i < len(pairs); i += 2 {
		text += fmt.Sprintf("\nparameters { key: %q value { string_value: %q } }", pairs[i], pairs[i+1])
	}
	check(t, os.WriteFile(path, []byte(text), 0o644))
}

func copyOf(t *testing.T, models fs.FS) string {
	dir := t.TempDir()
	check(t, os.CopyFS(dir, models))
	return dir
}

// remoteMetric sums the series of that name whose labels match.
func (a appliance) remoteMetric(name, labels string) (sum float64) {
	for _, match := range regexp.MustCompile(`(?m)^gantry_remote_`+name+`\{.*`+labels+`.*\} (\S+)$`).FindAllStringSubmatch(a.metrics(), -1) {
		sum += must(strconv.ParseFloat(match[1], 64))(a.t)
	}
	return sum
}

func TestCamerasOutliveTheirRemoteServers(t *testing.T) {
	t.Parallel()
	loseRemoteServers(t, 1, false)
}

// The walker is slow, since a busy test machine alone makes a camera miss a fast one.
func TestRemoteServersLoseNoEvent(t *testing.T) {
	skipUnlessRemoteTest(t)
	loseRemoteServers(t, 8, true)
}

func skipUnlessRemoteTest(t *testing.T) {
	if os.Getenv("GANTRY_TEST_REMOTE") == "" {
		t.Skip("it takes minutes: make remote-test")
	}
}

// loseRemoteServers kills two servers in turn, and brings one back. Camera dock sends JPEG files and has a fallback.
// Camera yard sends tensors and has none. The walker crosses once each way in lap seconds.
func loseRemoteServers(t *testing.T, lap float64, everyCrossing bool) {
	model := seededModel(t)
	s, broker := newSite(t, model), testbroker.Start(t, testbroker.Options{})
	client, models := broker.Subscribe(), filepath.Join(s.dir, "state", "models")
	theirs := copyOf(t, os.DirFS(models))
	first, second := startFarServer(t, theirs, "grpc"), startFarServer(t, theirs, "http")
	succeed(t, "model", "add", model, "--repository", models, "--name", "bare")
	// The long times keep a busy test machine from passing for a dead server.
	common := []string{"servers", first.url + ", " + second.url, "check_interval", "100ms", "check_timeout", "30s", "camera_timeout", "30s"}
	makeRemote(t, models, "yolov8s", append(common, "send", "jpeg", "fallback", "model.onnx")...)
	makeRemote(t, models, "bare", append(common, "model", "yolov8s")...)
	succeed(t, "model", "add", model, "--repository", models, "--name", "bare") // a remote model takes new versions too
	source, dock := walkerCamera(t, "dock", lap, ", model: yolov8s")
	yard := fmt.Sprintf("{name: yard, url: '%s', username: viewer, password: '%s', %s, model: bare}", source.url, password, walkerRules)
	s.configure("mqtt: {url: 'tcp://%s'}\ncameras: [%s, %s]", broker.Address, dock, yard)
	box := s.run()
	see := func(cameras ...string) {
		t.Helper()
		now := time.Now()
		for _, camera := range cameras {
			seen := len(client.All(detectionsTopic(camera)))
			testbroker.Eventually(t, "the walker at "+camera, func() bool {
				if everyCrossing {
					all := personCrossings(t, client, camera)
					return len(all) > 0 && all[len(all)-1].at.After(now)
				}
				pictures := client.All(detectionsTopic(camera))
				return len(pictures) > seen+2 && strings.Contains(string(pictures[len(pictures)-1].Payload), `"person"`)
			})
		}
	}
	awaitMetric := func(name, labels string, above float64) {
		t.Helper()
		testbroker.Eventually(t, name+" "+labels, func() bool { return box.remoteMetric(name, labels) > above })
	}
	see("dock", "yard")
	see("dock", "yard")
	began, servedBy := time.Now(), func(s *farServer) string { return `outcome="ok",server="` + s.url }
	awaitMetric("requests_total", servedBy(second), 0)
	awaitMetric("requests_total", servedBy(first), 0)

	// It is frozen first, so that it is sure to die with a request under way.
	first.signal(syscall.SIGSTOP)
	awaitMetric("in_flight", first.url, 0)
	first.kill()
	see("dock", "yard")
	see("dock", "yard")
	if retries, fallbacks := box.remoteMetric("retries_total", ""), box.remoteMetric("fallback_requests_total", ""); retries == 0 || fallbacks != 0 {
		t.Errorf("with one server left: %g retries, and %g requests to the fallback", retries, fallbacks)
	}
	expectUndisturbed(t, client, "yard", testbroker.Message{Received: began})
	if everyCrossing {
		expectEveryCrossing(t, personCrossings(t, client, "yard"), began, lap)
	}
	if dropped := regexp.MustCompile(`cause="detect_error"\} [^0]`).FindString(box.metrics()); dropped != "" {
		t.Errorf("a picture got no answer: %s", dropped)
	}

	client.Skip()
	second.kill()
	expectBlind(t, client.Await(stateTopic("yard"), has("quality", "bad")), "detector_failed")
	see("dock")
	see("dock")
	client.Await(statusTopic, func(m testbroker.Message) bool {
		return strings.Contains(string(m.Payload), `"model":"yolov8s","engine":"remote"`)
	})
	if shown := succeed(t, "status", "--config", s.config); !strings.Contains(shown, "yolov8s is NOT ON ITS SERVERS") ||
		box.remoteMetric("fallback_active", "") != 1 || !strings.Contains(box.stderr.String(), "the fallback is answering") {
		t.Errorf("the fallback does not show:\n%s", shown)
	}

	served := box.remoteMetric("requests_total", `"yolov8s",`+servedBy(first))
	first.restart(t)
	awaitMetric("requests_total", `"yolov8s",`+servedBy(first), served)
	see("dock", "yard")
	testbroker.Eventually(t, "the end of the fallback", func() bool { return box.remoteMetric("fallback_active", "") == 0 })
	expectUndisturbed(t, client, "dock", testbroker.Message{Received: began})
	if everyCrossing {
		expectEveryCrossing(t, personCrossings(t, client, "dock"), began, lap)
	}
	box.stop()
	if client.Sync(); everyCrossing {
		for _, camera := range []string{"dock", "yard"} {
			auditEvents(t, client.All(eventsTopic(camera)), client.All(stateTopic(camera)))
		}
	}
}

type crossing struct {
	at        time.Time
	direction string
}

func personCrossings(t *testing.T, client *testbroker.Subscriber, camera string) (all []crossing) {
	for _, m := range client.All(eventsTopic(camera)) {
		if m.Fields["kind"] == "line_crossed" && m.Fields["label"] == "person" {
			all = append(all, crossing{must(time.Parse(time.RFC3339, m.Fields["time"].(string)))(t), m.Fields["direction"].(string)})
		}
	}
	return all
}

// expectEveryCrossing finds one lost crossing by two in a row the same way, and a lost pair by a lap too many between two.
func expectEveryCrossing(t *testing.T, all []crossing, since time.Time, lap float64) {
	t.Helper()
	checked := 0
	for i := 1; i < len(all); i++ {
		if all[i].at.Before(since) {
			continue
		}
		if checked++; all[i].direction == all[i-1].direction || i > 1 && math.Round(all[i].at.Sub(all[i-2].at).Seconds()/lap) > 1 {
			t.Errorf("a crossing is lost before that of %s, which is %s after the one before", all[i].at, all[i].at.Sub(all[i-1].at))
		}
	}
	if checked < 2 {
		t.Errorf("too few crossings: %v", all)
	}
}
