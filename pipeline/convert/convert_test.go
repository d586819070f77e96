package convert

import (
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"gantry/internal/testmodel"
	"gantry/pipeline/backend/builtin"
	"gantry/pipeline/vision"
)

func checkpoint(t *testing.T) string {
	return testmodel.Checkpoint(t, testmodel.Options{Seed: 1, Classes: 3})
}

func TestEveryKindOfSourceRunsWhateverItsExtension(t *testing.T) {
	detr := t.TempDir()
	check(os.CopyFS(detr, os.DirFS(tinyDETR)))
	for _, c := range []struct {
		source        string
		size          int
		labels, batch int
		steps         builtin.Network
	}{
		{write(filepath.Join(t.TempDir(), "a.onnx"), read(checkpoint(t))), 96, 3, 32,
			builtin.Network{Format: 1, Width: 96, Height: 96, Stride: 32, Fit: "letterbox", Suppress: true}},
		{write(filepath.Join(t.TempDir(), "b.pt"), read(fixedExport(t))), 32, 2, 0,
			builtin.Network{Format: 1, Width: 32, Height: 32, Fit: "letterbox", Suppress: true}},
		{write(filepath.Join(detr, "c.pt"), read(tinyDETR+"/model.safetensors")), 0, 3, 32,
			builtin.Network{Format: 1, Width: 1333, Height: 800, Fit: "resize"}},
		{tinyDETR, 120, 3, 32, builtin.Network{Format: 1, Width: 200, Height: 120, Fit: "resize"}},
	} {
		t.Run(filepath.Base(c.source), func(t *testing.T) {
			dir := t.TempDir()
			added := must(Add(t.Context(), Options{Source: c.source, Repository: dir, Size: c.size}))
			repo := open(t, dir)
			network := must(repo.Model(added.Name, 1))
			if len(added.Labels) != c.labels || !slices.Equal(network.Labels(), added.Labels) || network.MaxBatchSize() != c.batch {
				t.Errorf("added %+v, loaded labels %q and batch %d", added, network.Labels(), network.MaxBatchSize())
			}
			for _, role := range []string{roleDecode, roleLetterbox, roleNMS} {
				if got := must(builtin.ReadNetwork(filepath.Join(dir, added.Name+suffix(role), "1"))); got != c.steps {
					t.Errorf("%s has %+v, want %+v", role, got, c.steps)
				}
			}
			if len(detect(t, repo, added.Name)) == 0 {
				t.Error("no detections")
			}
		})
	}
}

func TestARepositorysOwnNetworkIsASource(t *testing.T) {
	dir, labels := t.TempDir(), []string{"Tür", `6" pipe`, `it's a\b`, "托盘\u00a0A"}
	must(Add(t.Context(), Options{Source: testmodel.Checkpoint(t, testmodel.Options{Labels: labels}), Repository: dir, Name: "a", Size: 96}))
	again := must(Add(t.Context(), Options{Source: filepath.Join(dir, "a/1/model.onnx"), Repository: dir, Name: "b"}))
	if steps := must(builtin.ReadNetwork(filepath.Join(dir, "b_letterbox/1"))); !slices.Equal(again.Labels, labels) || steps.Width != 96 {
		t.Errorf("labels %q, steps %+v", again.Labels, steps)
	}
	must(Add(t.Context(), Options{Source: tinyDETR, Repository: dir, Name: "detr"}))
	_, err := Add(t.Context(), Options{Source: filepath.Join(dir, "detr/1/model.onnx"), Repository: dir, Name: "c"})
	checkError(t, err, "this is a DETR")
}

// The sample stands for repositories in the field, so it is never written again.
func TestRepositoryOfFormat1(t *testing.T) {
	dir := t.TempDir()
	check(os.CopyFS(dir, os.DirFS("testdata/repository-1")))
	var expected map[string][]vision.Detection
	check(json.Unmarshal([]byte(read("testdata/repository-1.json")), &expected))
	repo := open(t, dir)
	near := func(a, b vision.Detection) bool {
		return a.ClassID == b.ClassID && math.Abs(float64(a.Score-b.Score)) < 0.001 &&
			slices.EqualFunc(a.Box[:], b.Box[:], func(x, y float32) bool { return math.Abs(float64(x-y)) < 0.1 })
	}
	for name, source := range map[string]string{"yolo": checkpoint(t), "detr": tinyDETR} {
		got, want := detect(t, repo, name), expected[name]
		missing := func(d vision.Detection) bool {
			return !slices.ContainsFunc(got, func(g vision.Detection) bool { return near(d, g) })
		}
		if len(want) == 0 || len(got) != len(want) || slices.ContainsFunc(want, missing) {
			t.Errorf("%s gives %s, want %v", name, must(json.Marshal(got)), want)
		}
		if added := must(Add(t.Context(), Options{Source: source, Repository: dir, Name: name})); added.Version != 2 {
			t.Errorf("%s: added version %d", name, added.Version)
		}
	}
}

func TestVersions(t *testing.T) {
	dir := t.TempDir()
	add := func(version int64) (Added, error) {
		return Add(t.Context(), Options{Source: tinyDETR, Repository: dir, Name: "m", Version: version})
	}
	for _, c := range [][2]int64{{0, 1}, {0, 2}, {10, 10}, {5, 5}, {0, 11}} {
		if got := must(add(c[0])).Version; got != c[1] {
			t.Errorf("asking for %d gave %d, want %d", c[0], got, c[1])
		}
	}
	write(filepath.Join(dir, "m", "099", "notes"), "")
	write(filepath.Join(dir, "m_nms", "20", "notes"), "")
	before := snapshot(dir)
	for _, taken := range []int64{2, 20} {
		_, err := add(taken)
		checkError(t, err, "exists already")
	}
	checkSame(t, before, snapshot(dir))
	if got := must(add(0)).Version; got != 21 {
		t.Errorf("got version %d, want the one after any member's highest", got)
	}
}

