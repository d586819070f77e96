package main

import (
	"os"
	"path/filepath"
	"testing"
)

func TestRuntimeCommandLine(t *testing.T) {
	t.Setenv("PATH", "") // no pip, so that nothing is fetched
	empty, dir := t.TempDir(), filepath.Join(t.TempDir(), "new")
	for _, c := range []struct {
		args []string
		exit int
	}{
		{[]string{"download", dir}, exitUsage},
		{[]string{"download", "--for", "voodoo3", dir}, exitUsage},
		{[]string{"download", "--for", "t4", "--driver", "470", dir}, exitUsage},
		{[]string{"download", "--for", "t4", ""}, exitUsage},
		{[]string{"download", "--for", "GTX 1060", "--tensorrt", dir}, exitFailure},
		{[]string{"download", "--for", "GTX 1060", dir}, exitFailure},
		{[]string{"install", "--dir", dir, "--for", "voodoo3"}, exitUsage},
		{[]string{"install", "--dir", dir, "--for", "t4", "--from", ""}, exitUsage},
		{[]string{"install", "--dir", dir, "--for", "t4", "--from", empty}, exitFailure},
	} {
		exit := execute(append([]string{"runtime"}, c.args...))
		if _, err := os.Stat(dir); exit != c.exit || err == nil {
			t.Errorf("%q: exit %d, want %d, and no folder left (%v)", c.args, exit, c.exit, err)
		}
	}
}
