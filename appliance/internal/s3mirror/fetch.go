package s3mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"

	"github.com/minio/minio-go/v7"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

const (
	parallelFetches = 4
	// spareDiskBytes is left free for whatever else runs on the machine.
	spareDiskBytes = 64 << 20
)

func (m *Mirror) stored(o object) string { return filepath.Join(m.store(), o.id()) }

func (m *Mirror) has(o object) bool {
	if o.isFolder() {
		return true
	}
	_, err := os.Stat(m.stored(o))
	return err == nil
}

// fetchAll fills the store. An object that has changed since the listing is passed over: the next listing shows it.
func (m *Mirror) fetchAll(ctx context.Context, wanted listing) error {
	if err := m.prune(wanted); err != nil {
		return err
	}
	var missing []object
	var size int64
	for _, files := range wanted {
		for _, o := range files {
			if !m.has(o) {
				missing, size = append(missing, o), size+o.size
			}
		}
	}
	var disk unix.Statfs_t
	if unix.Statfs(m.root.Path, &disk) == nil && size > 0 && uint64(size)+spareDiskBytes > disk.Bavail*uint64(disk.Bsize) {
		return fmt.Errorf("%s has no room for %d more bytes; free some, or set TRITON_AWS_MOUNT_DIRECTORY to a larger disk", m.root.Path, size)
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelFetches)
	for _, o := range missing {
		group.Go(func() error {
			err := m.fetch(ctx, o)
			if status := minio.ToErrorResponse(err).StatusCode; err == nil || status == http.StatusPreconditionFailed || status == http.StatusNotFound {
				return nil
			}
			return fmt.Errorf("fetch %q: %w", o.key, err)
		})
	}
	return group.Wait()
}

func (m *Mirror) fetch(ctx context.Context, o object) error {
	ctx, moved, done := m.whileMoving(ctx)
	defer done()
	var options minio.GetObjectOptions
	if o.etag != "" {
		options.Set("If-Match", `"`+o.etag+`"`)
	}
	body, info, _, err := m.client.GetObject(ctx, m.bucket, o.key, options)
	if err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	defer body.Close()
	if info.ETag != "" && o.etag != "" && info.ETag != o.etag { // not every server obeys If-Match
		return minio.ErrorResponse{StatusCode: http.StatusPreconditionFailed}
	}
	file, err := os.CreateTemp(m.store(), "part-")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	size, err := io.Copy(progress{file, moved}, io.LimitReader(body, o.size+1))
	if err = errors.Join(err, file.Close()); err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	if size != o.size {
		return fmt.Errorf("its size is not the %d bytes that the listing gave", o.size)
	}
	return os.Rename(file.Name(), m.stored(o))
}

type progress struct {
	to    io.Writer
	moved func()
}

func (p progress) Write(data []byte) (int, error) {
	p.moved()
	return p.to.Write(data)
}

// prune drops what is neither shown nor wanted from the store.
func (m *Mirror) prune(wanted listing) error {
	keep := map[string]bool{}
	for _, models := range []listing{m.shown, wanted} {
		for _, files := range models {
			for _, o := range files {
				keep[o.id()] = true
			}
		}
	}
	entries, err := os.ReadDir(m.store())
	for _, entry := range entries {
		if !keep[entry.Name()] {
			err = errors.Join(err, os.Remove(filepath.Join(m.store(), entry.Name())))
		}
	}
	return err
}
