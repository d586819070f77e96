package convert

import (
	"compress/gzip"
	"io"
	"path/filepath"
	"strings"
	"testing"

	"gantry/pipeline/backend/builtin"
)

func TestAnExportThatNeedsNoNMSGetsNoSuppression(t *testing.T) {
	packed := must(gzip.NewReader(strings.NewReader(read("../internal/yolo/testdata/yolo26_fixed.onnx.gz"))))
	source, dir := write(filepath.Join(t.TempDir(), "m.onnx"), string(must(io.ReadAll(packed)))), t.TempDir()
	must(Add(t.Context(), Options{Source: source, Repository: dir}))
	want := builtin.Network{Format: 1, Width: 96, Height: 64, Stride: 32, Fit: "letterbox", EveryClass: true}
	if got := must(builtin.ReadNetwork(filepath.Join(dir, "m_nms", "1"))); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	classes := map[[4]float32]int{}
	found := detect(t, open(t, dir), "m")
	for _, d := range found {
		classes[d.Box]++
	}
	if len(classes) == len(found) {
		t.Errorf("no box has two classes among %v", found)
	}
}
