// Package librarypath says where the shared libraries that Gantry opens at run time may lie.
package librarypath

import (
	"os"
	"path/filepath"
)

// Variable names the environment variable that lists, with colons between, folders to search first.
const Variable = "GANTRY_LIBRARY_PATH"

const systemDir = "/usr/lib/gantry"

// Dirs lists the folders to search, best first. They need not exist.
func Dirs() []string {
	program, _ := os.Executable() // without it, only the folders that do not depend on it are searched
	return append(append(named(), beside(program)...), systemDir)
}

// Home is the one of Dirs that new libraries belong in.
func Home() string {
	program, _ := os.Executable()
	return home(program)
}

func home(program string) string {
	if dirs := named(); len(dirs) > 0 {
		return dirs[0]
	}
	dirs := beside(program)
	for _, dir := range dirs {
		if info, err := os.Stat(dir); err == nil && info.IsDir() {
			return dir
		}
	}
	// A program that lies loose, as in /home/me, has no prefix to make a lib folder in.
	if folder := filepath.Base(filepath.Dir(program)); folder == "bin" || folder == "sbin" {
		return dirs[0]
	}
	return systemDir
}

func named() []string {
	var dirs []string
	for _, dir := range filepath.SplitList(os.Getenv(Variable)) {
		if dir != "" { // an empty entry would load code from the working directory
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

// beside lists the folders of an installed program and of one in the source tree.
func beside(program string) []string {
	if program == "" {
		return nil
	}
	prefix := filepath.Dir(filepath.Dir(program))
	return []string{filepath.Join(prefix, "lib", "gantry"), filepath.Join(prefix, ".cache", "lib")}
}
