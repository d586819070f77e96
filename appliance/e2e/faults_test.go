package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"gantry/appliance/internal/testbroker"
	"gantry/internal/testmodel"
)

// plant is a broker and a camera of each kind, all with logins. It needs no data from outside the source tree.
type plant struct {
	*site
	broker  *testbroker.Broker
	client  *testbroker.Subscriber
	cameras map[string]*camera
}

func seededModel(t *testing.T) string { return testmodel.Checkpoint(t, testmodel.Options{Size: 320}) }

func newPlant(t *testing.T) *plant {
	t.Helper()
	clip := testCard(t)
	p := &plant{
		site:    newSite(t, seededModel(t)),
		broker:  testbroker.Start(t, testbroker.Options{Username: "box", Password: password}),
		cameras: map[string]*camera{"dock": startCamera(t, "rtsp", clip), "yard": startCamera(t, "http", clip)},
	}
	p.client = p.broker.Subscribe()
	check(t, os.WriteFile(filepath.Join(p.dir, "password"), []byte(password+"\n"), 0o600))
	p.watch("{name: dock, url: '"+p.cameras["dock"].url+"'}", "{name: yard, url: '"+p.cameras["yard"].url+"'}")
	return p
}

func (p *plant) watch(cameras ...string) {
	// The long max_result_age keeps a busy test machine from making a camera stale.
	p.configure(`
mqtt: {url: "tcp://%s", username: box, password: '%s'}
camera_defaults: {username: viewer, password_file: password, max_result_age: 1m}
cameras: [%s]`, p.broker.Address, password, strings.Join(cameras, ", "))
}

// awaitGood returns the state with which each camera became good.
func (p *plant) awaitGood() map[string]testbroker.Message {
	p.t.Helper()
	p.client.Await(statusTopic, has("online", true))
	states := map[string]testbroker.Message{}
	for name := range p.cameras {
		states[name] = p.client.Await(stateTopic(name), has("quality", "good"))
	}
	return states
}

func expectNoSecret(t *testing.T, what, text string) {
	t.Helper()
	for line := range strings.Lines(text) {
		if strings.Contains(line, secret) {
			t.Errorf("a password shows in %s: %s", what, line)
		}
	}
}

func TestWholePathWithTheSeededModel(t *testing.T) {
	p := newPlant(t)
	box := p.run()
	for name, state := range p.awaitGood() {
		counts := state.Fields["counts"].(map[string]any)
		found := parsePicture(t, p.client.Await(detectionsTopic(name), nil).Payload)
		if len(counts) != 3 || len(found.Detections) == 0 || found.Width != 320 || found.Height != 180 || found.Model != "yolov8s" {
			t.Errorf("camera %s: counts %v and %+v", name, counts, found)
		}
	}
	if status := p.broker.Subscribe().Await(statusTopic, nil); status.Fields["engine"] != engine || status.Fields["precision"] == nil {
		t.Errorf("status: %s", status.Payload)
	}
	metrics := box.metrics()
	for _, want := range []string{
		`gantry_camera_quality{camera="dock",quality="good"} 1`, `gantry_camera_frames_dropped_total{camera="yard",cause="decode_error"} 0`,
		"gantry_mqtt_connected 1", `gantry_engine_info{engine="` + engine + `",model="yolov8s"`, `nv_inference_count{model="yolov8s"`,
	} {
		if !strings.Contains(metrics, want) {
			t.Errorf("the metrics lack %s", want)
		}
	}

	box.stop()
	late := p.broker.Subscribe()
	if status := late.Await(statusTopic, nil); string(status.Payload) != `{"schema":1,"online":false}` {
		t.Errorf("status after a clean stop: %s", status.Payload)
	}
	for name := range p.cameras {
		expectBlind(t, late.Await(stateTopic(name), nil), "stopped")
	}
}

