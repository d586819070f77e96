// Package hub fetches the models that Gantry knows by name from Hugging Face, and keeps them for use offline.
package hub

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// model is a pinned set of files on the hub.
type model struct {
	name, repository, revision string
	// notice is the licence, told to whoever downloads the model.
	notice string
	// The weights come first. A model of one file resolves to that file, and one of several to their folder.
	files []file
}

type file struct {
	name   string
	size   int64
	sha256 string
}

func catalogue() []model {
	return []model{{
		name: "yolov8s", repository: "Ultralytics/YOLOv8", revision: "8a9e1a55f987a77f9966c2ac3f80aa8aa37b3c1a",
		notice: "yolov8s is Ultralytics' work, licensed under AGPL-3.0. If that does not suit your site, " +
			"get a licence from Ultralytics, or use detr-resnet-50 (Apache-2.0).",
		files: []file{
			{"yolov8s.pt", 22_573_363, "268e5bb54c640c96c3510224833bc2eeacab4135c6deb41502156e39986b562d"},
		},
	}, {
		name: "detr-resnet-50", repository: "facebook/detr-resnet-50", revision: "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b",
		notice: "detr-resnet-50 is Meta's work, licensed under Apache-2.0.",
		files: []file{
			{"model.safetensors", 166_587_896, "830f5e2eeaada8c8c8281779dcc8ab12833972eb8514ed0a35be6c1d4420ad81"},
			{"config.json", 4592, "e7bcf3992363f27717a863f14b193140ad2e41d4338ee012730e58a92cae17e6"},
		},
	}}
}

// Resolve returns the local path of a model. A path is returned as it is. A hub name is downloaded into the user's
// cache folder, unless it is there already, with progress and the licence written to progress.
// The last part of the path is the model's name.
func Resolve(ctx context.Context, source string, progress io.Writer) (string, error) {
	return resolve(ctx, catalogue(), source, progress)
}

func resolve(ctx context.Context, known []model, source string, progress io.Writer) (string, error) {
	var names []string
	for _, m := range known {
		if m.name == source && !holdsWeights(source) {
			path, err := fetch(ctx, m, progress)
			if err != nil {
				return "", fmt.Errorf("model %s: %w", m.name, err)
			}
			return path, nil
		}
		names = append(names, m.name)
	}
	if _, err := os.Stat(source); !errors.Is(err, fs.ErrNotExist) {
		return source, nil // whoever reads it reports any other fault
	}
	wayOut := "give the path of a .pt, .onnx or .safetensors file, or one of the hub names " + strings.Join(names, " and ")
	if strings.Contains(source, "://") { // not quoted, since it may hold a password
		return "", fmt.Errorf("a model cannot be read from a URL; download it, then %s", wayOut)
	}
	return "", fmt.Errorf("model %q: no such file or folder; %s", source, wayOut)
}

// holdsWeights tells a copy that the user brought from a folder that merely has the model's name, as in a repository.
func holdsWeights(path string) bool {
	info, err := os.Stat(path)
	if err == nil && info.IsDir() {
		_, err = os.Stat(filepath.Join(path, "model.safetensors"))
	}
	return err == nil
}

func fetch(ctx context.Context, m model, progress io.Writer) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("no folder to download into: %w; set XDG_CACHE_HOME to one", err)
	}
	dir := filepath.Join(cache, "gantry", "hub", m.revision, m.name)
	if missing := missingFiles(dir, m.files, progress); len(missing) > 0 {
		if err := download(ctx, m, missing, dir, progress); err != nil {
			return "", err
		}
	}
	if len(m.files) == 1 {
		return filepath.Join(dir, m.files[0].name), nil
	}
	return dir, nil
}
