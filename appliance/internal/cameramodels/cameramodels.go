// Package cameramodels gives cameras the detectors and classifiers that their configs name.
package cameramodels

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"gantry/appliance/internal/config"
	"gantry/pipeline"
	"gantry/pipeline/infer/repository"
)

// model is a *pipeline.Detector or a *pipeline.Classifier.
type model interface {
	Admit(*repository.Model) error
	Require(labels []string)
	Close()
}

// key is a model as a config names it, such as yolov8s:2.
type key struct {
	name       string
	classifier bool
}

// Set holds one of each model, which its cameras share. The zero value is empty.
// Any goroutine may call Admit, and one at a time the rest.
type Set struct{ models sync.Map }

// Settings returns the camera's, with its models.
func (s *Set) Settings(ctx context.Context, repo *repository.Repository, camera config.Camera) (pipeline.CameraConfig, error) {
	settings := camera.Pipeline()
	for _, name := range camera.Models {
		detector, err := shared(ctx, s, repo, key{name: name}, pipeline.NewDetector)
		if err != nil {
			return settings, fmt.Errorf("camera %s: %w", camera.Name, err)
		}
		settings.Detectors = append(settings.Detectors, detector)
	}
	for _, c := range camera.Classifiers {
		classifier, err := shared(ctx, s, repo, key{name: c.Model, classifier: true}, pipeline.NewClassifier)
		if err != nil {
			return settings, fmt.Errorf("camera %s: %w", camera.Name, err)
		}
		settings.Readings = append(settings.Readings, pipeline.Reading{Name: c.Name, Classifier: classifier, Zone: c.Zone, Confidence: c.Confidence})
	}
	return settings, nil
}

// shared holds no lock while it opens a model: a pin loads one, and the repository then calls Admit.
func shared[T model](ctx context.Context, s *Set, repo *repository.Repository, k key,
	open func(context.Context, *repository.Repository, string) (T, error),
) (T, error) {
	if held, ok := s.models.Load(k); ok {
		return held.(T), nil
	}
	opened, err := open(ctx, repo, k.name)
	if err == nil {
		s.models.Store(k, opened)
	}
	return opened, err
}

// Admit refuses a new version that a camera could not go on with.
func (s *Set) Admit(candidate *repository.Model) (err error) {
	for _, held := range s.models.Range {
		err = errors.Join(err, held.(model).Admit(candidate))
	}
	return err
}

// Require asks of new versions only the labels that these cameras claim.
func (s *Set) Require(cameras []Claims) {
	for k, held := range s.models.Range {
		var labels []string
		for _, claims := range cameras {
			labels = append(labels, claims[k.(key)]...)
		}
		slices.Sort(labels)
		held.(model).Require(slices.Compact(labels))
	}
}

// Keep is Require that also lets go of the models that none of these cameras uses. All other cameras must have ended.
func (s *Set) Keep(cameras []Claims) {
	s.Require(cameras)
	for k, held := range s.models.Range {
		if !slices.ContainsFunc(cameras, func(claims Claims) bool { return claims.uses(k.(key)) }) {
			s.models.Delete(k)
			held.(model).Close()
		}
	}
}
