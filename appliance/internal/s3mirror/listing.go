package s3mirror

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/minio/minio-go/v7"
)

// maxNameBytes is Linux's limit on one part of a path, and maxKeyBytes is S3's on a key.
const maxNameBytes, maxKeyBytes = 255, 1024

// listing is the models' folders, by name.
type listing map[string]folder

// folder is a model's files and subfolders, by their paths within it. A subfolder is the zero object.
type folder map[string]object

type object struct {
	key, etag string
	size      int64
	// modified is in milliseconds since 1970. It counts because an upload is how a user asks for a reload.
	modified int64
}

func (f folder) equal(other folder) bool { return maps.Equal(f, other) }

func (o object) isFolder() bool { return o.key == "" }

// id names this content of this key in the store.
func (o object) id() string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q %q %d %d", o.key, o.etag, o.size, o.modified)))
}

func (m *Mirror) list(ctx context.Context) (listing, error) {
	ctx, moved, done := m.whileMoving(ctx)
	defer done()
	models, skipped := listing{}, map[string]bool{}
	count, room := 0, m.maxBytes
	for info := range m.client.ListObjectsIter(ctx, m.bucket, minio.ListObjectsOptions{Prefix: m.prefix, Recursive: true}) {
		if info.Err != nil {
			return nil, cmp.Or(context.Cause(ctx), info.Err)
		}
		moved()
		if count++; count > maxObjects {
			return nil, fmt.Errorf("holds more than %d objects; give the models a path of their own", maxObjects)
		}
		name, within := strings.CutPrefix(info.Key, m.prefix)
		if !within || !safe(name) || info.Size < 0 {
			if skipped[info.Key] = true; !m.skipped[info.Key] {
				m.log.Warn("an object is left out, as its key cannot be a file's path", "repository", m.url, "key", info.Key)
			}
		} else if models.add(name, info) {
			if room -= info.Size; room < 0 {
				return nil, fmt.Errorf("holds more than %d bytes; give the models a path of their own, or raise --s3-max-bytes", m.maxBytes)
			}
		}
	}
	// The library ends a listing quietly when its context does, and the rest would look deleted.
	if err := context.Cause(ctx); err != nil {
		return nil, err
	}
	if count == 0 && m.prefix != "" && len(m.shown) == 0 && m.skipped == nil {
		return nil, fmt.Errorf("the bucket has nothing under %s; check the path", m.prefix)
	}
	m.skipped = skipped
	return models, nil
}

func safe(name string) bool {
	name = strings.TrimSuffix(name, "/")
	tooLong := func(part string) bool { return len(part) > maxNameBytes }
	return name == "" ||
		fs.ValidPath(name) && len(name) <= maxKeyBytes && !strings.Contains(name, "\x00") && !slices.ContainsFunc(strings.Split(name, "/"), tooLong)
}

// add reports whether the object is a model's file. Loose files and hidden folders are no part of a repository.
func (l listing) add(name string, info minio.ObjectInfo) bool {
	model, rest, nested := strings.Cut(name, "/")
	if !nested || strings.HasPrefix(model, ".") {
		return false
	}
	if l[model] == nil {
		l[model] = folder{}
	}
	// Some tools mark a folder with an empty object of its very name, so a folder outranks a file.
	for parent := path.Dir(rest); parent != "."; parent = path.Dir(parent) {
		l[model][parent] = object{}
	}
	if _, taken := l[model][rest]; taken || rest == "" || strings.HasSuffix(rest, "/") {
		return false
	}
	l[model][rest] = object{key: info.Key, etag: info.ETag, size: info.Size, modified: info.LastModified.UnixMilli()}
	return true
}
