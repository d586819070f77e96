package e2e

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"image/jpeg"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"gantry/appliance/internal/testbroker"
	"gantry/internal/testenv"
	"gantry/pipeline/vision"
)

const (
	// confident boxes must be found again, as in the accuracy tests.
	confident  = 0.5
	leastIoU   = 0.85
	leastShare = 0.97
)

// referenceBox is model-labelled by Ultralytics: x1, y1, x2, y2, score, class.
type referenceBox [6]float32

// cocoFilm writes COCO pictures of one size end to end, and returns the confident boxes in each.
func cocoFilm(t *testing.T, path string) (frames [][]referenceBox) {
	t.Helper()
	const length, leastBoxes = 8, 4
	var reference map[string][]referenceBox
	check(t, json.Unmarshal(must(os.ReadFile(testenv.Data(t, "models/yolov8s-coco.json")))(t), &reference))
	images := testenv.Data(t, "coco/images")
	var film []byte
	for _, name := range slices.Sorted(maps.Keys(reference)) {
		file, err := os.ReadFile(filepath.Join(images, name))
		if os.IsNotExist(err) {
			continue // a GPU bundle may carry only some
		}
		check(t, err)
		size := must(jpeg.DecodeConfig(bytes.NewReader(file)))(t)
		boxes := slices.DeleteFunc(reference[name], func(box referenceBox) bool { return box[4] < confident })
		if size.Width == 640 && size.Height == 480 && len(boxes) >= leastBoxes {
			film, frames = append(film, file...), append(frames, boxes)
		}
		if len(frames) == length {
			break
		}
	}
	if len(frames) < 2 {
		testenv.Missing(t, "two COCO pictures of 640x480")
	}
	check(t, os.WriteFile(path, film, 0o600))
	return frames
}

func overlap(a referenceBox, b [4]float32) float32 {
	shared := max(0, min(a[2], b[2])-max(a[0], b[0])) * max(0, min(a[3], b[3])-max(a[1], b[1]))
	return shared / ((a[2]-a[0])*(a[3]-a[1]) + (b[2]-b[0])*(b[3]-b[1]) - shared)
}

// recognise returns the frame with the most boxes among the detections, and how many that is.
func recognise(frames [][]referenceBox, detections []vision.Detection) (frame, found int) {
	for i, boxes := range frames {
		matches := 0
		for _, box := range boxes {
			if slices.ContainsFunc(detections, func(d vision.Detection) bool {
				return d.ClassID == int(box[5]) && overlap(box, d.Box) >= leastIoU
			}) {
				matches++
			}
		}
		if matches > found {
			frame, found = i, matches
		}
	}
	return frame, found
}

// This test needs only Mosquitto, the program and the data, so it can run on a GPU machine with no toolchain.
func TestMJPEGCamerasAgreeWithUltralytics(t *testing.T) {
	cameras := must(strconv.Atoi(cmp.Or(os.Getenv("GANTRY_TEST_CAMERAS"), "2")))(t)
	results := 5 // from each camera
	if engine != "cpu" {
		results = 100
	}
	s := newSite(t, testenv.Data(t, "models/yolov8s.pt"))
	film := filepath.Join(s.dir, "coco.mjpeg")
	frames := cocoFilm(t, film)
	simulator := prepare(t, "simulate", film, "--rtsp", "off", "--http", "127.0.0.1:0", "--fps", "15")
	simulator.command.Env = append(simulator.command.Env, "PATH=") // no FFmpeg
	simulator.start().await(&simulator.stdout, "\n")

	broker := testbroker.Start(t, testbroker.Options{})
	client := broker.Subscribe()
	var names []string
	for i := range cameras {
		names = append(names, fmt.Sprint("camera", i))
	}
	s.configure("mqtt: {url: 'tcp://%s'}\ncamera_defaults: {url: '%s', fps: 0, max_result_age: 1m}\ncameras: [{name: %s}]",
		broker.Address, strings.TrimSpace(simulator.stdout.String()), strings.Join(names, "}, {name: "))
	box := s.run()
	status := client.Await(statusTopic, has("online", true))
	if status.Fields["engine"] != engine {
		t.Errorf("status: %s", status.Payload)
	}
	for _, name := range names {
		client.Await(stateTopic(name), has("quality", "good"))
		for range results {
			client.Await(detectionsTopic(name), nil)
		}
	}
	box.stop()

	var found, wanted int
	var rate float64
	var latencies []float64
	for _, name := range names {
		messages := client.All(detectionsTopic(name))
		rate += float64(len(messages)-1) / messages[len(messages)-1].Received.Sub(messages[0].Received).Seconds()
		for _, message := range messages {
			p := parsePicture(t, message.Payload)
			frame, matches := recognise(frames, p.Detections)
			found, wanted, latencies = found+matches, wanted+len(frames[frame]), append(latencies, p.LatencyMs)
		}
	}
	slices.Sort(latencies)
	t.Logf("%s, %d cameras at 15 fps: %.1f results a second, latency p50 %.1f ms and p99 %.1f ms, %d of %d boxes found",
		status.Payload, cameras, rate, latencies[len(latencies)/2], latencies[len(latencies)*99/100], found, wanted)
	if float64(found) < leastShare*float64(wanted) {
		t.Errorf("found %d of Ultralytics' %d confident boxes", found, wanted)
	}
}
