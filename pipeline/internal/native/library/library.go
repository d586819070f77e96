// Package library says where the shared libraries that Gantry opens at run time may lie.
package library

import "gantry/internal/librarypath"

// PathVariable names the environment variable that lists folders to search first.
const PathVariable = librarypath.Variable

// Dirs lists the folders to search, best first. They need not exist.
func Dirs() []string { return librarypath.Dirs() }
