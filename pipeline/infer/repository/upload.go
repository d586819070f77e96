package repository

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

const (
	maxNameBytes   = 255
	maxPathDepth   = 16
	maxUploadFiles = 1000
	maxUploadBytes = 2 << 30
	// These two are for all the uploads that are kept at one time.
	maxUploads      = 256
	maxUploadsBytes = 8 << 30
)

var errUploadsFull = fmt.Errorf("the server keeps at most %d uploaded models, of %d GiB in all; unload some first", maxUploads, maxUploadsBytes>>30)

// upload is a model folder that came with a Load. It is removed when nothing uses it.
type upload struct {
	dir   string
	bytes int64
}

func checkName(name string) error {
	if name == "" || len(name) > maxNameBytes || name[0] == '.' || strings.ContainsAny(name, "/\\\x00") {
		return fmt.Errorf("a model's name is that of a folder: 1 to %d bytes, with no slash, and no dot first", maxNameBytes)
	}
	return nil
}

// accept checks a request to load, and stores its files. Either result is nil if the override lacks it.
func (r *Repository) accept(name string, override Override) (c *config, u *upload, err error) {
	switch err = checkName(name); {
	case err != nil:
		return nil, nil, err
	case len(override.Files) > 0 && !r.options.AllowUpload:
		return nil, nil, errors.New("uploading a model is switched off on this server; copy its folder into the repository, or enable uploads")
	case len(override.Files) > 0 && override.Config == "":
		return nil, nil, errors.New("an override of files needs a 'config' parameter too")
	case override.Config == "":
		return nil, nil, nil
	}
	if c, err = parseConfigJSON(override.Config); err == nil {
		err = r.admitRemote(name, c)
	}
	if err != nil || len(override.Files) == 0 {
		return c, nil, err
	}
	size, err := measureUpload(override.Files)
	if err != nil {
		return nil, nil, err
	}
	if u, err = r.beginUpload(size); err != nil {
		return nil, nil, err
	}
	if err := u.write(override.Files); err != nil {
		r.endUpload(u)
		return nil, nil, fmt.Errorf("store the upload: %w", err)
	}
	return c, u, nil
}

func measureUpload(files map[string][]byte) (size int64, err error) {
	for path, data := range files {
		if !fs.ValidPath(path) || path == "." || strings.ContainsAny(path, "\\\x00") || strings.Count(path, "/") >= maxPathDepth {
			return 0, fmt.Errorf("the file %.255q must lie inside the model's folder, at most %d deep, as in file:1/model.onnx", path, maxPathDepth)
		}
		size += int64(len(data))
	}
	if len(files) > maxUploadFiles || size > maxUploadBytes {
		return 0, fmt.Errorf("the upload has %d files of %d bytes, and the limits are %d files and %d GiB; copy the model into the repository",
			len(files), size, maxUploadFiles, maxUploadBytes>>30)
	}
	return size, nil
}

func (r *Repository) beginUpload(size int64) (*upload, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	total := size
	for u := range r.uploads {
		total += u.bytes
	}
	if len(r.uploads) >= maxUploads || total > maxUploadsBytes {
		return nil, errUploadsFull
	}
	if dir := r.options.UploadDir; dir != "" {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return nil, err
		}
	}
	dir, err := os.MkdirTemp(r.options.UploadDir, ".gantry-upload-")
	if err != nil {
		return nil, err
	}
	u := &upload{dir: dir, bytes: size}
	r.uploads[u] = true
	return u, nil
}

func (u *upload) write(files map[string][]byte) error {
	for name, data := range files {
		path := filepath.Join(u.dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			return err
		}
		if err := os.WriteFile(path, data, 0o600); err != nil {
			return err
		}
	}
	return nil
}

// endUpload leaves the upload, which may be nil, to the models that were loaded from it.
func (r *Repository) endUpload(u *upload) {
	if u != nil {
		r.mu.Lock()
		r.uploads[u] = false
		r.mu.Unlock()
		r.sweepUploads()
	}
}

func (r *Repository) sweepUploads() {
	for _, u := range r.takeUnusedUploads() {
		if err := os.RemoveAll(u.dir); err != nil {
			r.options.Log.Warn("upload not removed", "err", err)
		}
	}
}

func (r *Repository) takeUnusedUploads() (unused []*upload) {
	r.mu.Lock()
	defer r.mu.Unlock()
	used := map[*upload]bool{}
	for _, model := range r.running {
		used[model.folder.upload] = true
	}
	if c := r.catalogue.Load(); c != nil {
		for _, e := range *c {
			if e.wanted != nil {
				used[e.wanted.upload] = true
			}
		}
	}
	for u, loading := range r.uploads {
		if !loading && !used[u] {
			unused = append(unused, u)
			delete(r.uploads, u)
		}
	}
	return unused
}