func TestAStoppedCameraIsBadWithinFiveSecondsAndRecovers(t *testing.T) {
	p := newPlant(t)
	box := p.run()
	good := p.awaitGood()
	for _, pair := range [][2]string{{"dock", "yard"}, {"yard", "dock"}} {
		name, other := pair[0], pair[1]
		camera := p.cameras[name]
		for how, outage := range map[string]struct{ begin, end func() }{
			"killed": {func() { camera.kill() }, func() { camera.restart(t) }},
			"frozen": {func() { camera.signal(syscall.SIGSTOP) }, func() { camera.signal(syscall.SIGCONT) }},
		} {
			p.client.Skip()
			began := time.Now()
			outage.begin()
			bad := p.client.Await(stateTopic(name), func(m testbroker.Message) bool { return m.Fields["quality"] != "good" })
			expectBlind(t, bad, "offline")
			delay := bad.Received.Sub(began)
			if delay > 5*time.Second {
				t.Errorf("camera %s, %s, was reported after %v", name, how, delay)
			}
			expectUndisturbed(t, p.client, other, good[other])

			outage.end()
			returned := time.Now()
			good[name] = p.client.Await(stateTopic(name), has("quality", "good"))
			t.Logf("camera %s, %s: bad after %v, and good %v after its return", name, how, delay, good[name].Received.Sub(returned))
			if good[name].Fields["blind_seconds"].(float64) <= bad.Fields["blind_seconds"].(float64) {
				t.Errorf("blind_seconds did not rise:\n%s\n%s", bad.Payload, good[name].Payload)
			}
			expectUndisturbed(t, p.client, other, good[other])
		}
	}
	expectNoSecret(t, "the log", box.stderr.String())
}

func TestBrokerRestartThenKillThenARemovedCamera(t *testing.T) {
	p := newPlant(t)
	box := p.run()
	epoch := p.awaitGood()["dock"].Fields["epoch"]

	p.broker.Restart()
	p.client = p.broker.Subscribe()
	p.awaitGood()
	p.client.Await(detectionsTopic("dock"), nil)

	box.kill()
	p.client.Await(statusTopic, has("online", false))
	if status := p.broker.Subscribe().Await(statusTopic, nil); status.Fields["online"] != false {
		t.Errorf("the will is not retained: %s", status.Payload)
	}

	p.watch("{name: dock, url: '" + p.cameras["dock"].url + "'}")
	delete(p.cameras, "yard")
	p.client.Skip()
	p.run()
	expectBlind(t, p.client.Await(stateTopic("dock"), nil), "starting")
	if state := p.awaitGood()["dock"]; state.Fields["epoch"] != epoch {
		t.Errorf("the epoch was %v: %s", epoch, state.Payload)
	}
	if left := p.broker.Subscribe().All(stateTopic("yard")); len(left) > 0 {
		t.Errorf("the removed camera is still retained: %s", left[0].Payload)
	}
}

func TestWrongPasswordsAreReportedAndNeverShown(t *testing.T) {
	p := newPlant(t)
	inURL := func(name string) string {
		return strings.Replace(p.cameras[name].url, "://", "://viewer:"+secret+"@", 1)
	}
	p.configure(`
mqtt: {url: ["tcp://box:%[1]s-wrong@%[2]s", "tcp://box:%[3]s@%[2]s"]}
cameras:
  - {name: dock, url: '%[4]s'}
  - {name: yard, url: '%[5]s'}
  - {name: gone, url: 'http://%[6]s/video?user=a&pwd=%[1]s'}`,
		secret, p.broker.Address, password, inURL("dock"), inURL("yard"), testbroker.FreeAddress(t))
	box := p.run()
	for name, reason := range map[string]string{"dock": "login_refused", "yard": "login_refused", "gone": "offline"} {
		expectBlind(t, p.client.Await(stateTopic(name), has("reason", reason)), reason)
	}
	box.await(&box.stderr, "check mqtt.username and the password")
	expectNoSecret(t, "the metrics", box.metrics())
	box.stop()
	expectNoSecret(t, "the log", box.stderr.String())
}
