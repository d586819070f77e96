// Package ort runs ONNX models with ONNX Runtime, which it opens at run time.
package ort

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	onnxruntime "github.com/yalue/onnxruntime_go"

	"gantry/pipeline/internal/native/library"
)

const (
	libraryName = "libonnxruntime.so"
	// oldestMinor is the first release, 1.25, with the API that the binding asks for.
	oldestMinor = 25
)

// The files of ONNX Runtime's own GPU providers.
const (
	CUDAFile     = "libonnxruntime_providers_cuda.so"
	TensorRTFile = "libonnxruntime_providers_tensorrt.so"
)

// opening guards the binding, which keeps one library and one environment for the whole process.
var opening sync.Mutex

// Open loads the first usable library in dirs, or else the system's, and returns its version.
// Once a call has succeeded, later ones return the same library.
func Open(dirs []string) (version string, err error) {
	opening.Lock()
	defer opening.Unlock()
	if onnxruntime.IsInitialized() {
		return onnxruntime.GetVersion(), nil
	}
	var refusals []string
	for _, path := range libraries(dirs) {
		err := load(path)
		if err == nil {
			return onnxruntime.GetVersion(), nil
		}
		refusals = append(refusals, fmt.Sprintf("%s: %v", path, err))
	}
	if load(libraryName+".1") == nil {
		return onnxruntime.GetVersion(), nil
	}
	cause := fmt.Sprintf("%s is not in %s", libraryName, strings.Join(dirs, ", "))
	if len(refusals) > 0 {
		cause = strings.Join(refusals, "; ")
	}
	return "", fmt.Errorf("no usable ONNX Runtime: %s; run `gantry runtime install`, or `make build` in the source tree, or set %s to a folder "+
		"that holds %s of version 1.%d or newer", cause, library.PathVariable, libraryName, oldestMinor)
}

// FindProvider returns the first of dirs that holds a provider's file, or "".
func FindProvider(dirs []string, file string) string {
	for _, dir := range dirs {
		if _, err := os.Stat(filepath.Join(dir, file)); err == nil {
			return dir
		}
	}
	return ""
}

// libraries lists the candidates, folder by folder and newest first. The folder of the CUDA provider comes first,
// because only the build beside it can load it.
func libraries(dirs []string) []string {
	if first := FindProvider(dirs, CUDAFile); first != "" {
		dirs = append([]string{first}, slices.DeleteFunc(slices.Clone(dirs), func(dir string) bool { return dir == first })...)
	}
	var paths []string
	for _, dir := range dirs {
		entries, _ := os.ReadDir(dir) // most of the folders do not exist
		first := len(paths)
		for _, entry := range entries {
			if name := entry.Name(); name == libraryName || strings.HasPrefix(name, libraryName+".") {
				paths = append(paths, dir+"/"+name) // Join would drop a ".", and dlopen then search elsewhere
			}
		}
		slices.SortFunc(paths[first:], func(a, b string) int { return slices.Compare(namedVersion(b), namedVersion(a)) })
	}
	return paths
}

// namedVersion is the numbers that end a library's name, once links are followed.
func namedVersion(path string) []int {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	var version []int
	for part := range strings.SplitSeq(filepath.Base(path), ".") {
		if number, err := strconv.Atoi(part); err == nil {
			version = append(version, number)
		}
	}
	return version
}

func load(path string) error {
	tooOld := errors.New("too old")
	// Asking an old library makes it complain on stderr, so its name is believed where it has one.
	if version := namedVersion(path); len(version) >= 2 && slices.Compare(version, []int{1, oldestMinor}) < 0 {
		return tooOld
	}
	onnxruntime.SetSharedLibraryPath(path)
	// Failures come back as errors. ONNX Runtime would also print each to stderr.
	err := onnxruntime.InitializeEnvironment(onnxruntime.WithLogLevelFatal())
	switch {
	case err == nil:
		return errors.Join(onnxruntime.DisableTelemetry(), bind(path))
	case strings.Contains(err.Error(), "ORT API base"):
		return tooOld
	}
	return err
}
