package doctor

import (
	"cmp"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"gantry/appliance/internal/engines"
	"gantry/appliance/internal/runtimes"
	"gantry/appliance/internal/version"
)

const noCard = "no NVIDIA card was found"

func (e *examination) report() Report {
	r := Report{Schema: 1, Version: version.Version, Cards: e.cards(), Libraries: e.libraries(), Faults: []Fault{}}
	driver := e.locate(e.cuda.Driver, "libcuda.so")
	r.Driver = Driver{Status: driver.Status, Version: cmp.Or(e.host.Module, e.userDriver()), CUDA: e.cuda.Driver.Version, Path: driver.Path}
	if !e.hasCard() && e.cudaErr == nil {
		r.Driver.Status = Status{Reason: noCard}
	}
	for _, decoder := range e.decoders {
		file := map[string]string{
			avcH264: "libavcodec.so", avcH265: "libavcodec.so", nvdH264: "libnvcuvid.so", nvdH265: "libnvcuvid.so", nvJPEG: "libnvjpeg.so",
		}[decoder.Name]
		if decoder = e.locate(decoder, file); strings.HasPrefix(file, "libnv") {
			decoder.Status = e.onGPU(decoder.Status)
		}
		r.Decoders = append(r.Decoders, decoder)
	}
	misfits := e.misfits()
	for _, engine := range e.engines {
		if engine.Name != engines.CPU {
			engine.Status = e.onGPU(engine.Status)
		}
		// Libraries that do not fit may still start, and fail only at the first model.
		if engine.Name == engines.CUDA && engine.OK && len(misfits) > 0 && (engine.Model == nil || !engine.Model.OK) {
			engine.Status = Status{Reason: misfits[0].Problem}
		}
		if engine.Name == engines.TensorRT && !engine.OK {
			engine.Reason = e.explainTensorRT(engine.Reason)
		}
		r.Engines = append(r.Engines, engine)
	}
	r.Faults = append(r.Faults, slices.Concat(e.driverFaults(), e.folderFaults(), misfits, e.missingFaults())...)
	if len(r.Faults) == 0 {
		r.Faults = append(r.Faults, e.engineFaults()...)
	}
	r.Faults = append(r.Faults, e.videoFaults()...)
	return r
}

// explainTensorRT says how to get an engine that is optional, so that its absence is no fault.
func (e *examination) explainTensorRT(reason string) string {
	found, _, lacking := strings.Cut(reason, "; `gantry runtime install`")
	target := e.target()
	if !lacking || len(target.Cards) == 0 {
		return reason
	}
	switch err := target.CheckTensorRT(); {
	case err == nil:
		return found + "; `" + e.installCommand() + " --tensorrt` adds it"
	case strings.Contains(found, "compute capability"): // it has said as much itself
		return found
	default:
		return found + "; " + err.Error()
	}
}

// onGPU spares a machine without a card the loader's account of each missing library.
func (e *examination) onGPU(s Status) Status {
	if !s.OK && !e.hasCard() && e.cudaErr == nil {
		return Status{Reason: noCard}
	}
	return s
}

func (e *examination) cards() []Card {
	cards := append([]Card{}, e.cuda.Cards...)
	for _, s := range e.host.Slots {
		switch {
		case s.Driver == "":
			cards = append(cards, Card{Name: s.String(), Status: Status{Reason: "it has no driver"}})
		case s.Driver != "nvidia":
			cards = append(cards, Card{Name: s.String(), Status: Status{Reason: "its driver is " + s.Driver}})
		case len(e.cuda.Cards) == 0:
			cards = append(cards, Card{Name: s.String(), Status: Status{Reason: "CUDA does not reach it"}})
		}
	}
	return cards
}

func (e *examination) libraries() []Part {
	ort := e.locate(Part{Name: runtimes.ONNXRuntime}, "libonnxruntime.so")
	if ort.OK = e.engine(engines.CPU).OK; !ort.OK {
		ort.Reason = "it does not load: see the cpu engine"
	}
	dnn, compiler := e.cuda.CuDNN, e.cuda.NVRTC
	dnn.Name, compiler.Name = runtimes.CUDNN, runtimes.NVRTC
	dnn.Status, compiler.Status = e.onGPU(dnn.Status), e.onGPU(compiler.Status)
	if dnn.OK {
		dnn.Version += " for CUDA " + strconv.Itoa(e.cuda.CUDAMajor)
	}
	parts := []Part{ort, e.locate(dnn, "libcudnn.so"), e.locate(compiler, "libnvrtc.so")}
	// These are opened by other libraries, so that only their presence is known.
	for _, other := range [][2]string{
		{runtimes.CUBLAS, "libcublasLt.so"}, {runtimes.TensorRT, "libtensorrt_rtx.so"}, {"TensorRT", "libnvinfer.so"},
	} {
		if part := e.locate(Part{Name: other[0], Status: Status{OK: true}}, other[1]); part.Path != "" {
			parts = append(parts, part)
		}
	}
	return parts
}

// locate adds the path from which a child loaded the file. Where the library did not tell its version,
// that comes from the manifest beside it, or else from the end of its name.
func (e *examination) locate(part Part, file string) Part {
	i := slices.IndexFunc(e.loaded, func(path string) bool { return file != "" && strings.HasPrefix(filepath.Base(path), file) })
	if i < 0 {
		return part
	}
	part.Path = e.loaded[i]
	var installed runtimes.Library
	if dir, err := filepath.EvalSymlinks(e.dir); err == nil && filepath.Dir(part.Path) == dir && part.Name != runtimes.TensorRT {
		installed, _ = e.manifest.Library(part.Name)
	}
	part.Version = cmp.Or(part.Version, installed.Version, strings.TrimPrefix(filepath.Base(part.Path)[len(file):], "."))
	return part
}

// userDriver is the version in the name of the driver's library, such as libcuda.so.580.65.06.
func (e *examination) userDriver() string {
	if named := e.locate(Part{}, "libcuda.so").Version; len(numbers(named)) > 1 && numbers(named)[0] > 1 {
		return named
	}
	return ""
}

func (e *examination) engine(name string) Engine {
	if i := slices.IndexFunc(e.engines, func(engine Engine) bool { return engine.Name == name }); i >= 0 {
		return e.engines[i]
	}
	return Engine{}
}

// numbers splits a version at its dots. It returns nil for anything else.
func numbers(version string) (parts []int) {
	for part := range strings.SplitSeq(version, ".") {
		number, err := strconv.Atoi(part)
		if err != nil {
			return nil
		}
		parts = append(parts, number)
	}
	return parts
}

// older reports whether a version is known, and before the given one.
func older(version string, than ...int) bool {
	parts := numbers(version)
	return parts != nil && slices.Compare(parts, than) < 0
}
