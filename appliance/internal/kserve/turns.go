package kserve

import (
	"context"
	"sync"

	"gantry/pipeline/infer/repository"
)

// turns lets only as many requests into an ensemble as keep its steps busy. The others wait outside with their
// compressed pictures. Inside, each would hold decoded ones, and stand in the network's queue ahead of the cameras.
type turns struct {
	byModel sync.Map // *repository.Model to a channel, with a token for each request inside
}

// take waits for a turn, first come first served.
func (t *turns) take(ctx context.Context, model *repository.Model) (done func(), err error) {
	entry, known := t.byModel.Load(model)
	if !known {
		entry, _ = t.byModel.LoadOrStore(model, newTokens(model))
	}
	inside := entry.(chan struct{})
	if inside == nil {
		return func() {}, nil
	}
	select {
	case inside <- struct{}{}:
		return func() { <-inside }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// newTokens is nil for a model that is no ensemble, whose own queue has the rules that its config gives.
func newTokens(model *repository.Model) chan struct{} {
	if len(model.Steps()) == 0 {
		return nil
	}
	// One load is worked on while the next gets ready.
	return make(chan struct{}, 2*width(model))
}

// width is the most requests that a model, or any one of its steps, can work on at once.
func width(model *repository.Model) int {
	description, batch := model.Description(), max(model.MaxBatchSize(), 1)
	if description.UsefulBatchSize > 0 {
		batch = min(batch, description.UsefulBatchSize)
	}
	widest := description.Instances * batch
	for _, step := range model.Steps() {
		widest = max(widest, width(step))
	}
	return widest
}
