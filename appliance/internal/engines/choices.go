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
	Version                  int64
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

// ledger remembers the last load of each version, and of each model.
type ledger struct {
	mu        sync.Mutex
	choices   []Choice
	executors map[string]infer.Executor
}

func (l *ledger) record(spec infer.Spec, executor infer.Executor, passedOver []PassedOver) {
	description := executor.Describe()
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.executors == nil {
		l.executors = map[string]infer.Executor{}
	}
	l.executors[spec.Name] = executor
	l.choices = slices.DeleteFunc(l.choices, func(c Choice) bool { return c.Model == spec.Name && c.Version == spec.Version })
	l.choices = append(l.choices, Choice{spec.Name, description.Engine, description.Precision, spec.Version, passedOver})
}

// Choices lists, by name, each version of a network that has been loaded, whether or not it serves.
func (s *Set) Choices() []Choice {
	s.loaded.mu.Lock()
	defer s.loaded.mu.Unlock()
	var choices []Choice
	for _, choice := range s.loaded.choices {
		choice.PassedOver = slices.Clone(choice.PassedOver)
		choices = append(choices, choice)
	}
	slices.SortStableFunc(choices, func(a, b Choice) int { return cmp.Compare(a.Model, b.Model) })
	return choices
}

// Executor lends a loaded network to a benchmark, for as long as its repository is open. It is nil for any other name.
func (s *Set) Executor(model string) infer.Executor {
	s.loaded.mu.Lock()
	defer s.loaded.mu.Unlock()
	return s.loaded.executors[model]
}
