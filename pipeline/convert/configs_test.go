package convert

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

// withYOLO returns a repository that has version 1 of a YOLOv8 named m, and a function that adds a version to it.
func withYOLO(t *testing.T) (dir string, add func(source string) error) {
	dir = t.TempDir()
	add = func(source string) error {
		_, err := Add(t.Context(), Options{Source: source, Repository: dir, Name: "m"})
		return err
	}
	check(add(checkpoint(t)))
	return dir, add
}

func TestEditedConfigsAreKept(t *testing.T) {
	dir, add := withYOLO(t)
	utf16 := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder()
	edited := map[string]string{}
	for member, save := range map[string]func(string) string{
		"m_nms":      func(text string) string { return "\ufeff" + strings.Replace(text, `"0.25"`, `"0.1"`, 1) },
		"m_pipeline": func(text string) string { return must(utf16.String(strings.ReplaceAll(text, "\n", " \r\n"))) },
		"m_decode":   func(text string) string { return "# 20 \xb0C\n" + text },
		"m": func(text string) string {
			return text + `input { name: "images" data_type: TYPE_FP32 dims: [3, -1, -1] }`
		},
	} {
		path := filepath.Join(dir, member, configFile)
		edited[path] = save(read(path))
		write(path, edited[path])
	}
	check(os.Remove(filepath.Join(dir, "m_letterbox", configFile)))

	check(add(tinyDETR))
	for path, want := range edited {
		if read(path) != want {
			t.Errorf("%s was changed", path)
		}
	}
	if got := len(detect(t, open(t, dir), "m")); got != 5 {
		t.Errorf("got %d detections, want one for each of DETR's queries", got)
	}
}

func TestVersionThatCannotWorkIsRefused(t *testing.T) {
	const batching = "dynamic_batching {}"
	for _, c := range []struct{ member, from, to, source, want string }{
		{"m", batching, batching, fixedExport(t), "set max_batch_size to 0"},
		{"m", `"onnxruntime"`, `"tensorrt"`, tinyDETR, "set it to onnxruntime"},
		{"m", `backend: "onnxruntime"`, `platform: "tensorrt_plan"`, tinyDETR, "set it to onnxruntime_onnx"},
		{"m", `name: "m"`, `name: "old"`, tinyDETR, `set it to "m"`},
		{"m", batching, `default_model_filename: "best.onnx"`, tinyDETR, "remove the setting"},
		{"m", batching, `output { name: "output0" dims: [84, -1] }`, tinyDETR, "remove the output section"},
		{"m", batching, `input { name: "images" dims: [3, 640, 640] }`, tinyDETR, "remove the input section"},
		{"m", batching, `input { name: "images" dims: [1, 3, -1, -1] }`, tinyDETR, "remove the input section"},
		{"m", batching, `input { name: "images" data_type: TYPE_FP16 }`, tinyDETR, "remove the input section"},
		{"m", batching, "dynamic_bathing {}", tinyDETR, "dynamic_bathing"},
		{"m", batching, "version_policy { specific { versions: 1 } }", tinyDETR, "version 1 of m with version 2 of m_letterbox"},
		{"m_nms", `string_value: "source"`, `string_value: "letterbox"`, tinyDETR, "set it to source"},
		{"m_nms", `backend: "gantry"`, `backend: "python"`, tinyDETR, "another model"},
		{"m_pipeline", `model_name: "m"`, `model_name: "other"`, tinyDETR, "another model"},
		{"m_pipeline", "\"m\"\n      model_version: -1", `"m" model_version: 1`, tinyDETR, "hold all its steps"},
	} {
		dir, add := withYOLO(t)
		edit(filepath.Join(dir, c.member, configFile), c.from, c.to)
		before := snapshot(dir)
		checkError(t, add(c.source), c.want)
		checkSame(t, before, snapshot(dir))
	}
}

func TestWayOutForAFixedBatchWorks(t *testing.T) {
	dir, add := withYOLO(t)
	edit(filepath.Join(dir, "m", configFile), "max_batch_size: 32", "max_batch_size: 0")
	edit(filepath.Join(dir, "m", configFile), "dynamic_batching {}", "")
	for _, source := range []string{fixedExport(t), checkpoint(t)} {
		check(add(source))
		if len(detect(t, open(t, dir), "m")) == 0 {
			t.Errorf("no detections from %s", source)
		}
	}
}

func TestEnsembleHeldAtAVersionTakesAnyNewOne(t *testing.T) {
	dir, add := withYOLO(t)
	path := filepath.Join(dir, "m_pipeline", configFile)
	write(path, strings.ReplaceAll(read(path), "model_version: -1", "model_version: 1"))
	want := detect(t, open(t, dir), "m")
	check(add(tinyDETR))
	if got := detect(t, open(t, dir), "m"); len(got) != len(want) || got[0] != want[0] {
		t.Errorf("got %v, want version 1's %v", got, want)
	}
}
