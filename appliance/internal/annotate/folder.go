package annotate

import (
	"errors"
	"fmt"
	"image"
	"image/jpeg"
	"os"
	"path/filepath"
	"strings"
)

const (
	jpegQuality = 90
	// longestStem leaves room in a file name of 255 bytes for a frame number, a counter and the extension.
	longestStem = 200
)

// Folder stores annotated pictures. It never replaces a file.
type Folder struct {
	dir   string
	taken map[string]int // how many names have been tried for each stem
}

// NewFolder creates the folder if need be, and checks that it can be written.
func NewFolder(dir string) (*Folder, error) {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	probe, err := os.CreateTemp(dir, ".probe")
	if err != nil {
		return nil, fmt.Errorf("cannot write in %s: %w", dir, errors.Unwrap(err))
	}
	return &Folder{dir: dir, taken: map[string]int{}}, errors.Join(probe.Close(), os.Remove(probe.Name()))
}

// Reserve creates an empty file for a picture, to be saved or removed. It is STEM.jpg, or STEM_000001.jpg for a frame
// above 0, with -2, -3 and so on before the dot if that is taken. Call it from one goroutine, in the order of the inputs.
func (f *Folder) Reserve(stem string, frame uint64) (path string, err error) {
	stem = strings.ToValidUTF8(stem[:min(len(stem), longestStem)], "")
	if frame > 0 {
		stem = fmt.Sprintf("%s_%06d", stem, frame)
	}
	for attempt := f.taken[stem] + 1; ; attempt++ {
		path = filepath.Join(f.dir, stem+".jpg")
		if attempt > 1 {
			path = filepath.Join(f.dir, fmt.Sprintf("%s-%d.jpg", stem, attempt))
			f.taken[stem] = attempt
		}
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
		if err == nil {
			return path, file.Close()
		}
		if !errors.Is(err, os.ErrExist) {
			return "", err
		}
	}
}

// Save writes a picture to a reserved path.
func Save(path string, picture image.Image) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	return errors.Join(jpeg.Encode(file, picture, &jpeg.Options{Quality: jpegQuality}), file.Close())
}
