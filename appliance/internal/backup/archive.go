// Package backup moves a box's config, models and totals to its replacement. docs/backup.md gives the archive's format.
package backup

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"time"
	"unicode/utf8"
)

// format rises when an older gantry could no longer restore the archive. Every later one keeps the first entry's form.
const format = 1

// An archive holds formatEntry, then configEntry and what is below the four tops, and last manifestEntry.
const (
	formatEntry   = "format"
	formatText    = "gantry backup %d\n"
	configEntry   = "gantry.yaml"
	manifestEntry = "manifest.json"

	configTop   = "config"
	stateTop    = "state"
	modelsTop   = "models"
	evidenceTop = "evidence"

	storeEntry = stateTop + "/" + storeFile
)

const (
	maxConfigBytes   = 1 << 20
	maxManifestBytes = 256 << 20
	maxFileBytes     = 64 << 30
	maxTotalBytes    = 1 << 40
	maxEntries       = 1_000_000
	maxNameBytes     = 1024
)

type manifest struct {
	Created time.Time `json:"created"`
	Version string    `json:"version"`
	// ConfigPath is where the config was, and so where its relative paths started.
	ConfigPath string `json:"config_path"`
	// Named gives the entry for each setting that names a file.
	Named   map[string]string `json:"named"`
	LeftOut []string          `json:"left_out"`
	// Entries holds all but the first and the last.
	Entries map[string]sum `json:"entries"`
}

// sum is zero for a folder.
type sum struct {
	Size   int64  `json:"size"`
	SHA256 string `json:"sha256"`
}

// checkName allows only plain relative paths below a known top.
func checkName(name string) error {
	top, _, below := strings.Cut(name, "/")
	known := top == configTop || top == stateTop || top == modelsTop || top == evidenceTop
	switch {
	case len(name) > maxNameBytes || !utf8.ValidString(name):
		return fmt.Errorf("the name %.100q is not UTF-8, or is over %d bytes long", name, maxNameBytes)
	case !fs.ValidPath(name):
		return fmt.Errorf("the path %q leads out of its folder", name)
	case name != configEntry && (!known || !below):
		return fmt.Errorf("%q is no part of a backup", name)
	}
	return nil
}

// interruptible ends a long copy when its context does.
type interruptible struct {
	ctx context.Context
	io.Reader
}

func (r interruptible) Read(to []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	return r.Reader.Read(to)
}

// writer makes an archive.
type writer struct {
	manifest
	zip *gzip.Writer
	tar *tar.Writer
}

func newWriter(to io.Writer, m manifest) (*writer, error) {
	zip, err := gzip.NewWriterLevel(to, gzip.BestSpeed) // weights and video hardly shrink
	if err != nil {
		return nil, err
	}
	m.Named, m.Entries = map[string]string{}, map[string]sum{}
	w := &writer{manifest: m, zip: zip, tar: tar.NewWriter(zip)}
	return w, w.unlisted(formatEntry, fmt.Appendf(nil, formatText, format))
}

func (w *writer) header(name string, size int64) error {
	return w.tar.WriteHeader(&tar.Header{Name: name, Size: size, Mode: 0o600, ModTime: w.Created})
}

func (w *writer) unlisted(name string, content []byte) error {
	if err := w.header(name, int64(len(content))); err != nil {
		return err
	}
	_, err := w.tar.Write(content)
	return err
}

// folder keeps an empty one, such as the version of an ensemble.
func (w *writer) folder(name string) error {
	w.Entries[name] = sum{}
	return w.tar.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: name + "/", Mode: 0o700, ModTime: w.Created})
}

func (w *writer) file(name string, size int64, content io.Reader) error {
	if err := w.header(name, size); err != nil {
		return err
	}
	hash := sha256.New()
	if _, err := io.CopyN(io.MultiWriter(w.tar, hash), content, size); err != nil {
		return fmt.Errorf("copy %s: %w", name, err)
	}
	w.Entries[name] = sum{size, hex.EncodeToString(hash.Sum(nil))}
	return nil
}

func (w *writer) close() error {
	content, err := json.MarshalIndent(w.manifest, "", " ")
	if err == nil {
		err = w.unlisted(manifestEntry, content)
	}
	if err == nil {
		err = w.tar.Close()
	}
	if err == nil {
		err = w.zip.Close()
	}
	return err
}
