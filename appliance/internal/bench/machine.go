package bench

import (
	"os"
	"runtime"
	"slices"
	"strings"

	"gantry/appliance/internal/engines"
	"gantry/pipeline/backend/cuda"
)

func (r *Report) describeMachine() {
	r.Processor, r.Cores = processorName(), runtime.GOMAXPROCS(0)
	if r.Engine == engines.CPU {
		return
	}
	var names []string
	for _, card := range cuda.Inspect().Cards {
		if card.Err == nil {
			names = append(names, card.Name)
		}
	}
	r.Card = strings.Join(slices.Compact(names), ", ")
}

func processorName() string {
	info, _ := os.ReadFile("/proc/cpuinfo") // without it, the architecture has to do
	for line := range strings.Lines(string(info)) {
		if key, name, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == "model name" {
			return strings.TrimSpace(name)
		}
	}
	return runtime.GOARCH
}
