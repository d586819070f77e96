package ort

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	onnxruntime "github.com/yalue/onnxruntime_go"

	"gantry/internal/testenv"
	"gantry/pipeline/internal/native/library"
)

func folderOf(t *testing.T, names ...string) string {
	t.Helper()
	dir := t.TempDir()
	for _, name := range names {
		if err := os.WriteFile(filepath.Join(dir, name), []byte("not a library"), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestLibrariesGoByFolderThenNewest(t *testing.T) {
	first := folderOf(t, "libonnxruntime.so.1.9.0", "libonnxruntime.so.1.25.1", "libonnxruntime_providers_shared.so")
	second := folderOf(t, "libonnxruntime.so.1.30.0")
	want := []string{first + "/libonnxruntime.so.1.25.1", first + "/libonnxruntime.so.1.9.0", second + "/libonnxruntime.so.1.30.0"}
	if got := libraries([]string{first, "/nowhere", second}); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestOpenExplainsFailuresAndPassesOverThem(t *testing.T) {
	empty, old, broken := folderOf(t), folderOf(t, "libonnxruntime.so.1.17.3"), folderOf(t, "libonnxruntime.so")
	for dir, want := range map[string]string{empty: "is not in " + empty, old: "1.17.3: too old", broken: "file too short"} {
		_, err := Open([]string{dir})
		if err == nil {
			t.Skip("this machine has ONNX Runtime among its system libraries")
		}
		if !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), library.PathVariable) {
			t.Errorf("got %v, want %q and the way out", err, want)
		}
	}
	testenv.Libraries()
	version, err := Open(append([]string{empty, old, broken}, library.Dirs()...))
	if err != nil || !strings.HasPrefix(version, "1.") {
		t.Fatalf("got version %q, %v", version, err)
	}
	if err := onnxruntime.DestroyEnvironment(); err != nil { // so that the test can be repeated
		t.Fatal(err)
	}
}
