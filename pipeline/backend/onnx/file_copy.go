package onnx

import (
	"errors"
	"io"
	"os"
	"path/filepath"
)

// privateCopy returns the path to load. ONNX Runtime maps external data into memory, where a write over the file would
// change the answers or end the process. A copy stays mapped after it is removed. If none can be made, the model loads in place.
func (f *modelFile) privateCopy() (path string, remove func()) {
	if len(f.external) == 0 {
		return f.path, func() {}
	}
	dir, err := os.MkdirTemp("", "gantry-weights-")
	if err != nil {
		return f.path, func() {}
	}
	remove = func() { _ = os.RemoveAll(dir) }
	from, name := filepath.Split(f.path)
	for _, file := range append([]string{name}, f.external...) {
		if !filepath.IsLocal(file) || copyFile(from+file, filepath.Join(dir, file)) != nil {
			return f.path, remove
		}
	}
	return filepath.Join(dir, name), remove
}

func copyFile(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	if err := os.MkdirAll(filepath.Dir(to), 0o700); err != nil {
		return err
	}
	target, err := os.Create(to)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Close())
}
