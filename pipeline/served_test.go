package pipeline

import (
	"bytes"
	"image"
	"image/color"
	"image/draw"
	"image/png"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gantry/internal/testmodel"
	"gantry/pipeline/backend/builtin"
	"gantry/pipeline/backend/onnx"
	"gantry/pipeline/convert"
	"gantry/pipeline/decode"
	"gantry/pipeline/infer"
	"gantry/pipeline/infer/repository"
	"gantry/pipeline/tensor"
	"gantry/pipeline/vision"
)

// shelf is a repository on disk with the model "net", to be edited as a user would.
type shelf struct {
	*testing.T
	dir  string
	pool *tensor.Pool
}

func newShelf(t *testing.T, versions ...testmodel.Options) shelf {
	s := shelf{t, t.TempDir(), tensor.NewPool(nil)}
	for _, options := range versions {
		_, err := convert.Add(t.Context(), convert.Options{Source: testmodel.Checkpoint(t, options), Repository: s.dir, Name: "net"})
		s.must(err)
	}
	return s
}

func (s shelf) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s shelf) replace(name, from, to string) {
	s.Helper()
	path := filepath.Join(s.dir, name)
	text, err := os.ReadFile(path)
	s.must(err)
	if !bytes.Contains(text, []byte(from)) {
		s.Fatalf("%s has no %q", name, from)
	}
	s.must(os.WriteFile(path, []byte(strings.ReplaceAll(string(text), from, to)), 0o600))
}

func (s shelf) detector() (*Detector, error) {
	log := slog.New(slog.DiscardHandler)
	cpu, err := onnx.New(s.pool, log)
	s.must(err)
	repo, err := repository.Open(s.Context(), repository.Options{Dirs: []string{s.dir}, Backends: map[string]infer.Backend{"onnxruntime": cpu, "gantry": builtin.New(s.pool, nil)}, Log: log})
	s.must(err)
	s.Cleanup(func() {
		if err := repo.Close(); err != nil || s.pool.Outstanding() != 0 {
			s.Errorf("closing gave %v, with %d buffers outstanding", err, s.pool.Outstanding())
		}
	})
	return NewDetector(s.Context(), repo, "net")
}

// findEdges runs the model on a picture of upright stripes.
func (s shelf) findEdges(width, height int) []vision.Detection {
	canvas := image.NewGray(image.Rect(0, 0, width, height))
	for x := 0; x < width; x += 50 {
		draw.Draw(canvas, image.Rect(x, 0, x+25, height), image.NewUniform(color.White), image.Point{}, draw.Src)
	}
	var file bytes.Buffer
	s.must(png.Encode(&file, canvas))
	picture, err := decode.Image(file.Bytes(), s.pool, decode.Fit{})
	s.must(err)
	defer picture.Release()
	detector, err := s.detector()
	s.must(err)
	found, err := detector.Detect(s.Context(), picture, Thresholds{})
	s.must(err)
	return found
}

func TestDetectorHasTheLabelsOfTheVersionThatItsEnsembleHolds(t *testing.T) {
	s := newShelf(t, testmodel.Options{Size: 160}, testmodel.Options{Labels: []string{"car", "bus", "person"}, Size: 320})
	s.replace("net_pipeline/config.pbtxt", "model_version: -1", "model_version: 1")
	detector, err := s.detector()
	s.must(err)
	if detector.Labels()[0] != "person" || detector.Fit().Width != 160 {
		t.Errorf("labels %q and fit %v, want those of version 1", detector.Labels(), detector.Fit())
	}
}

func TestDetectorGivesSourcePixelsWhateverTheAPIGives(t *testing.T) {
	for _, size := range []image.Point{{X: 400, Y: 251}, {X: 190, Y: 411}} {
		s := newShelf(t, testmodel.Options{Size: 320})
		want := s.findEdges(size.X, size.Y)
		s.replace("net_nms/config.pbtxt", `string_value: "source"`, `string_value: "letterbox"`)
		got := s.findEdges(size.X, size.Y)
		near := func(a, b float32) bool { return math.Abs(float64(a-b)) < 0.01 }
		if len(want) == 0 || !slices.EqualFunc(got, want, func(a, b vision.Detection) bool { return slices.EqualFunc(a.Box[:], b.Box[:], near) }) {
			t.Errorf("%v: got %v, want %v", size, got, want)
		}
	}
}

func TestLabelsMustHaveALineForEachClass(t *testing.T) {
	for text, want := range map[string]string{
		"person\nbicycle\ncar":           "",
		"person\r\nbike\r\ncar\r\n \r\n": "",
		"person\n\n\n":                   "",
		"names:\nperson\nbicycle\ncar\n": "3 classes, but its labels file has 4 lines",
		"\nperson\nbicycle\ncar\n":       "has 4 lines",
		"person\n\nbicycle\n\ncar\n":     "has 5 lines",
		"person\ncar\n":                  "has 2 lines",
		"person, bicycle, car\n":         "has 1 lines",
		"\n\n\n":                         "has no labels",
	} {
		s := newShelf(t, testmodel.Options{Size: 160})
		s.replace("net/1/labels.txt", "person\nbicycle\ncar\n", text)
		if detector, err := s.detector(); want != "" {
			expectError(t, err, want)
		} else if err != nil || len(detector.Labels()) != 3 {
			t.Errorf("%q: %v", text, err)
		}
	}
}

func TestDetectorKnowsTheConfidenceOfItsModel(t *testing.T) {
	s := newShelf(t, testmodel.Options{Size: 160})
	s.replace("net_nms/config.pbtxt", `"0.25"`, `" 0.6 "`)
	detector, err := s.detector()
	s.must(err)
	if detector.latest.Load().confidence != 0.6 {
		t.Errorf("confidence %v", detector.latest.Load().confidence)
	}
}

func TestTurnsFollowAModelThatMovesElsewhere(t *testing.T) {
	local := infer.Description{Instances: 2, Cores: new(infer.Cores)}
	s := newServed("net", &edition{network: local})
	first := s.turns()
	if s.adopt(&edition{network: local}); s.turns() != first {
		t.Error("a new version on the same engine lost the cameras' places")
	}
	if s.adopt(&edition{network: infer.Description{Instances: 64}}); s.turns().free != 64 || s.turns().processor == first.processor {
		t.Errorf("on remote servers: %+v", s.turns())
	}
}

func TestAnEarlierVersionThatLacksALabelInUseIsNotGoneBackTo(t *testing.T) {
	s := newShelf(t, testmodel.Options{Size: 160, Labels: []string{"person"}}, testmodel.Options{Size: 160})
	detector, err := s.detector()
	s.must(err)
	detector.use("car")
	earlier, err := detector.repo.Pin(t.Context(), "net_pipeline", 1)
	s.must(err)
	defer earlier.Release()
	s.must(detector.Admit(earlier))
	s.must(os.WriteFile(filepath.Join(s.dir, "net", "2", repository.HoldFile), nil, 0o600))
	expectError(t, detector.Admit(earlier), `no label "car"`)
}
