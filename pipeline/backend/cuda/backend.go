// Package cuda is the engine that runs ONNX graphs on an NVIDIA GPU: convolutions on cuDNN, fused with their bias and
// SiLU and replayed as CUDA graphs, between kernels of its own for letterbox, box decoding and NMS.
package cuda

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"gantry/pipeline/infer"
	gpu "gantry/pipeline/internal/native/cuda"
	"gantry/pipeline/tensor"
)

// Options configure the engine.
type Options struct {
	// CacheDir keeps the kernels chosen for a card between runs. Without it they are tuned again after each start.
	CacheDir string
	// Pascal runs any card as a GTX 1060: in FP32, with no tensor cores, TF32 or fusion by cuDNN.
	Pascal bool
	Log    *slog.Logger
}

// Backend loads models onto GPUs. It opens the first at once, and the others when a model asks for them.
type Backend struct {
	options Options
	first   *card

	mu    sync.Mutex
	cards []*card
}

// Open takes the first GPU, or says what is missing.
func Open(options Options) (*Backend, error) {
	keepCompilerCache(options.CacheDir)
	options.Log = cmp.Or(options.Log, slog.New(slog.DiscardHandler))
	first, err := openCard(0, options)
	if err != nil {
		return nil, err
	}
	return &Backend{options: options, first: first, cards: []*card{first}}, nil
}

// keepCompilerCache gives NVIDIA's own cache of compiled code a home that a service can write to. With it, cuDNN
// takes 40 ms instead of 700 to plan a kernel that it has compiled for another shape. The driver reads it when it starts.
func keepCompilerCache(dir string) {
	if _, set := os.LookupEnv("CUDA_CACHE_PATH"); !set && dir != "" {
		_ = os.Setenv("CUDA_CACHE_PATH", filepath.Join(dir, "nvidia")) // without it, planning is only slower
	}
}

// Load compiles a model's ONNX file. An error names any operator that the engine lacks.
func (b *Backend) Load(ctx context.Context, spec infer.Spec) (infer.Executor, error) {
	count, err := gpu.Count()
	if err != nil {
		return nil, err
	}
	e := &executor{}
	for _, placed := range placeLanes(spec.GPUs, count) {
		on, err := b.card(placed.gpu)
		var r *replica
		if err == nil {
			r, err = newReplica(ctx, on, spec, placed.lanes)
		}
		if err != nil {
			return nil, errors.Join(err, e.Close())
		}
		e.replicas = append(e.replicas, r)
	}
	return e, nil
}

func (b *Backend) card(ordinal int) (*card, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if i := slices.IndexFunc(b.cards, func(c *card) bool { return c.device.Ordinal == ordinal }); i >= 0 {
		return b.cards[i], nil
	}
	opened, err := openCard(ordinal, b.options)
	if err == nil {
		b.cards = append(b.cards, opened)
	}
	return opened, err
}

func (b *Backend) opened() []*card {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.cards)
}

// GPUs lists the ordinals of the cards in use.
func (b *Backend) GPUs() (ordinals []int) {
	for _, c := range b.opened() {
		ordinals = append(ordinals, c.device.Ordinal)
	}
	return ordinals
}

// Card describes the first card and the libraries' versions. What was measured under one description holds for it alone.
func (b *Backend) Card() string { return b.first.cache.owner }

// Tuning reports whether kernels are being chosen, so that the speed of the moment is not the final one.
func (b *Backend) Tuning() bool {
	return slices.ContainsFunc(b.opened(), func(c *card) bool { return c.planning.Load() > 0 })
}

// MemoryUsed is how many bytes of the cards' memory have been taken since they were opened, by any program.
func (b *Backend) MemoryUsed() (used int, err error) {
	for _, c := range b.opened() {
		err = errors.Join(err, c.device.Do(func() error {
			free, _, err := c.device.Memory()
			used += c.freeAtStart - free
			return err
		}))
	}
	return used, err
}

// Allocator supplies pinned memory, from which pictures go to a card while the CPU does other work.
func (b *Backend) Allocator() tensor.Allocator { return pinned{b.first.device} }

// Close releases the GPUs. Close the executors first.
func (b *Backend) Close() (err error) {
	for _, c := range b.opened() {
		err = errors.Join(err, c.close())
	}
	return err
}

type pinned struct{ device *gpu.Device }

func (p pinned) Allocate(size int) (block []byte, err error) {
	err = p.device.Do(func() error {
		block, err = p.device.AllocatePinned(size)
		return err
	})
	if err != nil {
		return nil, explain(p.device, err)
	}
	return block, nil
}

func (p pinned) Free(block []byte) {
	_ = p.device.Do(func() error { // fails only when the context, and its memory, are gone
		p.device.FreePinned(block)
		return nil
	})
}
