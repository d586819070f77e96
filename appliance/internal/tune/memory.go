package tune

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/prometheus/procfs"

	"gantry/appliance/internal/engines"
	"gantry/pipeline/backend/cuda"
	"gantry/pipeline/infer"
)

// What a trial's memory counts.
const (
	// residentMemory is the peak of a process that has run nothing else, with the processes that it started.
	residentMemory = "resident"
	// modelMemory is what the cuda engine has allocated for the model.
	modelMemory = "device_model"
	// cardMemory is by how much the card's use has grown since such a process began.
	cardMemory = "device_growth"
)

func (w *worker) memoryKind() string {
	if w.network.Description().Engine == engines.CUDA && len(w.kept.used) > 0 {
		return modelMemory
	}
	if isNetwork(configOf(w.network).GetBackend()) && w.network.Description().Engine != engines.CPU {
		if _, err := w.engines.MemoryUsed(); err == nil {
			return cardMemory
		}
	}
	return residentMemory
}

func (w *worker) memory() (int64, error) {
	switch w.memoryKind() {
	case modelMemory:
		return w.kept.footprint()
	case cardMemory:
		used, err := w.engines.MemoryUsed()
		return int64(max(used, 0)), err
	}
	return resident()
}

func resident() (bytes int64, err error) {
	all, err := procfs.AllProcs()
	if err != nil {
		return 0, err
	}
	for _, process := range all {
		if stat, err := process.Stat(); err == nil && (process.PID == os.Getpid() || stat.PPID == os.Getpid()) {
			status, _ := process.NewStatus() // some sandboxes keep no peak
			bytes += max(int64(status.VmHWM), int64(stat.ResidentMemory()))
		}
	}
	return bytes, nil
}

// cudaExecutor is what the cuda engine loads.
type cudaExecutor interface {
	infer.Executor
	infer.Fuser
	Footprint() (bytes int, narrowed bool)
}

// keptExecutor outlives the repositories that it is lent to.
type keptExecutor struct {
	cudaExecutor
	peak int // bytes; the engine gives back what has long been idle
}

func (*keptExecutor) Close() error { return nil }

// keeper keeps the cuda engine's executors between loads, which would otherwise take longer than the trials.
// A repository loads one model at a time, so it needs no lock.
type keeper struct {
	all   map[string]*keptExecutor
	used  []*keptExecutor // by the models now loaded
	fresh bool            // one of those has run nothing yet
	room  int             // the bytes that those not in use may hold
}

type backendFunc func(context.Context, infer.Spec) (infer.Executor, error)

func (f backendFunc) Load(ctx context.Context, spec infer.Spec) (infer.Executor, error) {
	return f(ctx, spec)
}

func (k *keeper) around(backends map[string]infer.Backend) map[string]infer.Backend {
	backend := backends["onnxruntime"]
	backends["onnxruntime"] = backendFunc(func(ctx context.Context, spec infer.Spec) (infer.Executor, error) {
		key := fmt.Sprint(spec.Dir, spec.MaxBatchSize, spec.GPUs)
		if k.all[key] == nil {
			loaded, err := backend.Load(ctx, spec)
			executor, ok := loaded.(cudaExecutor)
			if !ok {
				return loaded, err
			}
			k.keep(key, executor)
		}
		k.used = append(k.used, k.all[key])
		return k.all[key], nil
	})
	return backends
}

func (k *keeper) keep(key string, executor cudaExecutor) {
	const share = 8
	if k.all == nil {
		k.all = map[string]*keptExecutor{}
		if cards := cuda.Inspect().Cards; len(cards) > 0 {
			k.room = cards[0].FreeBytes / share
		}
	}
	k.all[key], k.fresh = &keptExecutor{cudaExecutor: executor}, true
}

func (k *keeper) takeFresh() (fresh bool) {
	fresh, k.fresh = k.fresh, false
	return fresh
}

// release follows the closing of a repository. The executors that it used stay, as the next may differ only in its delay.
func (k *keeper) release() {
	held := 0
	maps.DeleteFunc(k.all, func(_ string, executor *keptExecutor) bool {
		bytes, _ := executor.Footprint()
		if held += bytes; held <= k.room || slices.Contains(k.used, executor) {
			return false
		}
		_ = executor.cudaExecutor.Close() // fails only on a lost card, which the next trial reports
		return true
	})
	k.used = nil
}

func (k *keeper) footprint() (total int64, err error) {
	for _, executor := range k.used {
		bytes, narrowed := executor.Footprint()
		executor.peak = max(executor.peak, bytes)
		if total += int64(executor.peak); narrowed {
			err = errors.New("out of memory for a full batch, so the engine ran smaller ones")
		}
	}
	return total, err
}
