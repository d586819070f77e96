package kserve_test

import (
	"bytes"
	"encoding/json"
	"image"
	"image/color"
	imagejpeg "image/jpeg"
	"log/slog"
	"mime/multipart"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gantry/appliance/internal/engines"
	"gantry/appliance/internal/kserve"
	"gantry/internal/testenv"
	"gantry/internal/testmodel"
	"gantry/pipeline"
	"gantry/pipeline/convert"
	"gantry/pipeline/decode"
	"gantry/pipeline/infer/repository"
	"gantry/pipeline/tensor"
	"gantry/pipeline/vision"
)

func succeed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// sidewaysJPEG is stored as 200x400 with EXIF orientation 6. Upright it is 400x200, with a bright bar in the middle.
func sidewaysJPEG(t *testing.T) string {
	picture := image.NewGray(image.Rect(0, 0, 200, 400))
	for i := range 60 * 200 {
		picture.Set(70+i%60, 110+i/60, color.White)
	}
	var file bytes.Buffer
	succeed(t, imagejpeg.Encode(&file, picture, nil))
	const exif = "\xff\xe1\x00\x22Exif\x00\x00MM\x00\x2a\x00\x00\x00\x08\x00\x01\x01\x12\x00\x03\x00\x00\x00\x01\x00\x06\x00\x00\x00\x00\x00\x00"
	return file.String()[:2] + exif + file.String()[2:]
}

// openPictureModels adds the seeded detector under each name, lets edit change the folder, and opens it on the cpu engine.
func openPictureModels(t *testing.T, edit func(dir string), names ...string) *repository.Repository {
	testenv.Libraries()
	dir, source := t.TempDir(), testmodel.Checkpoint(t, testmodel.Options{Size: 320})
	for _, name := range names {
		_, err := convert.Add(t.Context(), convert.Options{Source: source, Repository: dir, Name: name})
		succeed(t, err)
	}
	edit(dir)
	set, err := engines.Open(t.Context(), engines.Config{Engine: engines.CPU}, slog.New(slog.DiscardHandler))
	succeed(t, err)
	t.Cleanup(func() {
		if left := set.Pool().Outstanding(); left != 0 {
			t.Errorf("%d buffers are outstanding", left)
		}
		succeed(t, set.Close())
	})
	return openWith(t, repository.Options{Dirs: []string{dir}, Backends: set.Backends()})
}

// postForm takes a name and a value in turn. A name that starts with @ is that of a file.
func (s *server) postForm(fields ...string) reply {
	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	for field := range slices.Chunk(fields, 2) {
		if name, isFile := strings.CutPrefix(field[0], "@"); isFile {
			part, err := form.CreateFormFile(name, "photo.jpg")
			succeed(s.T, err)
			_, err = part.Write([]byte(field[1]))
			succeed(s.T, err)
		} else {
			succeed(s.T, form.WriteField(name, field[1]))
		}
	}
	succeed(s.T, form.Close())
	return s.postTo("/v1/detect", body.String(), "Content-Type", form.FormDataContentType())
}

func (r reply) expectDetections(want []vision.Detection) {
	r.t.Helper()
	var got struct{ Detections []vision.Detection }
	if err := json.Unmarshal([]byte(r.body), &got); err != nil || got.Detections == nil || !slices.Equal(got.Detections, want) {
		r.t.Errorf("got %d %s\nwant %v", r.status, r.body, want)
	}
}

// seenByCamera is what a camera on the model would find in the file.
func seenByCamera(t *testing.T, repo *repository.Repository, model, file string, thresholds pipeline.Thresholds) []vision.Detection {
	detector, err := pipeline.NewDetector(t.Context(), repo, model)
	succeed(t, err)
	picture, err := decode.Image([]byte(file), tensor.NewPool(nil), detector.Fit())
	succeed(t, err)
	defer picture.Pixels.Release()
	found, err := detector.Detect(t.Context(), picture, thresholds)
	succeed(t, err)
	return found
}

