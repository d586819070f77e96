// Package engines chooses what runs the networks on this machine.
package engines

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"

	"gantry/appliance/internal/python"
	"gantry/appliance/internal/remote"
	"gantry/pipeline/backend/builtin"
	"gantry/pipeline/backend/cuda"
	"gantry/pipeline/backend/onnx"
	"gantry/pipeline/backend/tensorrt"
	"gantry/pipeline/decode"
	"gantry/pipeline/infer"
	"gantry/pipeline/tensor"
)

// The values of Config.Engine.
const (
	Auto     = "auto"
	TensorRT = "tensorrt"
	CUDA     = "cuda"
	CPU      = "cpu"
)

// Names lists the values of Config.Engine.
var Names = []string{Auto, TensorRT, CUDA, CPU}

// Config chooses an engine.
type Config struct {
	// Engine is one of Names. Empty means Auto.
	Engine string
	// CacheDir is where a GPU engine keeps its plans between runs, and where self-tests and timings are kept.
	CacheDir string
	// Pascal makes the cuda engine take the GTX 1060's FP32 path on any card. GANTRY_CUDA_PASCAL=1 sets it too.
	Pascal bool
	// Python turns the python backend on.
	Python python.Options
}

// gpu is an engine with its own memory for the pool.
type gpu interface {
	infer.Backend
	// Card identifies the card and the libraries' versions.
	Card() string
	Allocator() tensor.Allocator
	MemoryUsed() (int, error)
	Close() error
}

type engine struct {
	name string
	gpu
}

func (e engine) tuning() bool {
	tuner, ok := e.gpu.(interface{ Tuning() bool })
	return ok && tuner.Tuning()
}

// openers start each engine.
type openers struct {
	tensorRT, cuda func() (gpu, error)
	cpu            func(*tensor.Pool) (infer.Backend, error)
	// providers lists ONNX Runtime's GPU providers for a model, and says whether they are installed.
	providers func(infer.Spec, *tensor.Pool) (list []*entrant, installed bool)
}

// Set is the backends of one process, and the pool that they share.
type Set struct {
	asked string // one of Names
	gpus  []engine
	// absent is the GPU engines that were asked for and cannot run here.
	absent []PassedOver
	// cpu is opened for the self-test even if another engine is named. noCPU says why it is nil.
	cpu   infer.Backend
	noCPU error
	// providers are tried by auto for a model that no GPU engine takes.
	providers func(infer.Spec, *tensor.Pool) (list []*entrant, installed bool)

	python   python.Options
	remote   remote.Backend
	pool     *tensor.Pool
	decoders *decode.GPU // nil without a GPU
	verdicts verdicts
	loaded   ledger
	log      *slog.Logger
}

// Open starts the named engine, or with Auto all that work here.
func Open(ctx context.Context, config Config, log *slog.Logger) (*Set, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	decoding := decode.GPUOptions{Log: log}
	s, err := open(config, log, openers{
		tensorRT: func() (gpu, error) { return tensorrt.Open(tensorrt.Options{CacheDir: config.CacheDir, Log: log}) },
		cuda: func() (gpu, error) {
			backend, err := cuda.Open(cuda.Options{CacheDir: config.CacheDir, Log: log, Pascal: config.Pascal || os.Getenv("GANTRY_CUDA_PASCAL") == "1"})
			if err == nil {
				decoding.Cards = backend.GPUs
			}
			return backend, err
		},
		cpu: func(pool *tensor.Pool) (infer.Backend, error) { return onnx.New(pool, log) },
		providers: func(spec infer.Spec, pool *tensor.Pool) (list []*entrant, installed bool) {
			for _, provider := range onnx.Providers(spec, pool, log) {
				list = append(list, &entrant{name: provider.Name, Backend: provider})
			}
			return list, onnx.ProvidersInstalled()
		},
	})
	if err == nil && len(s.gpus) > 0 {
		if s.decoders, err = decode.OpenGPU(decoding); err != nil {
			return nil, errors.Join(err, s.Close())
		}
	}
	return s, err
}

