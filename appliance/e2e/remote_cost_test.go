package e2e

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"gantry/appliance/internal/v2client"
	"gantry/internal/testenv"
	"gantry/pipeline/infer"
	"gantry/pipeline/tensor"
	"gantry/pipeline/vision"
)

// TestRemoteCost measures the traffic and the accuracy of each way to send a picture.
func TestRemoteCost(t *testing.T) {
	skipUnlessRemoteTest(t)
	models := filepath.Join(newSite(t, testenv.Data(t, "models/yolov8s.pt")).dir, "state", "models")
	far := startFarServer(t, models, "grpc")
	pictures := must(filepath.Glob(filepath.Join(testenv.Data(t, "coco/images"), "*.jpg")))(t)
	for _, send := range []string{"jpeg", "tensors"} {
		ours := copyOf(t, os.DirFS(models))
		makeRemote(t, ours, "yolov8s", "servers", far.url, "send", send, "check_timeout", "1m", "timeout", "5m")
		box := ready(prepare(t, "serve", "--model-repository", ours, "--engine", engine, "--http-port=0", "--grpc-port=0", "--metrics-port=0"))
		client := must(v2client.Dial(box.address("http"), v2client.Options{}))(t)
		detect := func(path string, parameters map[string]any) infer.Tensors {
			inputs := infer.Tensors{"image_raw": tensor.FromElements(must(os.ReadFile(path))(t))}
			return must(client.Infer(t.Context(), v2client.Model{Name: "yolov8s_pipeline"}, &infer.Request{Inputs: inputs, Parameters: parameters}))(t)
		}
		frame := filepath.Join(t.TempDir(), "frame.jpg")
		check(t, exec.Command(testenv.Program(t, "ffmpeg"), "-nostdin", "-i", pictures[0], "-vf", "scale=1920:1080", "-q:v", "2", frame).Run())
		detect(frame, nil)
		sent, received := box.remoteMetric("sent_bytes_total", ""), box.remoteMetric("received_bytes_total", "")
		t.Logf("%s, a 16:9 picture: %.0f bytes out, %.0f back", send, sent, received)

		var lines []byte
		for _, path := range pictures {
			found, detections := detect(path, map[string]any{"confidence": 0.001, "iou": 0.7}), []vision.Detection{}
			for i, box := range slices.Collect(slices.Chunk(tensor.Values[float32](found["boxes"]), 4)) {
				class := int(tensor.Values[int32](found["class_ids"])[i])
				detections = append(detections, vision.Detection{ClassID: class, Score: tensor.Values[float32](found["scores"])[i], Box: [4]float32(box)})
			}
			lines = append(append(lines, must(json.Marshal(map[string]any{"source": path, "detections": detections}))(t)...), '\n')
		}
		t.Logf("%s, the mean of %d COCO pictures: %.0f bytes out", send, len(pictures), (box.remoteMetric("sent_bytes_total", "")-sent)/float64(len(pictures)))
		script := filepath.Join(testenv.Root(), "bench", "score.py")
		output, err := exec.Command(testenv.Python(t), script, "map", testenv.Data(t, "coco/instances.json"), scratchFile(t, string(lines))).CombinedOutput()
		if t.Logf("%s: %s", send, output); err != nil && send == "tensors" { // the pass mark is for pictures that lose nothing
			t.Error(err)
		}
		client.Close()
		box.stop()
	}
}
