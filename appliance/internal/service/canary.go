package service

import (
	"slices"
	"strconv"
	"strings"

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

func (s *service) camerasPinning(model string, version int64) (names []string) {
	pins := func(text string) bool {
		name, number, _ := strings.Cut(text, ":")
		pinned, _ := strconv.ParseInt(number, 10, 64)
		return name == model && pinned == version
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.config.Cameras {
		if slices.ContainsFunc(c.Models, pins) || slices.ContainsFunc(c.Classifiers, func(c config.Classifier) bool { return pins(c.Model) }) {
			names = append(names, c.Name)
		}
	}
	return names
}