func open(config Config, log *slog.Logger, start openers) (*Set, error) {
	s := &Set{asked: config.Engine, python: config.Python, verdicts: verdicts{config.CacheDir, log}, providers: start.providers, log: log}
	if s.asked == "" {
		s.asked = Auto
	}
	if !slices.Contains(Names, s.asked) {
		return nil, fmt.Errorf("unknown engine %q; choose one of %s", s.asked, strings.Join(Names, ", "))
	}
	// The order matters. cuda says where the driver is to cache code before it starts the driver,
	// and tensorrt may need another build of ONNX Runtime than the cpu engine would pick.
	if err := errors.Join(s.openGPU(CUDA, start.cuda), s.openGPU(TensorRT, start.tensorRT)); err != nil {
		return nil, err
	}
	var allocator tensor.Allocator
	if len(s.gpus) > 0 {
		allocator = s.gpus[0].Allocator()
	}
	s.pool = tensor.NewPool(allocator)
	if s.cpu, s.noCPU = start.cpu(s.pool); s.noCPU != nil && len(s.gpus) == 0 {
		if s.asked == CPU {
			return nil, fmt.Errorf("engine cpu: %w", s.noCPU)
		}
		return nil, fmt.Errorf("no engine can run here: cpu: %w; %s", s.noCPU, listReasons(s.absent))
	}
	if s.remote.Networks, s.remote.Log = backendFunc(s.loadNetwork), log; s.noCPU == nil {
		s.remote.Reader = s.cpu
	}
	for _, absent := range s.absent {
		log.Info("an engine cannot run here", "engine", absent.Engine, "reason", absent.Reason)
	}
	return s, nil
}

func (s *Set) openGPU(name string, start func() (gpu, error)) error {
	if s.asked != name && s.asked != Auto {
		return nil
	}
	opened, err := start()
	switch {
	case err == nil:
		s.gpus = append(s.gpus, engine{name, opened})
	case s.asked == name:
		return fmt.Errorf("engine %s: %w; choose the engine auto or cpu to run without it", name, err)
	default:
		s.absent = append(s.absent, PassedOver{name, err.Error()})
	}
	return nil
}

type backendFunc func(context.Context, infer.Spec) (infer.Executor, error)

func (f backendFunc) Load(ctx context.Context, spec infer.Spec) (infer.Executor, error) {
	return f(ctx, spec)
}

// Backends returns the backends by the names that config.pbtxt uses.
func (s *Set) Backends() map[string]infer.Backend {
	return map[string]infer.Backend{
		"onnxruntime": backendFunc(s.loadNetwork), "tensorrt": backendFunc(s.loadPlan), "gantry": builtin.New(s.pool, s.decoders),
		"python": python.New(s.python, s.pool, s.log), remote.Name: &s.remote,
	}
}

// Decoders are the GPU's, or nil where everything is decoded on the CPU.
func (s *Set) Decoders() *decode.GPU { return s.decoders }

// Pool has the memory that the engines read fastest: pinned, if there is a GPU.
func (s *Set) Pool() *tensor.Pool { return s.pool }

// Tuning reports whether an engine is still choosing kernels, so that the speed of the moment is not the final one.
func (s *Set) Tuning() bool { return slices.ContainsFunc(s.gpus, engine.tuning) }

// MemoryUsed is the bytes of device memory in use beyond the bare CUDA context. It is an error without a GPU.
func (s *Set) MemoryUsed() (int, error) {
	if len(s.gpus) == 0 {
		return 0, errors.New("no GPU is in use")
	}
	return s.gpus[0].MemoryUsed() // each engine counts the whole card
}

// Close frees the pool and the engines. Close the models first.
func (s *Set) Close() (err error) {
	s.decoders.Close()
	s.pool.Close() // while the GPU can still take its memory back
	for _, e := range s.gpus {
		err = errors.Join(err, e.Close())
	}
	return err
}
