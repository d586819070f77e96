package cuda

import (
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"

	gpu "gantry/pipeline/internal/native/cuda"
	"gantry/pipeline/internal/native/cudnn"
	"gantry/pipeline/internal/native/nvrtc"
	"gantry/pipeline/tensor"
)

// Compute capabilities, times ten.
const (
	pascal  = 60 // FP16 runs at 1/64 of the FP32 rate
	gtx1060 = 61
	volta   = 70
	turing  = 75
	ampere  = 80
)

// card is one GPU, with what all of its models share.
type card struct {
	device  *gpu.Device
	dnn     *cudnn.Library
	kernels *kernels
	cache   *cache
	pool    *tensor.Pool
	log     *slog.Logger
	format
	totalBytes  int
	freeAtStart int // bytes, with only the context on the card

	// quiet is held for reading by every running batch, and for writing to time a kernel or to discard a program.
	quiet sync.RWMutex
	// recording guards the stream and handle on which graphs are captured and kernels timed. Take it after quiet.
	recording sync.Mutex
	stream    *gpu.Stream
	handle    *cudnn.Handle

	planners chan *planner // the idle ones
	planning atomic.Int32  // programs in the making
}

func openCard(ordinal int, options Options) (*card, error) {
	device, err := gpu.Open(ordinal)
	if err != nil {
		return nil, err
	}
	compute := device.Compute
	if options.Pascal {
		compute = min(compute, gtx1060)
	}
	if compute < pascal {
		return nil, fmt.Errorf("%s has compute capability %.1f; the oldest supported is 6.0", device.Name, float64(compute)/10)
	}
	b := &card{device: device, log: options.Log, format: format{compute: compute}}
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
	b.pool, b.planners = tensor.NewPool(pinned{device}), newPlanners(b)
	err = device.Do(func() (err error) {
		if b.freeAtStart, b.totalBytes, err = device.Memory(); err != nil {
			return err
		}
		if b.kernels, err = loadKernels(device, compiler, b.format, b.cache); err != nil {
			return err
		}
		if b.stream, err = device.NewStream(gpu.Ordinary); err != nil {
			return err
		}
		b.handle, err = b.dnn.NewHandle(b.stream)
		return err
	})
	if err != nil {
		_ = b.close()
		return nil, fmt.Errorf("%s: %w", device.Name, err)
	}
	b.log.Info("GPU opened", "gpu", ordinal, "card", device.Name, "precision", b.precision(), "cudnn", b.dnn.Version, "nvrtc", compiler.Version)
	return b, nil
}

func (b *card) close() error {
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
