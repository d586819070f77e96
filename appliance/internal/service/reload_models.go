package service

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"gantry/appliance/internal/cameramodels"
	"gantry/appliance/internal/config"
	"gantry/pipeline/infer/repository"
)

// readConfig reads the file against the newest versions on disk, or failing that against the running ones, as the
// newest may yet be refused. Then it is only a draft.
func (s *service) readConfig() (next *config.Config, draft bool, err error) {
	if next, err = config.Load(s.config.Path); err == nil {
		return next, false, s.check(next)
	}
	if next, failed := s.readAsServed(cameramodels.Followed(s.config.Cameras)); failed == nil {
		return next, true, nil
	}
	return nil, false, err
}

// readAsServed reads the file with the labels that these ensembles have now, whatever their folders hold.
func (s *service) readAsServed(ensembles []string) (*config.Config, error) {
	labels := map[string][]string{}
	for _, name := range ensembles {
		if model, err := s.repository.Model(name, 0); err == nil {
			labels[cameramodels.ModelOf(name)] = model.Labels()
		}
	}
	next, err := config.LoadServing(s.config.Path, labels)
	if err != nil {
		return nil, err
	}
	return next, s.check(next)
}

// takeModels returns the config as it reads with the versions that the cameras will run, so that none gets a tag for
// a label that its model lacks. A version that is refused refuses the config only if that needs it.
func (s *service) takeModels(ctx context.Context, next *config.Config, draft bool) (*config.Config, error) {
	refused, err := s.rescan(ctx, next)
	if err != nil {
		return nil, err
	}
	reasons := s.noteRefused(refused)
	if len(refused) == 0 && !draft {
		return next, nil
	}
	if next, err = s.readAsServed(slices.Collect(maps.Keys(refused))); err != nil {
		for _, reason := range reasons {
			err = errors.Join(err, errors.New(reason))
		}
	}
	return next, err
}

// noteRefused logs and records the new versions that cameras have not moved to, and returns a sentence for each.
func (s *service) noteRefused(refused map[string]error) (reasons []string) {
	for _, ensemble := range slices.Sorted(maps.Keys(refused)) {
		name := cameramodels.ModelOf(ensemble)
		s.log.Error("new model version refused; the old one keeps running", "model", name, "err", refused[ensemble])
		reasons = append(reasons, fmt.Sprintf("model %s: new version REFUSED, the old one keeps running: %v", name, refused[ensemble]))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.reloads.refusedModels = reasons
	return reasons
}

// rescan loads new models and versions beside those that run. It returns, by ensemble, why cameras keep an old one.
func (s *service) rescan(ctx context.Context, next *config.Config) (map[string]error, error) {
	if inTheWay := s.camerasInTheWay(next); len(inTheWay) > 0 {
		s.stopCameras(func(c camera) bool { return inTheWay[c.name] })
		s.models.Require(s.claims())
	}
	// A native load cannot be cancelled, and a stop must reach the plant without waiting for it. The repository's Close waits.
	scanned := make(chan error, 1)
	var refused map[string]error
	go func() {
		var err error
		refused, err = s.repository.Rescan(ctx, cameramodels.Followed(next.Cameras))
		scanned <- err
	}()
	select {
	case err := <-scanned:
		return refused, err
	case <-s.work.ctx.Done():
		return nil, errStopping
	}
}

// camerasInTheWay report a label that a new version lacks, and that the config gives up. They end before it is loaded,
// or they would count none of that label. A model that any camera still needs one of is left out, as its version will be refused.
func (s *service) camerasInTheWay(next *config.Config) map[string]bool {
	wanted := map[string]config.Camera{}
	for _, c := range next.Cameras {
		wanted[c.Name] = c
	}
	var held []string
	for _, c := range s.runningCameras() {
		held = append(held, c.claims.Under(wanted[c.name]).Unmet(next.Models.Repository)...)
	}
	inTheWay := map[string]bool{}
	for _, c := range s.runningCameras() {
		if slices.ContainsFunc(c.claims.Unmet(next.Models.Repository), func(model string) bool { return !slices.Contains(held, model) }) {
			inTheWay[c.name] = true
		}
	}
	return inTheWay
}

// takeStock lists the networks that are served.
func (s *service) takeStock() []*repository.Model { return networks(s.repository.Models()) }

func modelChanges(before, after []*repository.Model) (changes []string) {
	for _, model := range after {
		if !slices.Contains(before, model) {
			changes = append(changes, fmt.Sprintf("model %s version %d loaded", model.Name(), model.Version()))
		}
	}
	for _, model := range before {
		if !slices.ContainsFunc(after, func(m *repository.Model) bool { return m.Name() == model.Name() }) {
			changes = append(changes, fmt.Sprintf("model %s unloaded", model.Name()))
		}
	}
	return slices.Compact(changes)
}
