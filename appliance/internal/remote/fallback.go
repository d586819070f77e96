package remote

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"gantry/pipeline/infer"
)

// fallback is what answers on this machine when no server does. Its methods take nil for a model that has none.
type fallback struct {
	description infer.Description
	infer       func(context.Context, *infer.Request) (infer.Tensors, error)
	own         *infer.Batcher // of a file; nil for a model of the repository
}

// openFallback takes an ONNX file in the version's folder, or a model's name with an optional version.
func (b *Backend) openFallback(ctx context.Context, spec infer.Spec, text string) (*fallback, error) {
	if text == "" {
		return nil, nil
	}
	if strings.HasSuffix(text, ".onnx") {
		return b.openFile(ctx, spec, text)
	}
	name, number, pinned := strings.Cut(text, ":")
	version, err := strconv.ParseInt(number, 10, 64)
	switch {
	case pinned && (err != nil || version < 1):
		return nil, fmt.Errorf("the version must be a whole number from 1, as in %s:2", name)
	case name == spec.Name:
		return nil, fmt.Errorf("a model cannot be its own fallback; name another, or write %s for the file in its folder", networkFile)
	}
	description, err := spec.Describe(name, version)
	if err != nil {
		return nil, fmt.Errorf("model '%s' must load first: %v", name, err.Error())
	}
	if description.Decoupled && !spec.Decoupled {
		return nil, fmt.Errorf("model '%s' is decoupled, and this one is not", name)
	}
	return &fallback{description: description, infer: func(ctx context.Context, request *infer.Request) (infer.Tensors, error) {
		return spec.Call(ctx, name, version, request)
	}}, nil
}

// openFile loads the file now, so that one which is damaged is found before it is needed.
func (b *Backend) openFile(ctx context.Context, spec infer.Spec, file string) (*fallback, error) {
	if !filepath.IsLocal(file) {
		return nil, fmt.Errorf("%q must lie inside %s; copy the file there", file, spec.Dir)
	}
	network, err := b.Networks.Load(ctx, localSpec(spec, file))
	if err != nil {
		return nil, err
	}
	batcher, err := infer.NewBatcher(network, infer.BatcherConfig{Name: spec.Name, MaxBatchSize: spec.MaxBatchSize, Dynamic: true, Log: b.Log})
	if err != nil {
		return nil, errors.Join(err, network.Close())
	}
	return &fallback{description: batcher.Description(), infer: batcher.Infer, own: batcher}, nil
}

// localSpec leaves out the parameters and instances, which are about the servers.
func localSpec(spec infer.Spec, file string) infer.Spec {
	return infer.Spec{Name: spec.Name, Version: spec.Version, Dir: spec.Dir, File: file, MaxBatchSize: spec.MaxBatchSize}
}

// runningFor is all that the hang watchdog sees of a remote model. A wait for a server has its own timeout, and a
// restart of this process would not mend that server.
func (f *fallback) runningFor() time.Duration {
	if f == nil || f.own == nil {
		return 0
	}
	return f.own.RunningFor()
}

func (f *fallback) close() error {
	if f == nil || f.own == nil {
		return nil
	}
	return f.own.Close()
}