func TestDetectGivesWhatACameraSees(t *testing.T) {
	repo, photo := openPictureModels(t, func(string) {}, "net"), sidewaysJPEG(t)
	s, _ := serveHTTP(t, repo, kserve.Options{})
	all := seenByCamera(t, repo, "net", photo, pipeline.Thresholds{})
	people := slices.DeleteFunc(slices.Clone(all), func(d vision.Detection) bool { return d.Label != "person" })
	overlapping := seenByCamera(t, repo, "net", photo, pipeline.Thresholds{Confidence: 1e-9, IoU: 1})
	apart := seenByCamera(t, repo, "net", photo, pipeline.Thresholds{Confidence: 1e-9})
	if len(people) == 0 || len(people) == len(all) || slices.Equal(overlapping, apart) {
		t.Fatalf("the picture tells nothing apart: %v", all)
	}
	got := s.postTo("/v1/detect", photo, "Content-Type", "application/x-www-form-urlencoded") // as curl labels it
	got.expect(200, `{"width":400,"height":200,"model":"net","detections":[{"label":"`)
	got.expectDetections(all)
	got.expectDescribed(s.openAPI(), http.MethodPost, "/v1/detect")
	s.postTo("/v1/detect?model=net_pipeline&iou=1&confidence=1e-9", photo).expectDetections(overlapping)
	s.postTo("/v1/detect?model=net:1&confidence=1", photo).expectDetections(nil)
	s.postTo("/v1/detect?classes=person,+car", packed("gzip", photo), "Content-Encoding", "gzip").expectDetections(people)
	s.postForm("classes", "person", "@any", photo, "model", "net").expectDetections(people)

	for query, want := range map[string]string{
		"confidence=50": "from 0 to 1", "iou=NaN": "from 0 to 1", "conf=0.5": `did you mean \"confidence\"`, "iou=1&iou=0": "give it once",
		"classes=persn": `did you mean \"person\"`, "classes=a;b": "query is malformed", "model=net_nms": "/v2/models/net_nms/infer", "model=net:x": "version",
	} {
		s.postTo("/v1/detect?"+query, photo).expect(400, want)
	}
	s.postTo("/v1/detect?model=nat", photo).expect(404, `did you mean \"net\"`)
	s.postTo("/v1/detect?model=net:2", photo).expect(404, "version 2")
	s.postTo("/v1/detect", "").expect(400, "no picture", "--data-binary @")
	s.postTo("/v1/detect", "photo.jpg").expect(400, "--data-binary @")
	s.postTo("/v1/detect", photo[:len(photo)/2]).expect(400, "JPEG")
	s.postTo("/v1/detect", photo, "Content-Type", "multipart/form-data").expect(400, "form is malformed")
	s.postForm("image", "photo.jpg").expect(400, "no file")
	s.postForm("@a", photo, "@b", photo).expect(400, "several files")
	s.postForm(slices.Repeat([]string{"classes", "car"}, 101)...).expect(400, "over 100 fields")
	s.get("/v1/detect").expect(405, "takes POST")
}

func TestDetectChoosesItsModel(t *testing.T) {
	photo := sidewaysJPEG(t)
	repo := openPictureModels(t, func(dir string) {
		path := filepath.Join(dir, "boxed_nms", "config.pbtxt")
		config, err := os.ReadFile(path)
		succeed(t, err)
		config = bytes.ReplaceAll(config, []byte(`"source"`), []byte(`"letterbox"`))
		succeed(t, os.WriteFile(path, append(config, `parameters { key: "box_space" value { string_value: "letterbox" } }`...), 0o600))
		succeed(t, os.WriteFile(filepath.Join(dir, "headed", "1", "labels.txt"), []byte("name\nperson\nbicycle\ncar\n"), 0o600))
		source, labels := filepath.Join(t.TempDir(), "colours.onnx"), filepath.Join(t.TempDir(), "labels.txt")
		succeed(t, os.WriteFile(source, testmodel.Classifier(32), 0o600))
		succeed(t, os.WriteFile(labels, []byte("red\ngreen\nblue\n"), 0o600))
		_, err = convert.Add(t.Context(), convert.Options{Source: source, Repository: dir, Labels: labels})
		succeed(t, err)
	}, "boxed", "headed")
	undecided, api := serveHTTP(t, repo, kserve.Options{})
	undecided.postTo("/v1/detect", photo).expect(400, "?model=NAME, with one of boxed, headed")
	api.SetCameras("boxed", true)
	undecided.postTo("/v1/detect", photo).expect(200, `"model":"boxed"`)

	s, _ := serveHTTP(t, repo, kserve.Options{DefaultModel: "boxed"})
	s.postTo("/v1/detect", photo).expectDetections(seenByCamera(t, repo, "boxed", photo, pipeline.Thresholds{}))
	s.postTo("/v1/detect?model=headed", photo).expect(500, "3 classes, but its labels.txt has 4 lines")
	got := s.postTo("/v1/detect?model=colours", photo) // white is furthest above ImageNet's mean in blue
	got.expect(200, `{"width":400,"height":200,"model":"colours","label":"blue","class_id":2,"confidence":0.`)
	got.expectDescribed(s.openAPI(), http.MethodPost, "/v1/detect")
	s.postTo("/v1/detect?model=colours&iou=0.5", photo).expect(400, "is a classifier", "leave iou out")

	none, _ := serveHTTP(t, openEchoes(t, repository.Options{}, nil), kserve.Options{})
	none.postTo("/v1/detect", photo).expect(404, "gantry model add")
}
