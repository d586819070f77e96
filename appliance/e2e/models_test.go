package e2e

import (
	"bytes"
	"fmt"
	"image"
	"image/color"
	"image/draw"
	"image/jpeg"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gantry/appliance/internal/testbroker"
	"gantry/internal/testmodel"
)

func (s *site) write(name string, data []byte) string {
	path := filepath.Join(s.dir, name)
	check(s.t, os.WriteFile(path, data, 0o600))
	return path
}

func (s *site) addModel(name, source string, flags ...string) {
	succeed(s.t, append([]string{"model", "add", source, "--repository", filepath.Join(s.dir, "state", "models"), "--name", name}, flags...)...)
}

// stripes is red in its left quarter, and blue in the rest.
func stripes(t *testing.T) []byte {
	picture := image.NewRGBA(image.Rect(0, 0, 320, 192))
	draw.Draw(picture, picture.Rect, image.NewUniform(color.RGBA{B: 255, A: 255}), image.Point{}, draw.Src)
	draw.Draw(picture, image.Rect(0, 0, 80, 192), image.NewUniform(color.RGBA{R: 255, A: 255}), image.Point{}, draw.Src)
	var file bytes.Buffer
	check(t, jpeg.Encode(&file, picture, nil))
	return file.Bytes()
}

func labelled(classifier string, label any) func(testbroker.Message) bool {
	return func(state testbroker.Message) bool {
		all, _ := state.Fields["classifiers"].(map[string]any)
		answer, _ := all[classifier].(map[string]any)
		return answer != nil && answer["label"] == label
	}
}

func TestAClassifierLabelsAPictureOrAZoneAndIsUnknownWhenBlind(t *testing.T) {
	t.Parallel()
	s := &site{t: t, dir: t.TempDir()}
	s.config = filepath.Join(s.dir, "gantry.yaml")
	s.addModel("colour", s.write("colour.onnx", testmodel.Classifier(32)), "--labels", s.write("labels.txt", []byte("red\r\ngreen\r\nblue\r\n")))
	cam := startCamera(t, "http", s.write("stripes.mjpeg", bytes.Repeat(stripes(t), 5)))
	broker := testbroker.Start(t, testbroker.Options{})
	client := broker.Subscribe()
	s.configure(`mqtt: {url: 'tcp://%s'}
cameras:
  - name: press
    url: '%s'
    username: viewer
    password: '%s'
    checks: off
    model: colour
    zones:
      - {name: left, polygon: [[0, 0], [0.2, 0], [0.2, 1], [0, 1]]}
      - {name: edge, polygon: [[0.15, 0], [0.35, 0], [0.35, 1], [0.15, 1]]}
    classifiers:
      - {name: lamp, model: colour, zone: left, confidence: 0.99}
      - {name: mixed, model: colour, zone: edge, confidence: 0.99}
`, broker.Address, cam.url, password)
	s.run()

	state := client.Await(stateTopic("press"), has("quality", "good"))
	if !labelled("colour", "blue")(state) || !labelled("lamp", "red")(state) || !labelled("mixed", nil)(state) ||
		!strings.Contains(string(state.Payload), `"zones":{}`) {
		t.Errorf("want blue, red, an unsure label, and no zone's count: %s", state.Payload)
	}
	cam.kill()
	state = client.Await(stateTopic("press"), has("reason", "offline"))
	if !strings.Contains(string(state.Payload), `"lamp":{"label":null,"class_id":null,"confidence":null}`) {
		t.Errorf("a blind camera still has a label: %s", state.Payload)
	}
}

func TestACameraFollowsANewVersionUnlessItLacksALabelInUse(t *testing.T) {
	t.Parallel()
	s := newSite(t, seededModel(t))
	_, entry := walkerCamera(t, "dock", 4, "")
	broker := testbroker.Start(t, testbroker.Options{})
	client := broker.Subscribe()
	s.configure("mqtt: {url: 'tcp://%s'}\ncameras: [%s]", broker.Address, entry)
	text := must(os.ReadFile(s.config))(t)
	s.write("gantry.yaml", bytes.Replace(text, []byte("models: {"), []byte("models: {control: poll, poll_interval: 200ms, "), 1))
	box := s.run()
	good := client.Await(stateTopic("dock"), has("quality", "good"))
	awaitUseOf := func(version int) {
		t.Helper()
		series := fmt.Sprintf(`nv_inference_request_success{model="yolov8s_pipeline",version="%d"} `, version)
		testbroker.Eventually(t, series, func() bool {
			_, value, found := strings.Cut(box.metrics(), series)
			return found && !strings.HasPrefix(value, "0")
		})
	}

	s.addModel("yolov8s", seededModel(t))
	awaitUseOf(2)
	s.addModel("yolov8s", testmodel.Checkpoint(t, testmodel.Options{Size: 160, Labels: []string{"person", "pallet"}}))
	box.await(&box.stderr, `version 3 has no label \"bicycle\"`)
	awaitUseOf(2)
	expectUndisturbed(t, client, "dock", good)
}
