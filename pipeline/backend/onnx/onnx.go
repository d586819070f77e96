// Package onnx is the cpu engine: any ONNX model with numeric tensors, run by ONNX Runtime.
package onnx

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"gantry/pipeline/infer"
	"gantry/pipeline/internal/native/library"
	"gantry/pipeline/internal/native/ort"
	"gantry/pipeline/tensor"
)

const (
	// threadsParameter has the name and meaning that it has in Triton's backend: 0 is the default.
	threadsParameter = "intra_op_thread_count"
	maxThreads       = 1024
)

type backend struct {
	pool  *tensor.Pool
	log   *slog.Logger
	cores int
}

// New opens the ONNX Runtime library, which then stays loaded, and returns the backend. Batches are joined in the pool.
func New(pool *tensor.Pool, log *slog.Logger) (infer.Backend, error) {
	version, err := ort.Open(library.Dirs())
	if err != nil {
		return nil, err
	}
	b := &backend{pool: pool, log: cmp.Or(log, slog.Default()), cores: usableCores()}
	b.log.Debug("opened ONNX Runtime", "version", version, "cores", b.cores)
	return b, nil
}

func (b *backend) Load(ctx context.Context, spec infer.Spec) (infer.Executor, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	threads, err := b.threads(spec)
	if err != nil {
		return nil, err
	}
	path := cmp.Or(spec.File, "model.onnx")
	if !filepath.IsAbs(path) {
		path = filepath.Join(spec.Dir, path)
	}
	if _, err := os.Stat(path); err != nil {
		return nil, fmt.Errorf("%w; put the model there, or bring it in with `gantry model add`", err)
	}
	session, err := ort.NewSession(path, threads)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return newExecutor(session, b.pool, spec.MaxBatchSize > 0, threads), nil
}

// threads reads the model's parameters. Triton's other tuning parameters change no answer, so they draw only a warning.
func (b *backend) threads(spec infer.Spec) (int, error) {
	threads := 0
	for _, name := range slices.Sorted(maps.Keys(spec.Parameters)) {
		if name != threadsParameter {
			b.log.Warn("the cpu engine ignores this parameter", "model", spec.Name, "parameter", name)
			continue
		}
		var err error
		text := spec.Parameters[name]
		if threads, err = strconv.Atoi(strings.TrimSpace(text)); err != nil || threads < 0 || threads > maxThreads {
			return 0, fmt.Errorf("parameter %s is %q, must be 1 to %d, or 0 for one thread on each core", name, text, maxThreads)
		}
	}
	return cmp.Or(threads, b.cores), nil
}
