package runtimes

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"gantry/internal/librarypath"
)

const (
	manifestName   = "gantry-runtime.json"
	manifestFormat = 1
)

// Manifest records the set of NVIDIA libraries in a folder, and so which files a later install may remove.
// ONNX Runtime is never in it, as it may be replaced by hand with the build for GPUs.
type Manifest struct {
	Format int    `json:"format"`
	CUDA   int    `json:"cuda"`
	For    string `json:"for"`
	// Unfinished is set while files are being moved. The libraries of both sets are listed then.
	Unfinished bool      `json:"unfinished,omitempty"`
	Libraries  []Library `json:"libraries"`
}

// Library is what came out of one wheel.
type Library struct {
	Name      string `json:"name"`
	Version   string `json:"version"`
	WheelHash string `json:"wheel_sha256"`
	Files     []File `json:"files"`
}

// File is one name in the folder. A link has the size and hash of its target.
type File struct {
	Name string `json:"name"`
	Size int64  `json:"size"`
	Hash string `json:"sha256"`
	// Borrowed marks a file that was there before, with the right content. It is never removed.
	Borrowed bool `json:"borrowed,omitempty"`
}

// DefaultDir is the folder to install in: the one that Gantry searches and that has a set already, or else its home.
func DefaultDir() string {
	for _, dir := range librarypath.Dirs() {
		if _, err := os.Stat(filepath.Join(dir, manifestName)); err == nil {
			return dir
		}
	}
	return librarypath.Home()
}

// ReadManifest returns the zero Manifest for a folder with no set.
func ReadManifest(dir string) (Manifest, error) {
	path := filepath.Join(dir, manifestName)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return Manifest{}, nil
	} else if err != nil {
		return Manifest{}, err
	}
	var m Manifest
	err = json.Unmarshal(data, &m)
	if m.Format > manifestFormat {
		return Manifest{}, fmt.Errorf("%s has format %d, and this Gantry reads %d; use the newer Gantry that wrote it", path, m.Format, manifestFormat)
	}
	if err == nil {
		err = m.check()
	}
	if err != nil {
		return Manifest{}, fmt.Errorf("%s is damaged (%w); delete it and run `gantry runtime install`", path, err)
	}
	return m, nil
}

func (m Manifest) check() error {
	if m.Format != manifestFormat {
		return errors.New("it has no format")
	}
	for _, library := range m.Libraries {
		for _, f := range library.Files {
			if !filepath.IsLocal(f.Name) || f.Name != filepath.Base(f.Name) || f.Name == "." || f.Name == manifestName {
				return fmt.Errorf("%q is not the name of a library", f.Name)
			}
		}
	}
	return nil
}

// Library finds one by its title.
func (m Manifest) Library(title string) (Library, bool) {
	if i := slices.IndexFunc(m.Libraries, func(l Library) bool { return l.Name == title }); i >= 0 {
		return m.Libraries[i], true
	}
	return Library{}, false
}

// Damage lists the files in dir that are missing or of the wrong size. It reads none of them.
func (m Manifest) Damage(dir string) []string {
	var names []string
	for _, library := range m.Libraries {
		for _, f := range library.Files {
			if info, err := os.Stat(filepath.Join(dir, f.Name)); err != nil || info.Size() != f.Size {
				names = append(names, f.Name)
			}
		}
	}
	return names
}

// owned lists the files that an install put there.
func (m Manifest) owned() map[string]bool {
	names := map[string]bool{}
	for _, library := range m.Libraries {
		for _, f := range library.Files {
			if !f.Borrowed {
				names[f.Name] = true
			}
		}
	}
	return names
}

// intact returns the wheel's library if dir holds all of it, unchanged.
func (m Manifest) intact(ctx context.Context, dir string, w wheel) (Library, bool) {
	library, listed := m.Library(w.title)
	if !listed || m.Unfinished || library.WheelHash != w.hash {
		return Library{}, false
	}
	for _, member := range w.members {
		for _, name := range member.names() {
			i := slices.IndexFunc(library.Files, func(f File) bool { return f.Name == name })
			if i < 0 || !hasContent(ctx, filepath.Join(dir, name), member.size, library.Files[i].Hash) {
				return Library{}, false
			}
		}
	}
	return library, true
}

// write replaces the manifest in one step, by way of a folder on the same disk.
func (m Manifest) write(dir, scratch string) error {
	data, err := json.MarshalIndent(m, "", "  ")
	if err != nil {
		return err
	}
	draft := filepath.Join(scratch, manifestName)
	if err := writeFile(draft, append(data, '\n')); err != nil {
		return err
	}
	if err := os.Rename(draft, filepath.Join(dir, manifestName)); err != nil {
		return err
	}
	return flush(dir)
}
