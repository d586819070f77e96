// Package s3mirror keeps a local copy of a model repository that is in S3.
//
// Each object is fetched once, into a store. A model's folder is made of hard links to it, built aside and then
// exchanged for the old one, so it never shows half of an update, and its unchanged files keep their times.
package s3mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/minio/minio-go/v7"

	"gantry/appliance/internal/scratch"
)

const (
	defaultMaxBytes = 64 << 30
	maxObjects      = 100_000
	// rounds is how often one refresh follows a model that is still being uploaded.
	rounds = 3
)

// Options are a mirror's settings. The zero value has the defaults.
type Options struct {
	// MaxBytes limits the sum of the objects' sizes. The default is 64 GiB.
	MaxBytes int64
	// InstanceCredentials allows asking the cloud's metadata service for keys, if the environment has none.
	InstanceCredentials bool
}

// Mirror is the copy of one repository. It is safe for concurrent use.
type Mirror struct {
	location
	url, keySource string
	client         *minio.Core
	transport      *http.Transport
	maxBytes       int64
	// patience is how long the server may stay silent.
	patience time.Duration
	root     *scratch.Folder
	log      *slog.Logger

	mu      sync.Mutex
	shown   listing         // what Dir holds
	skipped map[string]bool // the keys already warned of
}

// New makes an empty mirror in a temporary folder. It contacts nothing.
func New(url string, options Options, log *slog.Logger) (*Mirror, error) {
	m := &Mirror{url: url, maxBytes: cmp.Or(options.MaxBytes, defaultMaxBytes), patience: 30 * time.Second, log: log, shown: listing{}}
	if err := m.connect(options); err != nil {
		return nil, err
	}
	root, err := scratch.New(os.Getenv("TRITON_AWS_MOUNT_DIRECTORY"), "gantry-s3-")
	if err == nil {
		m.root = root
		if err = errors.Join(os.Mkdir(m.Dir(), 0o700), os.Mkdir(m.store(), 0o700)); err != nil {
			m.Close()
		}
	}
	if err != nil {
		return nil, fmt.Errorf("%w; set TRITON_AWS_MOUNT_DIRECTORY to a folder that can hold the copy", err)
	}
	if os.Getenv("TRITON_CLOUD_CREDENTIAL_PATH") != "" {
		log.Warn("TRITON_CLOUD_CREDENTIAL_PATH has no effect; use the AWS_ variables")
	}
	log.Info("copying a repository from S3", "repository", url, "to", m.Dir(), "keys_from", m.keySource)
	return m, nil
}

func (m *Mirror) connect(options Options) (err error) {
	if m.location, err = parse(m.url); err != nil {
		return err
	}
	if err := m.resolve(); err != nil {
		return err
	}
	keys, source, err := findKeys(options.InstanceCredentials)
	if err != nil {
		return err
	}
	if m.transport, err = minio.DefaultTransport(m.secure); err != nil {
		return err
	}
	m.keySource = source
	m.client, err = minio.NewCore(m.endpoint, &minio.Options{
		Creds: keys, Secure: m.secure, Transport: m.transport, MaxRetries: 2,
		Region: cmp.Or(os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION")),
	})
	return err
}

// Dir is the local repository.
func (m *Mirror) Dir() string { return filepath.Join(m.root.Path, "models") }

func (m *Mirror) store() string { return filepath.Join(m.root.Path, "objects") }

// Refresh brings Dir up to date. If the server fails, Dir stays as it was, and what did arrive is not fetched again.
func (m *Mirror) Refresh(ctx context.Context) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := m.refresh(ctx); err != nil {
		return cmp.Or(ctx.Err(), m.explain(err))
	}
	return nil
}

func (m *Mirror) refresh(ctx context.Context) error {
	wanted, err := m.list(ctx)
	if err != nil {
		return err
	}
	if maps.EqualFunc(wanted, m.shown, folder.equal) {
		return nil
	}
	// A second listing that agrees shows that no upload was under way while the files came.
	for round := 1; ; round++ {
		if err := m.fetchAll(ctx, wanted); err != nil {
			return err
		}
		again, err := m.list(ctx)
		if err != nil {
			return err
		}
		if maps.EqualFunc(wanted, again, folder.equal) || round == rounds {
			return errors.Join(m.show(wanted, again), m.prune(again))
		}
		wanted = again
	}
}

// explain adds the way out, and takes away any secret that the server repeated.
func (m *Mirror) explain(err error) error {
	text := err.Error()
	for _, variable := range []string{"AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"} {
		if secret := os.Getenv(variable); secret != "" {
			text = strings.ReplaceAll(text, secret, "***")
		}
	}
	if response, ok := errors.AsType[minio.ErrorResponse](err); ok && response.StatusCode == http.StatusForbidden {
		text += " (the keys come from " + m.keySource + "; they need s3:ListBucket and s3:GetObject)"
	}
	return fmt.Errorf("%s: %s", m.url, text)
}

// Close deletes the copy.
func (m *Mirror) Close() {
	m.transport.CloseIdleConnections()
	if err := m.root.Remove(); err != nil {
		m.log.Warn("cannot delete the copy of a repository", "err", err)
	}
}

// whileMoving returns a context that ends when moved has not been called for the mirror's patience.
func (m *Mirror) whileMoving(ctx context.Context) (moving context.Context, moved, done func()) {
	moving, cancel := context.WithCancelCause(ctx)
	timer := time.AfterFunc(m.patience, func() { cancel(fmt.Errorf("%s sent nothing for %v", m.endpoint, m.patience)) })
	return moving, func() { timer.Reset(m.patience) }, func() {
		timer.Stop()
		cancel(nil)
	}
}
