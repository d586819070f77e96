package tensorrt

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"
)

const (
	cacheFolder   = "tensorrt-1" // the number is the format's version; other versions' folders are not read
	maxCacheBytes = 2 << 30
)

// cache keeps built engines, each in a file that holds its SHA-256 and then the provider's ONNX wrapper around it.
// TensorRT trusts what it is given to load, so the sum is checked first.
type cache struct {
	dir string // empty to keep nothing
	log *slog.Logger
}

func openCache(dir string, log *slog.Logger) *cache {
	c := &cache{log: log}
	if dir != "" {
		c.dir = filepath.Join(dir, cacheFolder)
		c.trim(maxCacheBytes)
	}
	return c
}

// cacheKey covers all that an engine depends on.
func cacheKey(plan *blueprint, p *provider, on card) string {
	hash := sha256.New()
	fmt.Fprintf(hash, "%s\n%s\n%v %v\n", p, on, *plan.profile, plan.hasty)
	hash.Write(plan.model)
	return fmt.Sprintf("%x", hash.Sum(nil))
}

func (c *cache) path(key string) string { return filepath.Join(c.dir, key+".engine") }

// get returns nil for an engine that is absent or damaged.
func (c *cache) get(key string) []byte {
	if c.dir == "" {
		return nil
	}
	file, err := os.ReadFile(c.path(key))
	if err != nil {
		return nil
	}
	stored, engine := file[:min(len(file), sha256.Size)], file[min(len(file), sha256.Size):]
	if sum := sha256.Sum256(engine); !bytes.Equal(stored, sum[:]) {
		c.log.Warn("a cached TensorRT engine is damaged, and will be built again", "file", c.path(key))
		return nil
	}
	_ = os.Chtimes(c.path(key), time.Time{}, time.Now()) // only orders what trim removes
	return engine
}

// put leaves either the whole file or what was there before.
func (c *cache) put(key string, engine []byte) error {
	if c.dir == "" {
		return nil
	}
	if err := os.MkdirAll(c.dir, 0o750); err != nil {
		return err
	}
	file, err := os.CreateTemp(c.dir, "new-*")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	sum := sha256.Sum256(engine)
	_, sumErr := file.Write(sum[:])
	_, engineErr := file.Write(engine)
	if err := errors.Join(sumErr, engineErr, file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), c.path(key))
}

// trim removes the files beyond the limit that have gone unused for longest, such as those of an older driver.
func (c *cache) trim(limit int64) {
	entries, _ := os.ReadDir(c.dir) // there is none before the first build
	var files []fs.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			files = append(files, info)
		}
	}
	slices.SortFunc(files, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	for _, file := range files {
		if limit -= file.Size(); limit < 0 {
			_ = os.Remove(filepath.Join(c.dir, file.Name())) // one that stays costs only space
		}
	}
}
