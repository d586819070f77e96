package ort

import (
	"cmp"
	"reflect"
	"unsafe"

	onnxruntime "github.com/yalue/onnxruntime_go"
)

// Optimizations is how much ONNX Runtime rewrites a graph at load.
type Optimizations int

// From the most to the least.
const (
	AllOptimizations Optimizations = iota
	ExtendedOptimizations
	BasicOptimizations
	NoOptimizations
)

// Options configure a session. The zero value is ONNX Runtime's defaults.
type Options struct {
	// Threads share one operator's work. With Parallel, BranchThreads run separate branches of the graph.
	Threads, BranchThreads int
	Parallel               bool
	// Sleep makes the threads sleep between operators, where they would spin. They never spin between runs.
	Sleep              bool
	Optimizations      Optimizations
	NoArena, NoPattern bool
	// ShrinkArenas lists those to shrink after each run, as in "cpu:0;gpu:0".
	ShrinkArenas string
	Settings     map[string]string
	// Providers are each offered what the earlier ones decline. The CPU runs the rest.
	Providers []Provider
}

func (o Options) apply(session *onnxruntime.SessionOptions) error {
	levels := [...]onnxruntime.GraphOptimizationLevel{
		AllOptimizations: onnxruntime.GraphOptimizationLevelEnableAll, ExtendedOptimizations: onnxruntime.GraphOptimizationLevelEnableExtended,
		BasicOptimizations: onnxruntime.GraphOptimizationLevelEnableBasic, NoOptimizations: onnxruntime.GraphOptimizationLevelDisableAll,
	}
	var mode onnxruntime.ExecutionMode = onnxruntime.ExecutionModeSequential
	if o.Parallel {
		mode = onnxruntime.ExecutionModeParallel
	}
	spin := "1"
	if o.Sleep {
		spin = "0"
	}
	err := cmp.Or(
		session.SetIntraOpNumThreads(o.Threads), session.SetInterOpNumThreads(o.BranchThreads), session.SetExecutionMode(mode),
		session.SetGraphOptimizationLevel(levels[o.Optimizations]), session.SetCpuMemArena(!o.NoArena), session.SetMemPattern(!o.NoPattern),
		session.SetLogSeverityLevel(onnxruntime.LoggingLevelFatal),
		addSettings(session, map[string]string{
			"session.force_spinning_stop": "1", "session.intra_op.allow_spinning": spin, "session.inter_op.allow_spinning": "0",
			"session.load_model_format": "ONNX", // whatever its name: callers have checked the file as that
		}),
		addSettings(session, o.Settings))
	for _, provider := range o.Providers {
		if err == nil {
			err = provider.attach(session)
		}
	}
	return err
}

func addSettings(session *onnxruntime.SessionOptions, settings map[string]string) error {
	for key, value := range settings {
		if err := session.AddSessionConfigEntry(key, value); err != nil {
			return err
		}
	}
	return nil
}

// handle is the OrtSessionOptions inside the binding's wrapper. The binding's own sessions cannot leave an input out,
// carry 16-bit floats or every string, or give an output without copying it, so api.c makes and runs ours.
func handle(options *onnxruntime.SessionOptions) unsafe.Pointer {
	return reflect.ValueOf(options).Elem().FieldByName("o").UnsafePointer()
}
