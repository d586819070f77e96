// Package cuda is the engine that runs ONNX graphs on an NVIDIA GPU: convolutions on cuDNN, fused with their bias and
// SiLU and replayed as CUDA graphs, between kernels of its own for letterbox, box decoding and NMS.
package cuda

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"gantry/pipeline/infer"
	gpu "gantry/pipeline/internal/native/cuda"
	"gantry/pipeline/internal/native/cudnn"
	"gantry/pipeline/internal/native/nvrtc"
	"gantry/pipeline/tensor"
)

// Compute capabilities, times ten.
const (
	pascal = 60 // FP16 runs at 1/64 of the FP32 rate
	volta  = 70
	turing = 75
	ampere = 80
)

// Options configure the engine.
type Options struct {
	// CacheDir keeps the kernels chosen for this card between runs. Without it they are timed again at each start.
	CacheDir string
	Log      *slog.Logger
}

// Backend loads models onto one GPU.
type Backend struct {
	device  *gpu.Device
	dnn     *cudnn.Library
	kernels *kernels
	cache   *cache
	pool    *tensor.Pool
	log     *slog.Logger
	format

	// quiet is held for reading by every running batch, and for writing to time a kernel or to discard a program.
	quiet sync.RWMutex
	// recording guards the stream and handle on which graphs are captured and kernels timed. Take it after quiet.
	recording sync.Mutex
	stream    *gpu.Stream
	handle    *cudnn.Handle

	planners chan *planner // the idle ones
	planning atomic.Int32  // programs in the making
}

// Open takes the first GPU, or says what is missing.
func Open(options Options) (*Backend, error) {
	keepCompilerCache(options.CacheDir)
	device, err := gpu.Open(0)
	if err != nil {
		return nil, err
	}
	return open(device, device.Compute, options)
}

// open uses no feature beyond the given compute capability.
func open(device *gpu.Device, compute int, options Options) (*Backend, error) {
	if compute < pascal {
		return nil, fmt.Errorf("%s has compute capability %.1f; the oldest supported is 6.0", device.Name, float64(compute)/10)
	}
	b := &Backend{device: device, log: options.Log, format: format{compute: compute}}
	if b.log == nil {
		b.log = slog.New(slog.DiscardHandler)
	}
	var err error
	if b.dnn, err = cudnn.Open(); err != nil {
		return nil, err
	}
	compiler, err := nvrtc.Open(b.dnn.CUDAMajor) // cuDNN finds it too, once it is loaded
	if err != nil {
		return nil, err
	}
	owner := fmt.Sprintf("%s, %d multiprocessors, as compute %d, cuDNN %d, NVRTC %s",
		device.Name, device.Multiprocessors, compute, b.dnn.Version, compiler.Version)
	b.cache = openCache(options.CacheDir, owner, b.log)
	b.pool, b.planners = tensor.NewPool(b.Allocator()), newPlanners(b)
	err = device.Do(func() (err error) {
		if b.kernels, err = loadKernels(device, compiler, b.format, b.cache); err != nil {
			return err
		}
		if b.stream, err = device.NewStream(); err != nil {
			return err
		}
		b.handle, err = b.dnn.NewHandle(b.stream)
		return err
	})
	if err != nil {
		_ = b.Close()
		return nil, fmt.Errorf("%s: %w", device.Name, err)
	}
	b.log.Info("GPU opened", "card", device.Name, "precision", b.precision(), "cudnn", b.dnn.Version, "nvrtc", compiler.Version)
	return b, nil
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
	m, err := readModel(filepath.Join(spec.Dir, spec.File), b.format)
	if err != nil {
		return nil, err
	}
	return newExecutor(ctx, b, spec, m)
}

// Tuning reports whether kernels are being chosen, so that the speed of the moment is not the final one.
func (b *Backend) Tuning() bool { return b.planning.Load() > 0 }

// Allocator supplies pinned memory, from which pictures go to the card while the CPU does other work.
func (b *Backend) Allocator() tensor.Allocator { return pinned{b.device} }

// Close releases the GPU. Close its executors first.
func (b *Backend) Close() error {
	b.pool.Close()
	return b.device.Do(func() error {
		for len(b.planners) > 0 {
			if p := <-b.planners; p.own != nil {
				p.own.Close()
			}
		}
		if b.handle != nil {
			b.handle.Close()
		}
		if b.stream != nil {
			b.stream.Close()
		}
		if b.kernels != nil {
			b.kernels.module.Close()
		}
		return nil
	})
}

type pinned struct{ device *gpu.Device }

func (p pinned) Allocate(size int) (block []byte, err error) {
	err = p.device.Do(func() error {
		block, err = p.device.AllocatePinned(size)
		return err
	})
	return block, err
}

func (p pinned) Free(block []byte) {
	_ = p.device.Do(func() error { // fails only when the context, and its memory, are gone
		p.device.FreePinned(block)
		return nil
	})
}
