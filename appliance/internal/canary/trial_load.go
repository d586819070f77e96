package canary

import (
	"fmt"
	"slices"
	"time"

	"gantry/internal/tritonpb/configpb"
	"gantry/pipeline"
	"gantry/pipeline/infer"
	"gantry/pipeline/infer/repository"
)

// loadLimit leaves room for a GPU engine that is built for the first time.
const loadLimit = 30 * time.Minute

// load reports whether the trial holds a canary. If not, it has an outcome, or the manager is stopping.
func (t *trial) load() bool {
	// This also proves that a promotion could be recorded.
	if err := writeRecord(t.File, t.outcome()); err != nil {
		t.end(outcome(Held, "", "its promotion could not be recorded: %v; let the user that Gantry runs as write to that folder", err))
		return false
	}
	canary, err := t.try()
	if canary != nil {
		if err = t.take(canary); err == nil {
			return true
		}
		discard(canary)
	}
	if t.open.Err() == nil {
		t.end(outcome(RolledBack, causeLoad, "%v", err))
	}
	return false
}

// try does not wait for a load that has been given up, as a native one cannot be cancelled. The repository's Close does.
func (t *trial) try() (*repository.Model, error) {
	type result struct {
		model *repository.Model
		err   error
	}
	loaded := make(chan result)
	go func() {
		model, err := t.manager.repo.Try(t.open, t.Held)
		select {
		case loaded <- result{model, err}:
		case <-t.open.Done():
			if model != nil {
				discard(model)
			}
		}
	}()
	select {
	case r := <-loaded:
		return r.model, r.err
	case <-t.open.Done():
		return nil, t.open.Err()
	case <-time.After(loadLimit):
		return nil, fmt.Errorf("it has not loaded in %v", loadLimit)
	}
}

func discard(canary *repository.Model) {
	canary.Withdraw()
	canary.Release()
}

// take accepts a canary that can stand in for the stable version.
func (t *trial) take(canary *repository.Model) error {
	stable, err := t.manager.repo.Model(canary.Name(), 0)
	if err != nil {
		return err
	}
	if stable.Version() >= canary.Version() {
		return fmt.Errorf("version %d serves, and a canary must be later; add it again", stable.Version())
	}
	if err := checkTensors(stable.Description(), canary.Description()); err != nil {
		return fmt.Errorf("clients of version %d could not use it: %w", stable.Version(), err)
	}
	var shadow *pipeline.Shadow
	if len(t.plan.Shadow) > 0 {
		if shadow, err = pipeline.NewShadow(canary); err != nil {
			return err
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.canary, t.stable, t.stateful, t.shadow.model = canary, stable, keepsState(canary), shadow
	return nil
}

// checkTensors leaves shapes to the trial, as those that clients really send are not known.
func checkTensors(stable, canary infer.Description) error {
	lacks := func(infos []infer.TensorInfo, wanted infer.TensorInfo) bool {
		return !slices.ContainsFunc(infos, func(info infer.TensorInfo) bool { return info.Name == wanted.Name && info.Type == wanted.Type })
	}
	for _, input := range canary.Inputs {
		if !input.Optional && lacks(stable.Inputs, input) {
			return fmt.Errorf("it needs the new input '%s', %s", input.Name, input.Type)
		}
	}
	for _, output := range stable.Outputs {
		if lacks(canary.Outputs, output) {
			return fmt.Errorf("it lacks the output '%s', %s", output.Name, output.Type)
		}
	}
	return nil
}

func keepsState(model *repository.Model) bool {
	return model.Config().(*configpb.ModelConfig).GetSequenceBatching() != nil || slices.ContainsFunc(model.Steps(), keepsState)
}
