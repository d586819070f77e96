// Package testenv finds what tests need from outside the source tree.
package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"
)

// Root is the top of the source tree, or of an unpacked GPU bundle if GANTRY_TEST_ROOT names one.
func Root() string {
	if root := os.Getenv("GANTRY_TEST_ROOT"); root != "" {
		return root
	}
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..")
}

// Data returns the path of a file or folder of the real test data, which is in GANTRY_TEST_DATA or ../shared/data.
func Data(t testing.TB, name string) string {
	t.Helper()
	dir := os.Getenv("GANTRY_TEST_DATA")
	if dir == "" {
		dir = filepath.Join(Root(), "..", "shared", "data")
	}
	path := filepath.Join(dir, name)
	if _, err := os.Stat(path); err != nil {
		Missing(t, "test data "+name)
	}
	return path
}

// Program returns the path of a program that `make test` installs.
func Program(t testing.TB, name string) string {
	t.Helper()
	for _, candidate := range []string{name, filepath.Join("/usr/sbin", name)} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	Missing(t, "the program "+name)
	return ""
}

// Python returns the interpreter of the environment that `make test` sets up, with tritonclient and pycocotools.
func Python(t testing.TB) string {
	t.Helper()
	return Program(t, filepath.Join(Root(), ".cache", "venv", "bin", "python"))
}

// Missing skips the test for want of something. Under CI it fails the test, so that nothing drops out unseen.
func Missing(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatalf("missing under CI: %s", what)
	}
	t.Skipf("missing: %s", what)
}

// Libraries lets this test process find the libraries that `make test` fetched, as bin/gantry does from its own place.
func Libraries() {
	if os.Getenv("GANTRY_LIBRARY_PATH") == "" {
		_ = os.Setenv("GANTRY_LIBRARY_PATH", filepath.Join(Root(), ".cache", "lib")) // fails only on a malformed name
	}
}
