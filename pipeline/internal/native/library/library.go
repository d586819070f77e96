// Package library says where the shared libraries that Gantry opens at run time may lie.
package library

import (
	"os"
	"path/filepath"
)

// PathVariable names the environment variable that lists, with colons between, folders to search first.
const PathVariable = "GANTRY_LIBRARY_PATH"

// Dirs lists the folders to search, best first. They need not exist.
func Dirs() []string {
	var dirs []string
	for _, dir := range filepath.SplitList(os.Getenv(PathVariable)) {
		if dir != "" { // an empty entry would load code from the working directory
			dirs = append(dirs, dir)
		}
	}
	if program, err := os.Executable(); err == nil {
		prefix := filepath.Dir(filepath.Dir(program))
		dirs = append(dirs, filepath.Join(prefix, "lib", "gantry"), filepath.Join(prefix, ".cache", "lib"))
	}
	return append(dirs, "/usr/lib/gantry")
}
