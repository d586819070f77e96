package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"gantry/internal/testenv"
)

// score hands what `gantry detect` prints for the COCO pictures to bench/score.py, which holds the pass marks.
func score(t *testing.T, model, measure, reference string, flags ...string) {
	t.Helper()
	args := append([]string{"detect", "--json", "--engine", engine, "--model", testenv.Data(t, model), testenv.Data(t, "coco/images")}, flags...)
	detections := filepath.Join(t.TempDir(), "detections.jsonl")
	check(t, os.WriteFile(detections, []byte(succeed(t, args...)), 0o600))
	script := filepath.Join(testenv.Root(), "bench", "score.py")
	output, err := exec.Command(testenv.Python(t), script, measure, testenv.Data(t, reference), detections).CombinedOutput()
	t.Logf("%s", output)
	check(t, err)
}

func TestCheckpointReachesItsMAPByPycocotools(t *testing.T) {
	score(t, "models/yolov8s.pt", "map", "coco/instances.json", "--confidence", "0.001", "--iou", "0.7")
}

func TestStockExportFindsUltralyticsOwnBoxes(t *testing.T) {
	score(t, "models/yolov8s.onnx", "agree", "models/yolov8s-coco.json")
}
