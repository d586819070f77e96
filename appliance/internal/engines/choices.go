package engines

import (
	"cmp"
	"slices"
	"strings"
	"sync"

	"gantry/pipeline/infer"
)

// Choice is the engine that a model was given to.
type Choice struct {
	Model, Engine, Precision string
	PassedOver               []PassedOver
}

// PassedOver is an engine that was not taken, and why.
type PassedOver struct{ Engine, Reason string }

func listReasons(passedOver []PassedOver) string {
	reasons := make([]string, len(passedOver))
	for i, p := range passedOver {
		reasons[i] = p.Engine + ": " + p.Reason
	}
	return strings.Join(reasons, "; ")
}

// ledger remembers the last load of each model.
type ledger struct {
	mu      sync.Mutex
	entries map[string]entry
}

type entry struct {
	Choice
	executor infer.Executor
}

func (l *ledger) record(model string, executor infer.Executor, passedOver []PassedOver) {
	description := executor.Describe()
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.entries == nil {
		l.entries = map[string]entry{}
	}
	l.entries[model] = entry{Choice{model, description.Engine, description.Precision, passedOver}, executor}
}

// Choices lists, by name, the networks that have been loaded. Of several versions it has the one loaded last.
func (s *Set) Choices() []Choice {
	s.loaded.mu.Lock()
	defer s.loaded.mu.Unlock()
	var choices []Choice
	for _, e := range s.loaded.entries {
		e.PassedOver = slices.Clone(e.PassedOver)
		choices = append(choices, e.Choice)
	}
	slices.SortFunc(choices, func(a, b Choice) int { return cmp.Compare(a.Model, b.Model) })
	return choices
}

// Executor lends a loaded network to a benchmark, for as long as its repository is open. It is nil for any other name.
func (s *Set) Executor(model string) infer.Executor {
	s.loaded.mu.Lock()
	defer s.loaded.mu.Unlock()
	return s.loaded.entries[model].executor
}
