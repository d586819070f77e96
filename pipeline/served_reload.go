package pipeline

import (
	"slices"

	"gantry/pipeline/infer/repository"
)

// follow moves on to the repository's latest version now, as the next picture would, so that a new camera is checked
// against that one.
func (s *served) follow() error {
	if s.repo == nil {
		return nil
	}
	ensemble, err := s.repo.Acquire(s.name+ensembleSuffix, 0)
	if err != nil {
		return err
	}
	defer ensemble.Release()
	if s.latest.Load().ensemble == watchedModel(ensemble) {
		return nil
	}
	e, err := s.successor(ensemble)
	if err == nil {
		s.adopt(e)
	}
	return err
}

// Require replaces the labels that a new version must have, to which NewCamera only adds. Those that this version
// lacks are left out. It is for when cameras have ended.
func (s *served) Require(labels []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	known := s.latest.Load().labels
	s.inUse = slices.DeleteFunc(slices.Clone(labels), func(label string) bool { return !slices.Contains(known, label) })
}

// Close lets go of a pinned version. Call it once, after the last camera has ended.
func (s *served) Close() {
	if model, ok := s.latest.Load().ensemble.(*repository.Model); ok && s.repo == nil {
		model.Release()
	}
}
