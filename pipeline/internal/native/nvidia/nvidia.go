// Package nvidia opens NVIDIA's shared libraries at run time, so that one program runs with or without them.
package nvidia

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"

	"github.com/ebitengine/purego"

	"gantry/pipeline/internal/native/library"
)

const toolkitDir = "/usr/local/cuda/lib64" // where NVIDIA's installers put the toolkit, often unknown to the loader

// Library is an open shared library. It is never closed, as CUDA's do not survive unloading.
type Library struct {
	name   string
	handle uintptr
}

// Open finds the library in Gantry's own folders, then by the system's loader, then in the CUDA toolkit.
// The companions are patterns of files that it will open by bare name, which works only if they are loaded already.
func Open(name string, companions ...string) (*Library, error) {
	for _, dir := range library.Dirs() {
		if _, err := os.Stat(filepath.Join(dir, name)); err == nil {
			return openIn(dir, name, companions)
		}
	}
	lib, err := openIn("", name, nil)
	if _, statErr := os.Stat(filepath.Join(toolkitDir, name)); err != nil && statErr == nil {
		return openIn(toolkitDir, name, companions)
	}
	return lib, err
}

func openIn(dir, name string, companions []string) (*Library, error) {
	runtime.LockOSThread() // the reason for a failure is kept per thread
	defer runtime.UnlockOSThread()
	for _, pattern := range companions {
		paths, _ := filepath.Glob(filepath.Join(dir, pattern))
		for _, path := range paths {
			_, _ = purego.Dlopen(path, purego.RTLD_LAZY) // the library itself reports one that it cannot do without
		}
	}
	handle, err := purego.Dlopen(filepath.Join(dir, name), purego.RTLD_NOW)
	if err != nil {
		return nil, err
	}
	return &Library{name: name, handle: handle}, nil
}

// Bind points each func variable at the symbol that it is listed under.
func (l *Library) Bind(functions map[string]any) error {
	for symbol, function := range functions {
		address, err := purego.Dlsym(l.handle, symbol)
		if err != nil {
			return fmt.Errorf("%s is too old: it lacks %s", l.name, symbol)
		}
		purego.RegisterFunc(function, address)
	}
	return nil
}
