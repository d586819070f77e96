package tensorrt

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"gantry/pipeline/internal/native/nvidia"
	"gantry/pipeline/internal/native/ort"
)

// rtxProvider is the name that NVIDIA's plugin has in ONNX Runtime.
const rtxProvider = "NvTensorRTRTXExecutionProvider"

// provider is an execution provider, and the TensorRT behind it.
type provider struct {
	name, runtimeName string // for people, and in ONNX Runtime
	file              string
	// needs says what it asks of a card whose compute capability, times ten, it does not accept.
	accepts func(compute int) bool
	needs   string
	// load returns TensorRT's version.
	load      func(path string) (string, error)
	configure func(job) ort.Provider

	// What findProviders found.
	path, version, runtimeVersion string
	err                           error
}

// job is one session that a provider is to make.
type job struct {
	gpu int
	// profile is nil for a graph of one shape, and for an engine that is built already.
	profile *profile
	// saveTo is where to write the engine that is built, wrapped as an ONNX model.
	saveTo string
	// hasty trades some of the engine's speed for a shorter build.
	hasty bool
}

func (p *provider) String() string {
	return fmt.Sprintf("%s %s in ONNX Runtime %s", p.name, p.version, p.runtimeVersion)
}

// rtx builds in seconds, so it is preferred.
func rtx() *provider {
	return &provider{
		name: "TensorRT-RTX", runtimeName: rtxProvider, file: "libonnxruntime_providers_nv_tensorrt_rtx.so",
		accepts: func(compute int) bool { return compute == 86 || compute == 89 || compute >= 120 },
		needs:   "8.6, 8.9 or 12.0 and later (RTX 30, 40 and 50)",
		load:    loadRTX, configure: configureRTX,
	}
}

func tensorRT10() *provider {
	return &provider{
		name: "TensorRT", runtimeName: ort.TensorRT, file: "libonnxruntime_providers_tensorrt.so",
		accepts: func(compute int) bool { return compute >= 75 },
		needs:   "7.5 (Turing) or later",
		load:    loadTensorRT10, configure: configureTensorRT10,
	}
}

// findProviders tries to load each provider. first may be nil.
func findProviders(dirs []string, first card) []*provider {
	providers := []*provider{rtx(), tensorRT10()}
	runtimeDirs := dirs
	for _, p := range providers {
		i := slices.IndexFunc(dirs, func(dir string) bool { _, err := os.Stat(filepath.Join(dir, p.file)); return err == nil })
		if i < 0 {
			p.err = fmt.Errorf("%s is not installed", p.file)
			continue
		}
		if p.path, p.err = filepath.Abs(filepath.Join(dirs[i], p.file)); p.err == nil && first != nil {
			p.err = p.check(first)
		}
		if p.err == nil && p.runtimeName == ort.TensorRT { // only the ONNX Runtime beside it can load it
			runtimeDirs = append([]string{dirs[i]}, dirs...)
		}
	}
	for _, p := range providers {
		if p.err == nil {
			p.runtimeVersion, p.err = ort.Open(runtimeDirs)
		}
		if p.err == nil {
			p.version, p.err = p.load(p.path)
		}
	}
	return providers
}

func (p *provider) check(c card) error {
	if !p.accepts(c.compute()) {
		return fmt.Errorf("GPU %d has compute capability %.1f, and it needs %s", c.ordinal(), float64(c.compute())/10, p.needs)
	}
	return nil
}

// loadRTX first loads what the plugin links to, as it carries no search path of its own.
func loadRTX(path string) (string, error) {
	dir := filepath.Dir(path)
	entries, err := os.ReadDir(dir)
	if err != nil {
		return "", err
	}
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), "libcudart.so.") {
			_, _ = nvidia.Open(entry.Name()) // the plugin names the one that it lacks
		}
	}
	version, err := openTensorRT("libtensorrt_rtx.so.1")
	if err != nil {
		return "", err
	}
	if _, err := nvidia.Open("libtensorrt_onnxparser_rtx.so.1"); err != nil {
		return "", err
	}
	if err := ort.RegisterPlugin(rtxProvider, path); err != nil {
		return "", err
	}
	return version, nil
}

func loadTensorRT10(string) (string, error) {
	// The provider borrows its allocator from the CUDA provider, so it needs that one's libraries too.
	for _, name := range []string{"libcudart.so.12", "libcudnn.so.9", "libcublasLt.so.12", "libcublas.so.12", "libcurand.so.10", "libcufft.so.11"} {
		if _, err := nvidia.Open(name); err != nil {
			return "", err
		}
	}
	version, err := openTensorRT("libnvinfer.so.10")
	if err != nil {
		return "", err
	}
	_, _ = nvidia.Open("libnvinfer_plugin.so.10") // only for plans that use NVIDIA's plugins
	if _, err := nvidia.Open("libnvonnxparser.so.10"); err != nil {
		return "", err
	}
	if err := ort.CheckTensorRT(); err != nil {
		return "", fmt.Errorf("%w (it needs the libonnxruntime.so of the onnxruntime-gpu wheel beside it)", err)
	}
	return version, nil
}

// openTensorRT returns the library's version down to its build, which an engine is tied to.
func openTensorRT(name string) (string, error) {
	lib, err := nvidia.Open(name)
	if err != nil {
		return "", err
	}
	var version, build func() int32
	if err := lib.Bind(map[string]any{"getInferLibVersion": &version, "getInferLibBuildVersion": &build}); err != nil {
		return "", err
	}
	v := version()
	return fmt.Sprintf("%d.%d.%d.%d", v/10000, v/100%100, v%100, build()), nil
}

func configureRTX(j job) ort.Provider {
	// A CUDA graph is tied to one shape, and batches vary.
	p := ort.Provider{Name: rtxProvider, Device: j.gpu, Options: map[string]string{"enable_cuda_graph": "0"}}
	j.profile.addOptions(p.Options, "nv_")
	if j.saveTo != "" {
		p.Settings = map[string]string{"ep.context_enable": "1", "ep.context_embed_mode": "1", "ep.context_file_path": j.saveTo}
	}
	return p
}

// configureTensorRT10 leaves trt_fp16_enable off. The provider then keeps to the graph's own types, whereas with it
// TensorRT would be free to decode boxes in FP16.
func configureTensorRT10(j job) ort.Provider {
	p := ort.Provider{Name: ort.TensorRT, Options: map[string]string{"device_id": strconv.Itoa(j.gpu)}}
	j.profile.addOptions(p.Options, "trt_")
	if j.saveTo != "" {
		p.Options["trt_dump_ep_context_model"] = "1"
		p.Options["trt_ep_context_embed_mode"] = "1"
		p.Options["trt_ep_context_file_path"] = j.saveTo
	}
	if j.hasty {
		p.Options["trt_builder_optimization_level"] = "2"
	}
	return p
}
