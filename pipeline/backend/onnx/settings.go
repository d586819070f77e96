package onnx

import (
	"cmp"
	"fmt"
	"log/slog"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"gantry/pipeline/infer"
	"gantry/pipeline/internal/native/ort"
)

// These have the names and meanings that they have in Triton's backend.
const (
	threadsParameter = "intra_op_thread_count"
	branchParameter  = "inter_op_thread_count"
	shrinkParameter  = "memory.enable_memory_arena_shrinkage"
	deviceParameter  = "session.use_device_allocator_for_initializers"
	globalPool       = "enable-global-threadpool"

	maxThreads = 1024
)

var arenaList = regexp.MustCompile(`^(cpu|gpu):\d+(;(cpu|gpu):\d+)*$`)

// ReadsParameter reports whether a model's parameter is one of those that Triton gives ONNX Runtime.
func ReadsParameter(name string) bool {
	return slices.Contains([]string{
		threadsParameter, branchParameter, shrinkParameter, deviceParameter, "execution_mode", "enable_mem_arena", "enable_mem_pattern",
		"cudnn_conv_algo_search", "gpu_mem_limit", "arena_extend_strategy", "do_copy_in_default_stream",
	}, name)
}

// values is a set of settings. Reading one removes it, so that what is left has had no effect.
type values struct {
	kind   string
	unread map[string]string
	err    error // the first bad value
}

func newValues(kind string, given map[string]string) *values {
	return &values{kind: kind, unread: maps.Clone(given)}
}

func (v *values) text(name string) (text string, set bool) {
	text, set = v.unread[name]
	delete(v.unread, name)
	return strings.TrimSpace(text), set
}

func (v *values) refuse(name, text, expected string) {
	v.err = cmp.Or(v.err, fmt.Errorf("%s %s is %q, must be %s", v.kind, name, text, expected))
}

// number is 0 if it is not set.
func (v *values) number(name string, most int) int {
	text, set := v.text(name)
	number, err := strconv.Atoi(text)
	if set && (err != nil || number < 0 || number > most) {
		v.refuse(name, text, fmt.Sprintf("0 to %d", most))
		return 0
	}
	return number
}

func (v *values) flag(name string, usual bool) bool {
	text, set := v.text(name)
	on := slices.Contains([]string{"1", "true", "on"}, strings.ToLower(text))
	if set && !on && !slices.Contains([]string{"0", "false", "off"}, strings.ToLower(text)) {
		v.refuse(name, text, "1, 0, true or false")
	}
	return on || !set && usual
}

// settings reads what a config and --backend-config say to ONNX Runtime.
type settings struct {
	spec                infer.Spec
	parameters, backend *values
	ignored             []string
	log                 *slog.Logger
}

func newSettings(spec infer.Spec, log *slog.Logger) *settings {
	s := &settings{spec: spec, log: log, parameters: newValues("parameter", spec.Parameters), backend: newValues("--backend-config", spec.BackendSettings)}
	// The first is for Ultralytics' client to read, and the second the repository's.
	delete(s.parameters.unread, "metadata")
	delete(s.backend.unread, "default-max-batch-size")
	return s
}

// session reads the settings that hold for every provider.
func (s *settings) session(cores int) (ort.Options, error) {
	p := s.parameters
	threads := p
	if s.backend.flag(globalPool, false) {
		threads = s.backend
		s.ignored = append(s.ignored, "--backend-config "+globalPool+": its thread counts hold, but each model has threads of its own")
	}
	options := ort.Options{
		Threads: cmp.Or(threads.number(threadsParameter, maxThreads), cores), BranchThreads: cmp.Or(threads.number(branchParameter, maxThreads), cores),
		Parallel: p.number("execution_mode", 1) == 1, NoArena: !p.flag("enable_mem_arena", true), NoPattern: !p.flag("enable_mem_pattern", true),
	}
	if p.flag(deviceParameter, false) {
		options.Settings = map[string]string{deviceParameter: "1"}
	}
	if options.ShrinkArenas, _ = p.text(shrinkParameter); options.ShrinkArenas != "" && !arenaList.MatchString(options.ShrinkArenas) {
		p.refuse(shrinkParameter, options.ShrinkArenas, `a list such as "cpu:0;gpu:0"`)
	}
	var known bool
	levels := map[int]ort.Optimizations{0: ort.AllOptimizations, -1: ort.BasicOptimizations, 1: ort.ExtendedOptimizations, 2: ort.NoOptimizations}
	if options.Optimizations, known = levels[s.spec.GraphLevel]; !known {
		s.ignored = append(s.ignored, fmt.Sprintf("optimization.graph.level %d: it is not -1, 0, 1 or 2", s.spec.GraphLevel))
	}
	return options, cmp.Or(p.err, s.backend.err, s.checkAccelerators())
}

func (s *settings) checkAccelerators() error {
	for _, a := range s.spec.Accelerators {
		switch {
		case a.GPU && a.Name != tensorRTAccelerator && a.Name != cudaAccelerator:
			return fmt.Errorf("gpu_execution_accelerator %q is unknown; choose tensorrt or cuda", a.Name)
		case !a.GPU && a.Name != "openvino":
			return fmt.Errorf("cpu_execution_accelerator %q is unknown; remove it", a.Name)
		case !a.GPU:
			s.ignored = append(s.ignored, "cpu_execution_accelerator openvino: it is not installed")
		}
	}
	return nil
}

func (s *settings) forCPU(cores int) (ort.Options, error) {
	options, err := s.session(cores)
	for _, a := range s.spec.Accelerators {
		if a.GPU {
			s.ignored = append(s.ignored, "gpu_execution_accelerator "+a.Name+": the model runs on the CPU")
		}
	}
	s.keepArenas(&options, -1)
	return options, err
}

// keepArenas drops the arenas that a session on that card, or -1 for none, lacks. Naming one would fail every run.
func (s *settings) keepArenas(options *ort.Options, gpu int) {
	var kept []string
	for arena := range strings.SplitSeq(options.ShrinkArenas, ";") {
		switch {
		case arena == "cpu:0" && !options.NoArena || arena == fmt.Sprint("gpu:", gpu):
			kept = append(kept, arena)
		case arena != "":
			s.ignored = append(s.ignored, fmt.Sprintf("parameter %s: there is no arena %s", shrinkParameter, arena))
		}
	}
	options.ShrinkArenas = strings.Join(kept, ";")
}

// warnOfUnused only warns, as none of these settings changes an answer.
func (s *settings) warnOfUnused(engine string) {
	for _, v := range []*values{s.parameters, s.backend} {
		for name := range v.unread {
			s.ignored = append(s.ignored, v.kind+" "+name)
		}
	}
	slices.Sort(s.ignored)
	for _, setting := range slices.Compact(s.ignored) {
		s.log.Warn("setting has no effect", "model", s.spec.Name, "engine", engine, "setting", setting)
	}
}
