package convert

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"image"
	"image/png"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"gantry/internal/testenv"
	"gantry/pipeline/backend/builtin"
	"gantry/pipeline/backend/onnx"
	"gantry/pipeline/infer"
	"gantry/pipeline/infer/repository"
	"gantry/pipeline/internal/graph"
	"gantry/pipeline/internal/steps"
	"gantry/pipeline/tensor"
	"gantry/pipeline/vision"
)

const tinyDETR = "../internal/detr/testdata/tiny"

func TestMain(m *testing.M) {
	testenv.Libraries()
	goleak.VerifyTestMain(m)
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func read(path string) string { return string(must(os.ReadFile(path))) }

func write(path, text string) string {
	check(os.MkdirAll(filepath.Dir(path), 0o755))
	check(os.WriteFile(path, []byte(text), 0o600))
	return path
}

func edit(path, from, to string) {
	if !strings.Contains(read(path), from) {
		panic(path + " lacks " + from)
	}
	write(path, strings.Replace(read(path), from, to, 1))
}

func checkError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want an error with %q", err, want)
	}
}

// snapshot describes everything under a folder, hidden files and empty folders too.
func snapshot(root string) map[string]string {
	entries := map[string]string{}
	check(fs.WalkDir(os.DirFS(root), ".", func(path string, entry fs.DirEntry, err error) error {
		check(err)
		entries[path] = must(entry.Info()).Mode().String()
		if entry.Type().IsRegular() {
			entries[path] += fmt.Sprintf(" %.8x", sha256.Sum256([]byte(read(filepath.Join(root, path)))))
		}
		return nil
	}))
	return entries
}

func checkSame(t *testing.T, want, got map[string]string) {
	t.Helper()
	for path := range got {
		if got[path] != want[path] {
			t.Errorf("%s is %q, want %q", path, got[path], want[path])
		}
	}
	for path := range want {
		if got[path] == "" {
			t.Errorf("%s is missing", path)
		}
	}
}

// fixedExport writes an ONNX detector of two classes that works only on one 32x32 picture at a time.
func fixedExport(t *testing.T) string {
	b := graph.NewBuilder()
	images := b.Input(graph.Value{Name: "images", Type: tensor.FP32, Shape: []int64{1, 3, 32, 32}})
	b.Output(graph.Value{Name: "output0", Type: tensor.FP32, Shape: []int64{1, 6, 512}}, b.Op("Reshape", nil, images, b.Ints(1, 6, 512)))
	b.Model().Metadata["names"] = "{0: 'bolt', 1: 'nut'}"
	return write(filepath.Join(t.TempDir(), "fixed.onnx"), string(must(b.Model().Marshal())))
}

// open loads a repository on the CPU until the test ends.
func open(t *testing.T, dir string) *repository.Repository {
	t.Helper()
	pool, log := tensor.NewPool(nil), slog.New(slog.DiscardHandler)
	engine, err := onnx.New(pool, log)
	if err != nil {
		testenv.Missing(t, err.Error())
	}
	repo := must(repository.Open(t.Context(), repository.Options{Dirs: []string{dir}, Backends: map[string]infer.Backend{"onnxruntime": engine, "gantry": builtin.New(pool, nil)}, Log: log}))
	t.Cleanup(func() {
		if err := repo.Close(); err != nil || pool.Outstanding() != 0 {
			t.Errorf("closed with %v and %d buffers outstanding", err, pool.Outstanding())
		}
	})
	if err := repo.Err(); err != nil {
		t.Fatal(err)
	}
	return repo
}

// detect sends a patterned PNG to the latest version of a model's ensemble.
func detect(t *testing.T, repo *repository.Repository, name string) []vision.Detection {
	t.Helper()
	picture := image.NewNRGBA(image.Rect(0, 0, 96, 64))
	for i := range picture.Pix {
		picture.Pix[i] = uint8(i * i / 977)
		if i%4 == 3 {
			picture.Pix[i] = 255
		}
	}
	var encoded bytes.Buffer
	check(png.Encode(&encoded, picture))
	inputs := infer.Tensors{"image_raw": tensor.FromElements(encoded.Bytes())}
	defer inputs.Release()
	outputs, err := must(repo.Model(name+"_pipeline", 0)).Infer(t.Context(), &infer.Request{Inputs: inputs})
	if err != nil {
		t.Fatal(err)
	}
	defer outputs.Release()
	return must(steps.Detections(outputs))
}
