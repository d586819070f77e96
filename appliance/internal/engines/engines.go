// Package engines chooses what runs the networks on this machine.
package engines

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"strings"

	"gantry/pipeline/backend/builtin"
	"gantry/pipeline/backend/cuda"
	"gantry/pipeline/backend/onnx"
	"gantry/pipeline/decode"
	"gantry/pipeline/infer"
	"gantry/pipeline/tensor"
)

// The values of Config.Engine.
const (
	Auto = "auto"
	CUDA = "cuda"
	CPU  = "cpu"
)

// Names lists the values of Config.Engine.
var Names = []string{Auto, CUDA, CPU}

// Config chooses an engine.
type Config struct {
	// Engine is one of Names. Empty means Auto.
	Engine string
	// CacheDir is where a GPU engine keeps its plans between runs.
	CacheDir string
	// Pascal makes the cuda engine take the GTX 1060's FP32 path on any card. GANTRY_CUDA_PASCAL=1 sets it too.
	Pascal bool
}

// gpu is a backend with its own memory for the pool.
type gpu interface {
	infer.Backend
	Allocator() tensor.Allocator
	Close() error
}

// openers start each engine.
type openers struct {
	cuda func() (gpu, error)
	cpu  func(*tensor.Pool) (infer.Backend, error)
}

// Set is the backends of one process, and the pool that they share.
type Set struct {
	networks chain
	loaded   ledger
	pool     *tensor.Pool
	gpu      gpu         // nil without one
	decoders *decode.GPU // nil without one
}

// Open starts the named engine, or with Auto all that work here.
func Open(ctx context.Context, config Config, log *slog.Logger) (*Set, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	s, err := open(config.Engine, log, openers{
		cuda: func() (gpu, error) {
			return cuda.Open(cuda.Options{CacheDir: config.CacheDir, Log: log, Pascal: config.Pascal || os.Getenv("GANTRY_CUDA_PASCAL") == "1"})
		},
		cpu: func(pool *tensor.Pool) (infer.Backend, error) { return onnx.New(pool, log) },
	})
	if err == nil && s.gpu != nil {
		if s.decoders, err = decode.OpenGPU(decode.GPUOptions{Log: log, Cards: s.gpu.(*cuda.Backend).GPUs}); err != nil {
			return nil, errors.Join(err, s.Close())
		}
	}
	return s, err
}

func open(name string, log *slog.Logger, start openers) (*Set, error) {
	if name != "" && !slices.Contains(Names, name) {
		return nil, fmt.Errorf("unknown engine %q; choose one of %s", name, strings.Join(Names, ", "))
	}
	s := &Set{}
	s.networks = chain{log: log, loaded: &s.loaded}
	var allocator tensor.Allocator
	var noGPU error
	if name != CPU {
		var device gpu
		if device, noGPU = start.cuda(); noGPU == nil {
			s.gpu, allocator = device, device.Allocator()
			s.networks.engines = append(s.networks.engines, engine{CUDA, device})
		} else if name == CUDA {
			return nil, fmt.Errorf("engine cuda: %w; choose the engine auto or cpu to run without a GPU", noGPU)
		}
	}
	s.pool = tensor.NewPool(allocator)
	if name == CUDA {
		return s, nil
	}
	backend, err := start.cpu(s.pool)
	switch {
	case err == nil:
		s.networks.engines = append(s.networks.engines, engine{CPU, backend})
		if noGPU != nil {
			log.Info("using the CPU, as the cuda engine cannot run here", "reason", noGPU)
		}
	case s.gpu != nil:
		log.Info("using the GPU alone, as the cpu engine cannot run here", "reason", err)
	case noGPU != nil:
		return nil, fmt.Errorf("no engine can run here: cpu: %w; cuda: %w", err, noGPU)
	default:
		return nil, fmt.Errorf("engine cpu: %w", err)
	}
	return s, nil
}

// Backends returns the backends by the names that config.pbtxt uses.
func (s *Set) Backends() map[string]infer.Backend {
	return map[string]infer.Backend{"onnxruntime": s.networks, "gantry": builtin.New(s.pool, s.decoders)}
}

// Pool has the memory that the engines read fastest: pinned, if there is a GPU.
func (s *Set) Pool() *tensor.Pool { return s.pool }

// Decoders are the GPU's, or nil where everything is decoded on the CPU.
func (s *Set) Decoders() *decode.GPU { return s.decoders }

// Close frees the pool and the engines. Close the models first.
func (s *Set) Close() error {
	s.decoders.Close()
	s.pool.Close() // while the GPU can still take its memory back
	var errs []error
	for _, engine := range s.networks.engines {
		if closer, ok := engine.backend.(io.Closer); ok {
			errs = append(errs, closer.Close())
		}
	}
	return errors.Join(errs...)
}
