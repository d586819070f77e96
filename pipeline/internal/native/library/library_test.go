package library

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestDirs(t *testing.T) {
	t.Setenv(PathVariable, "/first::/second:")
	program, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	bin := filepath.Dir(program)
	want := []string{"/first", "/second", filepath.Join(bin, "../lib/gantry"), filepath.Join(bin, "../.cache/lib"), "/usr/lib/gantry"}
	if got := Dirs(); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
