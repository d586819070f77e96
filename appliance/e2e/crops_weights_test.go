//go:build peers

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gantry/internal/testenv"
)

func TestCropsExampleWithRealWeights(t *testing.T) {
	page := openCropsPage(t)
	check(t, os.Symlink(must(filepath.Abs(testenv.Data(t, "models/yolov8s.pt")))(t), filepath.Join(page.dir, "yolov8s")))
	page.run(1)
	page.run(2)
	page.serve()
	for name, wanted := range map[string][]string{
		"000000104455.jpg": {"zebra"}, "000000318080.jpg": {"brown bear"}, "000000519208.jpg": {"elephant"}, "000000022892.jpg": {"cat", "pot"},
	} {
		outputs := page.send(must(os.ReadFile(testenv.Data(t, "coco/images/"+name)))(t))
		t.Logf("%s: %v %q %.2f", name, outputs["class_ids"], outputs["crop_labels"], outputs["crop_confidences"])
		for _, label := range wanted {
			if !strings.Contains(fmt.Sprint(outputs["crop_labels"]), label) {
				t.Errorf("%s has no %s", name, label)
			}
		}
	}
}
