// Package tensorrt is the engine that runs networks on NVIDIA's TensorRT, through an execution provider of
// ONNX Runtime: its own for TensorRT 10, or NVIDIA's plugin for TensorRT-RTX.
package tensorrt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"strings"

	"gantry/pipeline/infer"
	"gantry/pipeline/internal/native/library"
	"gantry/pipeline/internal/native/ort"
	"gantry/pipeline/tensor"
)

// Options configure the engine.
type Options struct {
	// CacheDir keeps built engines between runs. Without it they are built again at each start.
	CacheDir string
	Log      *slog.Logger
}

// Backend loads ONNX models, which it converts to FP16 and has TensorRT build.
type Backend struct {
	providers []*provider // those that loaded, the preferred one first
	cards     cards
	first     card
	cache     *cache
	pool      *tensor.Pool
	log       *slog.Logger

	newSession func(model []byte, inputs, outputs []ort.Info, provider ort.Provider) (session, error)
}

// session is an *ort.Session.
type session interface {
	Run(inputs []*tensor.Tensor) ([]*tensor.Tensor, error)
	Close() error
}

// Open loads the providers that are installed and suit the first GPU. If there is none, it gives each one's reason.
// Call it before any other use of ONNX Runtime, as a provider may need the library that came with it.
func Open(options Options) (*Backend, error) {
	first, noCard := driver{}.open(0)
	var loaded []*provider
	var reasons []string
	for _, found := range findProviders(library.Dirs(), first) {
		if found.err != nil {
			reasons = append(reasons, fmt.Sprintf("%s: %v", found.name, found.err))
		} else {
			loaded = append(loaded, found)
		}
	}
	switch {
	case len(loaded) == 0:
		return nil, fmt.Errorf("%s; `gantry runtime install --tensorrt` fetches TensorRT-RTX for a card that can use it", strings.Join(reasons, "; "))
	case noCard != nil:
		return nil, noCard
	}
	return newBackend(options, loaded, driver{}, first), nil
}

func newBackend(options Options, providers []*provider, cards cards, first card) *Backend {
	log := cmp.Or(options.Log, slog.New(slog.DiscardHandler))
	return &Backend{
		providers: providers, cards: cards, first: first, log: log,
		cache: openCache(options.CacheDir, log), pool: tensor.NewPool(first),
		newSession: func(model []byte, inputs, outputs []ort.Info, provider ort.Provider) (session, error) {
			return ort.NewProviderSession(model, inputs, outputs, provider)
		},
	}
}

// Load builds the model's engines, or takes them from the cache. A build can take minutes, and goes on in the
// background if ctx ends first.
func (b *Backend) Load(ctx context.Context, spec infer.Spec) (infer.Executor, error) {
	n, err := readNetwork(spec, filepath.Join(spec.Dir, cmp.Or(spec.File, "model.onnx")))
	if err != nil {
		return nil, err
	}
	return b.loadOnAny(ctx, spec, b.providers, n)
}

func (b *Backend) loadOnAny(ctx context.Context, spec infer.Spec, providers []*provider, n *network) (infer.Executor, error) {
	var failures error
	for _, p := range providers {
		e, err := b.newExecutor(ctx, spec, p, n)
		if err == nil {
			return e, nil
		}
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		if err = fmt.Errorf("%s %s: %w", p.name, p.version, err); failures != nil {
			err = fmt.Errorf("%w; %w", failures, err)
		}
		failures = err
	}
	return nil, cmp.Or(failures, errors.New("no provider is loaded"))
}

// Card describes the first card and the libraries' versions. What was measured under one description holds for it alone.
func (b *Backend) Card() string {
	description := b.first.String()
	for _, p := range b.providers {
		description += ", " + p.String()
	}
	return description
}

// Allocator supplies pinned memory, which the card reads fastest.
func (b *Backend) Allocator() tensor.Allocator { return b.first }

// MemoryUsed is how many bytes of the first card's memory have been taken since it was opened, by any program.
func (b *Backend) MemoryUsed() (int, error) { return b.first.memoryUsed() }

// Close frees the engine's own memory. Close the executors first.
func (b *Backend) Close() error {
	b.pool.Close()
	return nil
}
