package hub

import (
	"encoding/json"
	"io"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"gantry/appliance/internal/engines"
	"gantry/internal/testenv"
	"gantry/pipeline"
	"gantry/pipeline/convert"
	"gantry/pipeline/decode"
	"gantry/pipeline/infer/repository"
	"gantry/pipeline/vision"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func overlap(a, b [4]float32) float32 {
	shared := max(0, min(a[2], b[2])-max(a[0], b[0])) * max(0, min(a[3], b[3])-max(a[1], b[1]))
	return shared / ((a[2]-a[0])*(a[3]-a[1]) + (b[2]-b[0])*(b[3]-b[1]) - shared)
}

// The real weights take the whole way: hub, conversion, repository, JPEG.
func TestDETRAgreesWithTransformers(t *testing.T) {
	images := testenv.Data(t, "coco/images")
	folder, err := Resolve(t.Context(), "detr-resnet-50", io.Discard)
	if err != nil {
		testenv.Missing(t, err.Error())
	}
	// The weights alone, as someone would carry them to a site with no internet.
	weights, dir := filepath.Join(t.TempDir(), "model.safetensors"), t.TempDir()
	if err := os.Symlink(filepath.Join(folder, "model.safetensors"), weights); err != nil {
		t.Fatal(err)
	}
	added := must(convert.Add(t.Context(), convert.Options{Source: weights, Repository: dir, Name: "detr"}))
	if labels := added.Labels; len(labels) != 91 || labels[0] != "" || labels[1] != "person" || labels[90] != "toothbrush" {
		t.Errorf("labels %q", labels)
	}

	testenv.Libraries()
	log := slog.New(slog.DiscardHandler)
	set := must(engines.Open(t.Context(), engines.Config{Engine: "cpu"}, log))
	defer set.Close()
	repo := must(repository.Open(t.Context(), repository.Options{Dirs: []string{dir}, Backends: set.Backends(), Log: log}))
	defer repo.Close()
	detector := must(pipeline.NewDetector(t.Context(), repo, "detr"))

	var reference struct{ Pictures map[string][]vision.Detection }
	if err := json.Unmarshal(must(os.ReadFile("testdata/detr_boxes.json")), &reference); err != nil || len(reference.Pictures) == 0 {
		t.Fatalf("no reference boxes: %v", err)
	}
	for name, expected := range reference.Pictures {
		picture := must(decode.Image(must(os.ReadFile(filepath.Join(images, name))), set.Pool(), detector.Fit()))
		found := must(detector.Detect(t.Context(), picture, pipeline.Thresholds{Confidence: 0.49}))
		picture.Release()
		checkAgreement(t, name, found, expected)
	}
	if n := set.Pool().Outstanding(); n != 0 {
		t.Errorf("%d buffers outstanding", n)
	}
}

// checkAgreement takes the boxes found above 0.49 and those expected above 0.5, which allows for the gap in scores.
func checkAgreement(t *testing.T, name string, found, expected []vision.Detection) {
	t.Helper()
	hasTwin := func(d vision.Detection, among []vision.Detection) bool {
		return slices.ContainsFunc(among, func(other vision.Detection) bool {
			return d.ClassID == other.ClassID && math.Abs(float64(d.Score-other.Score)) <= 0.01 && overlap(d.Box, other.Box) >= 0.95
		})
	}
	for _, d := range expected {
		if !hasTwin(d, found) {
			t.Errorf("%s: missed %v", name, d)
		}
	}
	for _, d := range found {
		if d.Score > 0.51 && !hasTwin(d, expected) {
			t.Errorf("%s: transformers has no %v", name, d)
		}
	}
}
