package cuda

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"
)

const (
	cacheFolder   = "cuda-1" // the number is the format's version; other versions' folders are not read
	maxCacheBytes = 256 << 20
)

// cache keeps what is slow to work out, a gzip file for each key. Anything in it can be worked out again,
// so a damaged file counts as absent and a failed write only costs time.
type cache struct {
	dir   string // empty for memory only
	owner string // card and library versions, part of every key
	log   *slog.Logger

	warnOnce sync.Once
	unsaved  sync.Map // key to []byte, for what the disk did not take
}

func openCache(dir, owner string, log *slog.Logger) *cache {
	c := &cache{owner: owner, log: log}
	if dir != "" {
		c.dir = filepath.Join(dir, cacheFolder)
		c.trim(maxCacheBytes)
	}
	return c
}

func (c *cache) path(key string) string {
	return filepath.Join(c.dir, fmt.Sprintf("%x.gz", sha256.Sum256([]byte(c.owner+"\n"+key))))
}

func (c *cache) get(key string) ([]byte, bool) {
	if value, ok := c.unsaved.Load(key); ok {
		return value.([]byte), true
	}
	if c.dir == "" {
		return nil, false
	}
	file, err := os.ReadFile(c.path(key))
	if err != nil {
		return nil, false
	}
	reader, err := gzip.NewReader(bytes.NewReader(file))
	if err != nil {
		return nil, false
	}
	value, err := io.ReadAll(reader) // checks the CRC
	return value, err == nil && len(value) > 0
}

// put stores a value. If the disk refuses, a small one is kept in memory.
func (c *cache) put(key string, value []byte) {
	const small = 4 << 10
	if c.dir != "" {
		err := c.write(key, value)
		if err == nil {
			return
		}
		c.warnOnce.Do(func() { c.log.Warn("cannot keep GPU kernels, so every start will be slow", "err", err) })
	}
	if len(value) <= small {
		c.unsaved.Store(key, value)
	}
}

func (c *cache) write(key string, value []byte) error {
	if err := os.MkdirAll(c.dir, 0o750); err != nil {
		return err
	}
	file, err := os.CreateTemp(c.dir, "new-*")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	writer := gzip.NewWriter(file)
	_, err = writer.Write(value)
	if err := errors.Join(err, writer.Close(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), c.path(key))
}

// trim removes the oldest files beyond the limit.
func (c *cache) trim(limit int64) {
	entries, _ := os.ReadDir(c.dir)
	var files []fs.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			files = append(files, info)
		}
	}
	slices.SortFunc(files, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	for _, file := range files {
		if limit -= file.Size(); limit < 0 {
			_ = os.Remove(filepath.Join(c.dir, file.Name()))
		}
	}
}
