package service

import (
	"slices"

	"gantry/appliance/internal/cameramodels"
	"gantry/appliance/internal/canary"
	"gantry/appliance/internal/config"
)

// Canaries is nil until the models have loaded. Any goroutine may call it.
func (s *service) Canaries() *canary.Manager {
	if !s.loaded.Load() {
		return nil
	}
	return s.canaries
}

// camerasFollowing leaves out those that pin a version of the model.
func (s *service) camerasFollowing(model string) (names []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.config.Cameras {
		if slices.ContainsFunc(cameramodels.Followed([]config.Camera{c}), func(ensemble string) bool { return cameramodels.ModelOf(ensemble) == model }) {
			names = append(names, c.Name)
		}
	}
	return names
}
