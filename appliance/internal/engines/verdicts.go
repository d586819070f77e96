package engines

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"

	"gantry/appliance/internal/version"
	"gantry/pipeline/infer"
)

const (
	verdictFolder = "verdicts"
	verdictFormat = 1
)

// verdict is what has been learnt of one engine with one model on one card. Failures are not kept, as they may pass.
type verdict struct {
	Format int  `json:"format"`
	Passed bool `json:"passed"`
	// PicturesPerSecond is 0 if the engine has had no rival to be timed against.
	PicturesPerSecond float64 `json:"pictures_per_second"`
}

// verdicts keeps a file for each key. One that cannot be read counts as absent.
type verdicts struct {
	cacheDir string // empty to keep nothing
	log      *slog.Logger
}

// fingerprint covers the settings that engines read, and every file of the version, since weights may lie beside
// the graph. It is empty if one cannot be read.
func fingerprint(spec infer.Spec) string {
	hash := sha256.New()
	fmt.Fprintf(hash, "%q %d %v %q\n", spec.File, spec.MaxBatchSize, spec.GPUs, spec.Parameters)
	dir := os.DirFS(spec.Dir)
	err := fs.WalkDir(dir, ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := fs.Stat(dir, name) // follows a link
		if err != nil || !info.Mode().IsRegular() {
			return err
		}
		file, err := dir.Open(name)
		if err != nil {
			return err
		}
		defer file.Close()
		fmt.Fprintf(hash, "%q %d\n", name, info.Size())
		_, err = io.Copy(hash, file)
		return err
	})
	if err != nil {
		return ""
	}
	return fmt.Sprintf("%x", hash.Sum(nil))
}

// verdictKey is empty, and nothing is kept under it, for a model with no fingerprint.
func verdictKey(model string, e engine) string {
	if model == "" {
		return ""
	}
	return fmt.Sprintf("%s-%x", e.name, sha256.Sum256([]byte(model+"\n"+e.Card()+"\n"+version.Version)))
}

func (v verdicts) path(key string) string {
	return filepath.Join(v.cacheDir, verdictFolder, key+".json")
}

func (v verdicts) get(key string) verdict {
	if v.cacheDir == "" || key == "" {
		return verdict{}
	}
	var stored verdict
	data, err := os.ReadFile(v.path(key))
	if err != nil || json.Unmarshal(data, &stored) != nil || stored.Format != verdictFormat {
		return verdict{}
	}
	return stored
}

func (v verdicts) put(key string, value verdict) {
	if v.cacheDir == "" || key == "" {
		return
	}
	value.Format = verdictFormat
	if err := writeJSON(v.path(key), value); err != nil {
		v.log.Warn("cannot keep an engine's self-test or timing, so the next start repeats it", "err", err)
	}
}

// writeJSON leaves either the whole file or what was there before.
func writeJSON(path string, value any) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(path), "new-*")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	if err := errors.Join(json.NewEncoder(file).Encode(value), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}
