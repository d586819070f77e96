package infer

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"
)

// EnsembleConfig describes a graph of models.
type EnsembleConfig struct {
	// Name is the ensemble's name in messages.
	Name string
	// MaxBatchSize is 0 for an ensemble that has no batch axis.
	MaxBatchSize    int
	Inputs, Outputs []TensorInfo
	// Steps may be in any order.
	Steps []Step
	// MaxInFlight, unless it is 0, is how many requests may be inside each step at once. Live ones are not counted.
	MaxInFlight int
}

// Step is one call of a model in an ensemble.
type Step struct {
	// Name is the model's name in messages.
	Name  string
	Model Scheduler
	// Inputs and Outputs map the model's name for a tensor to the ensemble's.
	Inputs, Outputs map[string]string
}

// Ensemble passes tensors between models, each of which queues and batches for itself. It borrows those models.
//
// Each step gets the request's ID, Priority, Timeout, Sequence, Live and Parameters.
// A request may give the outputs of a step in place of what leads to them. Steps that it does not need are skipped.
// The steps after a decoupled one run for each of its responses in turn, and the ensemble is then decoupled too.
type Ensemble struct {
	signature   signature
	description Description
	graph       *graph
	fusions     []*fusedSteps
	plans       planCache
	runs        sync.Pool

	mu    sync.Mutex
	stats Statistics
}

// NewEnsemble checks that the steps fit together, and offers each Fuser among them its neighbours.
func NewEnsemble(config EnsembleConfig) (*Ensemble, error) {
	e := &Ensemble{signature: signature{name: config.Name, maxBatchSize: config.MaxBatchSize, inputs: config.Inputs, outputs: config.Outputs}}
	err := e.signature.checkBatchAxes()
	if err == nil {
		e.graph, err = newGraph(config)
	}
	if err != nil {
		return nil, err
	}
	e.fusions = findFusions(e.graph)
	e.runs.New = func() any { return newRun(e.graph) }
	e.description = Description{Instances: 1}
	for _, n := range e.graph.nodes {
		if description := n.model.Description(); description.Engine != "" {
			e.description = description
			break
		}
	}
	e.description.Inputs, e.description.Outputs = config.Inputs, config.Outputs
	e.description.Loose = slices.ContainsFunc(e.graph.nodes, func(n *node) bool { return n.model.Description().Loose })
	if e.description.Decoupled, err = e.graph.checkDecoupled(); err != nil {
		return nil, err
	}
	return e, nil
}

// Description has the ensemble's own tensors. The rest is that of the first step that names an engine.
func (e *Ensemble) Description() Description { return e.description }

// MaxBatchSize implements Scheduler.
func (e *Ensemble) MaxBatchSize() int { return e.signature.maxBatchSize }

// Statistics implements Scheduler.
func (e *Ensemble) Statistics() Statistics {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.stats.snapshot()
}

// RunningFor is the longest RunningFor of the steps.
func (e *Ensemble) RunningFor() time.Duration {
	var longest time.Duration
	for _, n := range e.graph.nodes {
		longest = max(longest, n.model.RunningFor())
	}
	return longest
}

// Infer implements Model.
func (e *Ensemble) Infer(ctx context.Context, request *Request) (Tensors, error) {
	started := time.Now()
	outputs, size, err := e.infer(ctx, request)
	elapsed := time.Since(started)
	e.mu.Lock()
	defer e.mu.Unlock()
	if size > 0 {
		e.stats.Last = started.Add(elapsed)
	}
	if err != nil {
		e.stats.countFailure(err)
		e.stats.FailTime += elapsed
		return nil, err
	}
	e.stats.countSuccess(size, 0, elapsed)
	e.stats.countBatch(size, elapsed)
	return outputs, nil
}

// infer also returns the batch size, or 0 if the request was refused before any step.
func (e *Ensemble) infer(ctx context.Context, request *Request) (Tensors, int, error) {
	key, size, err := e.check(request)
	if err != nil {
		return nil, 0, err
	}
	p := e.plans.get(key)
	if p == nil {
		if p, err = e.newPlan(key); err != nil {
			return nil, 0, err
		}
		e.plans.put(key, p)
	}
	r := e.runs.Get().(*run)
	execute := (*run).execute
	if e.description.Decoupled {
		execute = (*run).stream
	}
	outputs, err := execute(r, ctx, p, request)
	e.runs.Put(r)
	if err != nil {
		return nil, size, fmt.Errorf("in ensemble '%s', %w", e.signature.name, err)
	}
	return outputs, size, nil
}

// check returns what the request gives and wants, and its batch size.
func (e *Ensemble) check(request *Request) (key planKey, size int, err error) {
	if e.description.Decoupled && request.Emit == nil {
		return key, 0, notStreamed(e.signature.name)
	}
	for name, t := range request.Inputs {
		id, known := e.graph.ids[name]
		if !known {
			return key, 0, e.signature.unexpectedInput(name)
		}
		v := &e.graph.values[id]
		if t == nil && v.info.Optional {
			continue
		}
		if err := e.signature.checkInput(v.info, t); err != nil {
			return key, 0, err
		}
		if v.batched && e.signature.maxBatchSize > 0 {
			if size, err = e.signature.checkBatchSize(name, t.Shape[0], size); err != nil {
				return key, 0, err
			}
		}
		key.given.add(id)
	}
	if err := e.signature.checkOutputs(request.Outputs); err != nil {
		return key, 0, err
	}
	for _, name := range request.Outputs {
		key.wanted.add(e.graph.ids[name])
	}
	return key, max(size, 1), nil
}
