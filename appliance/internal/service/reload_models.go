package service

import (
	"context"
	"fmt"
	"slices"

	"gantry/appliance/internal/cameramodels"
	"gantry/appliance/internal/config"
	"gantry/pipeline/infer/repository"
)

// rescan loads new models and versions beside those that run, or none if the config's cameras cannot have theirs.
func (s *service) rescan(ctx context.Context, next *config.Config) error {
	if inTheWay := s.camerasInTheWay(next); len(inTheWay) > 0 {
		s.stopCameras(func(c camera) bool { return inTheWay[c.name] })
		s.models.Require(s.claims())
	}
	// A native load cannot be cancelled, and a stop must reach the plant without waiting for it. The repository's Close waits.
	scanned := make(chan error, 1)
	go func() { scanned <- s.repository.Rescan(ctx, cameramodels.Followed(next.Cameras)) }()
	select {
	case err := <-scanned:
		return err
	case <-s.work.ctx.Done():
		return errStopping
	}
}

// camerasInTheWay report a label that a new version lacks, and that the config gives up. They end before it is loaded,
// or they would count none of that label. If any camera still needs one, none is named, as the version will be refused.
func (s *service) camerasInTheWay(next *config.Config) map[string]bool {
	wanted := map[string]config.Camera{}
	for _, c := range next.Cameras {
		wanted[c.Name] = c
	}
	inTheWay := map[string]bool{}
	for _, c := range s.runningCameras() {
		if !c.claims.Unmet(next.Models.Repository) {
			continue
		}
		if c.claims.Under(wanted[c.name]).Unmet(next.Models.Repository) {
			return nil
		}
		inTheWay[c.name] = true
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
