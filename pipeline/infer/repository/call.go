package repository

import (
	"context"
	"slices"
	"strings"

	"gantry/pipeline/infer"
)

// maxCallDepth is how many models may wait for one another in a row.
const maxCallDepth = 16

// callersKey holds, in a context, the names of the models that wait for the call, outermost first.
type callersKey struct{}

// call is Spec.Call for the model that caller names. It never waits for a load.
func (r *Repository) call(ctx context.Context, caller, name string, version int64, request *infer.Request) (infer.Tensors, error) {
	callers, _ := ctx.Value(callersKey{}).([]string)
	callers = append(slices.Clip(callers), caller)
	path := func() string { return strings.Join(callers, " -> ") + " -> " + name }
	if len(callers) > maxCallDepth {
		return nil, infer.Errorf(infer.ErrInvalid, "models may call each other %d deep, and these go deeper: %s", maxCallDepth, path())
	}
	model, err := r.acquireCallee(caller, name, max(version, 0))
	if err != nil {
		return nil, err
	}
	defer model.Release()
	if busy := model.takenBy(callers); busy != nil {
		return nil, infer.Errorf(infer.ErrInvalid, "every instance of model '%s' waits for this call, which needs one: %s; raise count in its instance_group",
			busy.name, path())
	}
	return model.Infer(context.WithValue(ctx, callersKey{}, callers), request)
}

// acquireCallee lets a model that is loading reach those that loaded before it, and are yet to be published with it.
func (r *Repository) acquireCallee(caller, name string, version int64) (*Model, error) {
	model, err := r.Acquire(name, version)
	if err == nil {
		return model, nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.loading[caller]) == 0 {
		return nil, err
	}
	for _, m := range slices.Backward(slices.SortedStableFunc(slices.Values(r.running), compareModels)) {
		if m.name == name && (version == 0 || m.version == version) && !m.Retired() && m.retain() {
			return m, nil
		}
	}
	return nil, err
}

// takenBy returns the model, or a step under it, that has no instance but those which the callers hold.
// A decoupled one may call from a thread of its own, and so hold none.
func (m *Model) takenBy(callers []string) *Model {
	for _, step := range m.steps {
		if busy := step.takenBy(callers); busy != nil {
			return busy
		}
	}
	held := 0
	for _, name := range callers {
		if name == m.name {
			held++
		}
	}
	if description := m.Description(); held > 0 && held >= description.Instances && !description.Decoupled {
		return m
	}
	return nil
}