func TestFilesAreReadableWhateverTheUmask(t *testing.T) {
	root := t.TempDir()
	defer syscall.Umask(syscall.Umask(0o077))
	for range 2 {
		must(Add(t.Context(), Options{Source: tinyDETR, Repository: filepath.Join(root, "new", "models")}))
	}
	for path, state := range snapshot(filepath.Join(root, "new")) {
		if !strings.HasPrefix(state, "drwxr-xr-x") && !strings.HasPrefix(state, "-rw-r--r--") {
			t.Errorf("%s is %s", path, state)
		}
	}
}

func TestRefusalsLeaveNoTrace(t *testing.T) {
	sources := t.TempDir()
	source := func(name, content string) Options {
		return Options{Source: write(filepath.Join(sources, name), content)}
	}
	folder := func(name string) Options { return Options{Source: filepath.Dir(source(name, "").Source)} }
	half := func(path string) string { return read(path)[:len(read(path))/2] }
	check(syscall.Mkfifo(filepath.Join(sources, "pipe"), 0o600))
	for want, options := range map[string]Options{
		"no such file":         {Source: filepath.Join(sources, "absent.pt")},
		"pipe or device":       {Source: filepath.Join(sources, "pipe")},
		"is empty":             source("empty.pt", ""),
		"Git LFS":              source("lfs.pt", "version https://git-lfs.github.com/spec/v1\n"),
		"web page":             source("page.pt", "\n<!DOCTYPE html>"),
		"gzip":                 source("a.gz", "\x1f\x8b\x08"),
		"bare pickle":          source("old.pt", "\x80\x02\x8a"),
		"not a model":          source("a.jpg", "\xff\xd8\xff"),
		"cut.pt":               source("cut.pt", half(checkpoint(t))),
		"cut.onnx":             source("cut.onnx", half(fixedExport(t))),
		"cut off":              source("cut.safetensors", half(tinyDETR+"/model.safetensors")),
		"unpacked":             folder("unpacked/data.pkl"),
		"pytorch_model.bin":    folder("old/pytorch_model.bin"),
		"run/weights/best.pt":  {Source: filepath.Dir(folder("run/weights/best.pt").Source)},
		"no model.safetensors": folder("other/notes.txt"),
		"try 128":              {Source: checkpoint(t), Size: 100},
		"only at 32x32":        {Source: fixedExport(t), Size: 64},
		"size is 31":           {Source: tinyDETR, Size: 31},
		"version is -1":        {Source: tinyDETR, Version: -1},
		"cannot name a model":  {Source: tinyDETR, Name: "../m"},
	} {
		root := t.TempDir()
		before := snapshot(root)
		options.Repository = filepath.Join(root, "models")
		_, err := Add(t.Context(), options)
		checkError(t, err, want)
		checkSame(t, before, snapshot(root))
	}
}

func TestSomethingElseInTheWay(t *testing.T) {
	root := t.TempDir()
	write(filepath.Join(root, "m_nms"), "a file")
	check(os.Symlink("gone", filepath.Join(root, "link")))
	before := snapshot(root)
	for repository, want := range map[string]string{".": "in the way", "m_nms": "is a file", "link": "does not exist", "m_nms/x": "not a directory"} {
		_, err := Add(t.Context(), Options{Source: tinyDETR, Repository: filepath.Join(root, repository), Name: "m"})
		checkError(t, err, want)
	}
	checkSame(t, before, snapshot(root))
}

func TestNames(t *testing.T) {
	for _, name := range []string{".", "..", ".m", "-m", "a/b", `a\b`, "a b", "a:2", `a"`, "a\n", "é", "m_pipeline", "m_decode",
		"m_letterbox", "m_nms", strings.Repeat("a", 101)} {
		if checkName(name) == nil {
			t.Errorf("%q was accepted", name)
		}
	}
	for source, want := range map[string]string{
		"/x/yolov8s.pt": "yolov8s", "/x/best (1).PT": "best_1", "/x/ppe-v1.2.onnx": "ppe-v1.2", "/x/ppe-v1.2": "ppe-v1.2",
		"/x/detr/model.safetensors": "detr", "/x/ppe/3/model.onnx": "ppe", "/x/yolo_nms.onnx": "yolo-nms", "/x/安全.pt": "model",
		tinyDETR + "/": "tiny", "/x/" + strings.Repeat("a", 200): strings.Repeat("a", 100),
	} {
		if got := defaultName(source); got != want || checkName(got) != nil {
			t.Errorf("%s is named %q, want %q", source, got, want)
		}
	}
}

func TestLabelsKeepTheirLines(t *testing.T) {
	source, dir := t.TempDir(), t.TempDir()
	check(os.CopyFS(source, os.DirFS(tinyDETR)))
	edit(filepath.Join(source, "config.json"), `"bolt"`, `"hex\nbolt\r"`)
	must(Add(t.Context(), Options{Source: source, Repository: dir, Name: "m"}))
	if got := read(filepath.Join(dir, "m", "1", labelsFile)); got != "\nhex bolt\nnut\n" {
		t.Errorf("labels.txt is %q", got)
	}
}
