package cuda

import (
	"embed"
	"fmt"
	"strings"

	"gantry/pipeline/internal/layers"
	gpu "gantry/pipeline/internal/native/cuda"
	"gantry/pipeline/internal/native/nvrtc"
	"gantry/pipeline/internal/steps"
)

//go:embed kernels/*.cu
var kernelFiles embed.FS

const (
	blockThreads    = 256
	suppressThreads = 1024
	maxLevels       = 5

	stemChannels = 4  // of its input
	stemRows     = 4  // that a warp makes
	stemColumns  = 16 // that a warp makes
	warpThreads  = 32

	attentionThreads = 64 // few, so that one picture's cells are spread over the card
	attentionValues  = 16 // channels that a thread makes
	usualKeys        = 32 // channels of a query in every stock YOLO11
)

type kernels struct {
	module                                   *gpu.Module
	letterbox, fromPlanes, toPlanes          gpu.Kernel
	stem, pointwise, maxPool, upsample, copy gpu.Kernel
	depthwise, attend, attendAny             gpu.Kernel
	predict, score, suppress                 gpu.Kernel
}

// kernelSource joins the files, each of which builds on those before it, under the constants that they share with Go.
func kernelSource(f format) string {
	var source strings.Builder
	for _, constant := range []struct {
		name  string
		value any
	}{
		{"HALF", f.half()}, {"SILU", layers.SiLU}, {"RELU", layers.ReLU}, {"SIGMOID", layers.Sigmoid},
		{"PAD_VALUE", steps.PadValue}, {"MAX_BOXES", steps.MaxBoxes}, {"MAX_CANDIDATES", steps.MaxCandidates},
		{"MAX_LEVELS", maxLevels}, {"STEM_ROWS", stemRows}, {"SUPPRESS_THREADS", suppressThreads},
		{"ATTENTION_THREADS", attentionThreads}, {"ATTENTION_VALUES", attentionValues}, {"USUAL_KEYS", usualKeys}, {"MAX_KEYS", layers.MaxKeyChannels},
	} {
		fmt.Fprintf(&source, "#define %s %v\n", constant.name, constant.value)
	}
	for _, name := range []string{"common.cu", "maps.cu", "depthwise.cu", "attention.cu", "stem.cu", "letterbox.cu", "head.cu", "nms.cu"} {
		text, _ := kernelFiles.ReadFile("kernels/" + name) // a wrong name fails to compile
		fmt.Fprintf(&source, "#line 1 %q\n%s", name, text)
	}
	return source.String()
}

func loadKernels(device *gpu.Device, compiler *nvrtc.Compiler, f format, saved *cache) (*kernels, error) {
	source := kernelSource(f)
	code, ok := saved.get(source)
	if !ok {
		var err error
		if code, err = compiler.Compile("gantry.cu", source, fmt.Sprint("sm_", device.Compute)); err != nil {
			return nil, err
		}
		saved.put(source, code)
	}
	module, err := device.Load(code)
	if err != nil {
		return nil, err
	}
	k := &kernels{module: module}
	for name, kernel := range k.byName(f) {
		threads := blockThreads
		switch kernel {
		case &k.suppress:
			threads = suppressThreads
		case &k.attend, &k.attendAny:
			threads = attentionThreads
		}
		if *kernel, err = module.Kernel(name, threads); err != nil {
			module.Close()
			return nil, err
		}
	}
	return k, nil
}

func (k *kernels) byName(f format) map[string]*gpu.Kernel {
	named := map[string]*gpu.Kernel{
		"letterbox": &k.letterbox, "fromPlanes": &k.fromPlanes, "toPlanes": &k.toPlanes,
		"pointwise": &k.pointwise, "maxPool": &k.maxPool, "upsample": &k.upsample, "copyChannels": &k.copy,
		"depthwise": &k.depthwise, "attend": &k.attend, "attendAny": &k.attendAny,
		"predict": &k.predict, "score": &k.score, "suppress": &k.suppress,
	}
	if f.compute >= turing {
		named["stem"] = &k.stem
	}
	return named
}
