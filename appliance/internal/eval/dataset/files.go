package dataset

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"
)

// maxFiles stops a walk that was started in the wrong place.
const maxFiles = 5_000_000

// file is one that was found under a folder.
type file struct {
	path string
	// parts is the absolute path, of which the last depth are under the folder.
	parts []string
	depth int
}

func (f file) name() string { return f.parts[len(f.parts)-1] }
func (f file) stem() string { return strings.TrimSuffix(f.name(), filepath.Ext(f.name())) }

func (s *Set) listPictures(dir string) (pictures []file, err error) {
	found, err := listFiles(dir, ".jpg", ".jpeg", ".jfif", ".png", ".avif", ".bmp", ".gif", ".heic", ".tif", ".tiff", ".webp")
	if err != nil {
		return nil, err
	}
	var others []string
	for _, f := range found {
		if hasExtension(f.path, ".jpg", ".jpeg", ".jfif", ".png") {
			pictures = append(pictures, f)
		} else {
			others = append(others, f.path)
		}
	}
	if len(pictures) == 0 {
		return nil, fmt.Errorf("there is no JPEG or PNG image in or under %s; convert pictures of other formats", dir)
	}
	s.noteEach("pictures left out because they are neither JPEG nor PNG", others)
	return pictures, nil
}

// listFiles follows links, of which data sets are often made, and skips what is hidden.
func listFiles(root string, extensions ...string) (found []file, err error) {
	whole, err := filepath.Abs(root)
	if err != nil {
		return nil, err
	}
	above, seen, visited := strings.Split(whole, "/"), map[string]bool{}, 0
	var walk func(dir string, parts []string) error
	walk = func(dir string, parts []string) error {
		target, err := filepath.EvalSymlinks(dir)
		if err != nil || seen[target] {
			return err
		}
		seen[target] = true
		entries, err := os.ReadDir(dir)
		if visited += len(entries); visited > maxFiles {
			return fmt.Errorf("%s holds over %d files; name a folder within it", root, maxFiles)
		}
		for i := 0; i < len(entries) && err == nil; i++ {
			name := entries[i].Name()
			path, within := filepath.Join(dir, name), append(slices.Clip(parts), name)
			switch info, broken := os.Stat(path); {
			case strings.HasPrefix(name, "."), name == "__MACOSX", name == "@eaDir", name == "lost+found":
			case broken == nil && info.IsDir():
				err = walk(path, within)
			case hasExtension(name, extensions...) && (broken != nil || info.Mode().IsRegular()): // a broken link stays in, to be reported
				found = append(found, file{path, within, len(within) - len(above)})
			}
		}
		return err
	}
	err = walk(root, above)
	return found, err
}

func hasExtension(path string, extensions ...string) bool {
	return slices.Contains(extensions, strings.ToLower(filepath.Ext(path)))
}

func isMissing(path string) bool {
	_, err := os.Stat(path)
	return errors.Is(err, fs.ErrNotExist)
}

// fold makes names equal that are one file's on Windows or macOS.
func fold(name string) string { return strings.ToLower(norm.NFC.String(name)) }

// commonEnd counts the last parts that two paths share.
func commonEnd(a, b []string) (count int) {
	for count < min(len(a), len(b)) && fold(a[len(a)-1-count]) == fold(b[len(b)-1-count]) {
		count++
	}
	return count
}
