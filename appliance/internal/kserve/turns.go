package kserve

import (
	"cmp"
	"context"
	"maps"
	"runtime"
	"slices"
	"sync"

	"gantry/pipeline/infer"
	"gantry/pipeline/infer/repository"
)

// builtinBackend has the steps that decode and resize pictures on the CPU.
const builtinBackend = "gantry"

// turns lets only so many API requests into the models that have built-in steps. The others wait outside with their
// compressed pictures; inside, each would hold decoded ones. A batcher puts cameras first in its own queue, but cannot
// keep a flood's decoding off the cores on which they decode their video. Other models have only their config's rules.
type turns struct {
	mu            sync.RWMutex
	besideCameras *gate // unless nil, the one gate of all those models
	byModel       map[*repository.Model]entrance
}

// entrance is how requests get into one model.
type entrance struct {
	gate *gate // nil lets all in
	// The priority levels of the step that has most, so that waiting outside keeps the order that it would.
	levels, defaultLevel uint64
}

func newTurns() *turns { return &turns{byModel: map[*repository.Model]entrance{}} }

// setBesideCameras leaves the requests that wait or are inside with the gates that they have.
func (t *turns) setBesideCameras(beside bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if beside == (t.besideCameras != nil) {
		return
	}
	clear(t.byModel)
	if t.besideCameras = nil; beside {
		t.besideCameras = &gate{free: max(runtime.GOMAXPROCS(0)/2, 1)}
	}
}

// infer calls the model in its turn.
func (t *turns) infer(ctx context.Context, model *repository.Model, request *infer.Request) (infer.Tensors, error) {
	leave, err := t.enterWith(ctx, model, request)
	if err != nil {
		return nil, err
	}
	defer leave()
	return model.Infer(ctx, request)
}

// enterWith is enter for a request that may stream. A stream lasts as long as its client likes, so its turn ends at
// the first response.
func (t *turns) enterWith(ctx context.Context, model *repository.Model, request *infer.Request) (leave func(), err error) {
	leave, err = t.enter(ctx, model, request.Priority)
	emit := request.Emit
	if err != nil || emit == nil {
		return leave, err
	}
	once := sync.OnceFunc(leave)
	request.Emit = func(response infer.Tensors) error {
		once()
		return emit(response)
	}
	return once, nil
}

// enter waits for a turn at the model. Unless it fails, the caller must leave.
func (t *turns) enter(ctx context.Context, model *repository.Model, level uint64) (leave func(), err error) {
	e := t.entrance(model)
	if e.gate == nil {
		return func() {}, nil
	}
	if level == 0 || level > e.levels {
		level = e.defaultLevel
	}
	return e.gate.leave, e.gate.enter(ctx, level)
}

func (t *turns) entrance(model *repository.Model) entrance {
	t.mu.RLock()
	e, known := t.byModel[model]
	t.mu.RUnlock()
	if known {
		return e
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if e, known = t.byModel[model]; !known {
		maps.DeleteFunc(t.byModel, func(old *repository.Model, _ entrance) bool { return old.Retired() })
		e = t.newEntrance(model)
		t.byModel[model] = e
	}
	return e
}

func (t *turns) newEntrance(model *repository.Model) (e entrance) {
	builtin, sequences, width := false, false, 1
	for pending := []*repository.Model{model}; len(pending) > 0; pending = append(pending[1:], pending[0].Steps()...) {
		config := configOf(pending[0])
		builtin = builtin || config.GetBackend() == builtinBackend
		sequences = sequences || config.GetSequenceBatching() != nil
		width = max(width, widthOf(pending[0]))
		if batching := config.GetDynamicBatching(); batching.GetPriorityLevels() > e.levels {
			e.levels, e.defaultLevel = batching.GetPriorityLevels(), batching.GetDefaultPriorityLevel()
		}
	}
	// A sequence that waits for a slot would keep its turn from the one that must end first.
	if builtin && !sequences {
		// One load is worked on while the next gets ready.
		e.gate = cmp.Or(t.besideCameras, &gate{free: 2 * width})
	}
	return e
}

// widthOf is the most requests that a model can work on at once.
func widthOf(model *repository.Model) int {
	description, batch := model.Description(), max(model.MaxBatchSize(), 1)
	if description.UsefulBatchSize > 0 {
		batch = min(batch, description.UsefulBatchSize)
	}
	return description.Instances * batch
}

// gate is a semaphore that serves the lowest level first, and one level in order of arrival.
type gate struct {
	mu      sync.Mutex
	free    int
	waiting []*waiter
}

type waiter struct {
	level    uint64
	admitted chan struct{}
}

func (g *gate) enter(ctx context.Context, level uint64) error {
	g.mu.Lock()
	if g.free > 0 {
		g.free--
		g.mu.Unlock()
		return nil
	}
	w, place := &waiter{level, make(chan struct{})}, len(g.waiting)
	for place > 0 && g.waiting[place-1].level > level {
		place--
	}
	g.waiting = slices.Insert(g.waiting, place, w)
	g.mu.Unlock()
	select {
	case <-w.admitted:
		return nil
	case <-ctx.Done():
	}
	g.mu.Lock()
	if place = slices.Index(g.waiting, w); place >= 0 {
		g.waiting = slices.Delete(g.waiting, place, place+1)
	}
	g.mu.Unlock()
	if place < 0 { // admitted in the same moment
		g.leave()
	}
	return ctx.Err()
}

func (g *gate) leave() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.waiting) == 0 {
		g.free++
		return
	}
	close(g.waiting[0].admitted)
	g.waiting = g.waiting[1:]
}
