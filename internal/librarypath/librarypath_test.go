package librarypath

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestDirs(t *testing.T) {
	t.Setenv(Variable, "/first::/second:")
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

func TestHome(t *testing.T) {
	root := t.TempDir()
	for _, dir := range []string{"tree/.cache/lib", "both/.cache/lib", "both/lib/gantry"} {
		if err := os.MkdirAll(filepath.Join(root, dir), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	for _, c := range []struct{ variable, program, want string }{
		{"", root + "/tree/bin/gantry", root + "/tree/.cache/lib"},
		{"", root + "/both/bin/gantry", root + "/both/lib/gantry"},
		{"", root + "/fresh/bin/gantry", root + "/fresh/lib/gantry"},
		{"", root + "/home/me/gantry", "/usr/lib/gantry"},
		{"", "", "/usr/lib/gantry"},
		{":/first:/second", root + "/tree/bin/gantry", "/first"},
	} {
		t.Setenv(Variable, c.variable)
		if got := home(c.program); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}
