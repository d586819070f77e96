//go:build peers

package e2e

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"gantry/internal/testenv"
)

func TestEvalAgreesWithPycocotools(t *testing.T) {
	model, images, labels := testenv.Data(t, "models/yolov8s.pt"), testenv.Data(t, "coco/images"), testenv.Data(t, "coco/instances.json")
	gantry := func(args ...string) []byte {
		return must(exec.Command(binary, append(args, "--json", "--engine", engine, "--model", model)...).Output())(t)
	}
	var report evalReport
	check(t, json.Unmarshal(gantry("eval", "--images", images, "--labels", labels), &report))
	detections := filepath.Join(t.TempDir(), "detections.jsonl")
	check(t, os.WriteFile(detections, gantry("detect", "--confidence", "0.001", "--iou", "0.7", images), 0o600))
	printed := must(exec.Command(testenv.Python(t), filepath.Join(testenv.Root(), "bench", "score.py"), "map", labels, detections).Output())(t)
	var peer float64
	must(fmt.Sscanf(string(printed), "mAP %f", &peer))(t)
	t.Logf("gantry eval %.2f, pycocotools %.2f", 100*report.MAP, peer)
	if math.Abs(100*report.MAP-peer) > 0.1 {
		t.Error("they are over 0.1 apart")
	}
}
