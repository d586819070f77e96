package onnx

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"strconv"

	"gantry/pipeline/infer"
	"gantry/pipeline/internal/native/cuda"
	"gantry/pipeline/internal/native/library"
	"gantry/pipeline/internal/native/nvidia"
	"gantry/pipeline/internal/native/ort"
	"gantry/pipeline/tensor"
)

// Provider is an engine that gives a model to ONNX Runtime's own GPU providers. What they decline runs on the CPU.
type Provider struct {
	Name     string
	tensorRT bool
	pool     *tensor.Pool
	log      *slog.Logger

	// prepare loads the libraries and counts the cards.
	prepare func(tensorRT bool) (cards int, err error)
	open    func(*modelFile, ort.Options, *tensor.Pool) (*ort.Session, error)
}

// ProvidersInstalled reports whether ONNX Runtime's GPU build is among Gantry's libraries.
func ProvidersInstalled() bool { return ort.FindProvider(library.Dirs(), ort.CUDAFile) != "" }

// Providers lists the engines to try for a model, in order. As in Triton, TensorRT is one only if the config asks for it.
func Providers(spec infer.Spec, pool *tensor.Pool, log *slog.Logger) []*Provider {
	plain := Provider{Name: "onnxruntime-cuda", pool: pool, log: cmp.Or(log, slog.Default()), prepare: prepareProviders, open: (*modelFile).open}
	if _, asked := newSettings(spec, log).accelerator(tensorRTAccelerator); !asked {
		return []*Provider{&plain}
	}
	accelerated := plain
	accelerated.Name, accelerated.tensorRT = "onnxruntime-tensorrt", true
	return []*Provider{&accelerated, &plain}
}

func prepareProviders(tensorRT bool) (cards int, err error) {
	files := []string{ort.CUDAFile}
	libraries := []string{"libcudart.so.12", "libcublasLt.so.12", "libcublas.so.12", "libcurand.so.10", "libcufft.so.11", "libcudnn.so.9"}
	if tensorRT {
		files, libraries = append(files, ort.TensorRTFile), append(libraries, "libnvinfer.so.10", "libnvonnxparser.so.10")
	}
	for _, file := range files {
		if ort.FindProvider(library.Dirs(), file) == "" {
			return 0, fmt.Errorf("%s is not installed", file)
		}
	}
	if cards, err = cuda.Count(); err != nil {
		return 0, err
	}
	// The providers carry no search path of their own, so what they link to must be loaded first.
	for _, name := range libraries {
		var companions []string
		if name == "libcudnn.so.9" {
			companions = []string{"libcudnn_*.so.9"}
		}
		if _, err := nvidia.Open(name, companions...); err != nil {
			return 0, err
		}
	}
	_, err = ort.Open(library.Dirs())
	return cards, err
}

// Load makes a session for each instance.
func (p *Provider) Load(ctx context.Context, spec infer.Spec) (infer.Executor, error) {
	cards, err := p.prepare(p.tensorRT)
	if err != nil {
		return nil, err
	}
	settings := newSettings(spec, p.log)
	options, precision, err := p.options(settings)
	if err != nil {
		return nil, err
	}
	placed, err := place(spec.GPUs, cards)
	if err != nil {
		return nil, err
	}
	file, err := findFile(spec)
	if err != nil {
		return nil, err
	}
	if file.precompiled {
		return nil, fmt.Errorf("%s has an EPContext node, which may name any file; put the model that it was built from there", file.path)
	}
	var sessions []*ort.Session
	for _, gpu := range placed {
		if err := ctx.Err(); err != nil {
			return nil, errors.Join(err, closeAll(sessions))
		}
		session, err := p.open(file, settings.onCard(options, gpu), p.pool)
		if err != nil {
			return nil, errors.Join(err, closeAll(sessions))
		}
		sessions = append(sessions, session)
	}
	settings.warnOfUnused(p.Name)
	description := infer.Description{Instances: len(sessions), Placed: len(spec.GPUs) > 0, Engine: p.Name, Precision: precision}
	return newExecutor(sessions, description, spec, file), nil
}

func (p *Provider) options(s *settings) (options ort.Options, precision string, err error) {
	if options, err = s.session(usableCores()); err != nil {
		return options, "", err
	}
	options.Sleep, precision = true, "fp32"
	if parameters, _ := s.accelerator(tensorRTAccelerator); p.tensorRT {
		provider := ort.Provider{Name: ort.TensorRT}
		if provider.Options, precision, err = tensorRTOptions(parameters); err != nil {
			return options, "", err
		}
		options.Providers = []ort.Provider{provider}
	}
	provider := ort.Provider{Name: ort.CUDA}
	provider.Options, err = s.cudaOptions()
	options.Providers = append(options.Providers, provider)
	return options, precision, err
}

func (s *settings) onCard(options ort.Options, gpu int) ort.Options {
	providers := options.Providers
	options.Providers = nil
	for _, provider := range providers {
		provider.Options = maps.Clone(provider.Options)
		provider.Options["device_id"] = strconv.Itoa(gpu)
		options.Providers = append(options.Providers, provider)
	}
	s.keepArenas(&options, gpu)
	return options
}

// place returns a card for each instance. Without a wish, that is one on the first card.
func place(wanted []int, cards int) (placed []int, err error) {
	if len(wanted) == 0 {
		wanted = []int{0}
	}
	for _, gpu := range wanted {
		switch {
		case max(gpu, 0) >= cards:
			return nil, fmt.Errorf("there is no GPU %d: this machine has %d", max(gpu, 0), cards)
		case gpu == infer.EveryGPU:
			for card := range cards {
				placed = append(placed, card)
			}
		default:
			placed = append(placed, gpu)
		}
	}
	return placed, nil
}
