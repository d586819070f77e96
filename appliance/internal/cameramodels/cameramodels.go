// Package cameramodels gives cameras the detectors and classifiers that their configs name.
package cameramodels

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"gantry/appliance/internal/config"
	"gantry/pipeline"
	"gantry/pipeline/infer/repository"
)

// Set holds one of each model, which its cameras share. The zero value is empty.
type Set struct {
	detectors, classifiers sync.Map // by name
}

// Settings returns the camera's, with its models.
func (s *Set) Settings(ctx context.Context, repo *repository.Repository, camera config.Camera) (pipeline.CameraConfig, error) {
	settings := camera.Pipeline()
	for _, name := range camera.Models {
		detector, err := shared(ctx, &s.detectors, repo, name, pipeline.NewDetector)
		if err != nil {
			return settings, fmt.Errorf("camera %s: %w", camera.Name, err)
		}
		settings.Detectors = append(settings.Detectors, detector)
	}
	for _, c := range camera.Classifiers {
		classifier, err := shared(ctx, &s.classifiers, repo, c.Model, pipeline.NewClassifier)
		if err != nil {
			return settings, fmt.Errorf("camera %s: %w", camera.Name, err)
		}
		settings.Readings = append(settings.Readings, pipeline.Reading{Name: c.Name, Classifier: classifier, Zone: c.Zone, Confidence: c.Confidence})
	}
	return settings, nil
}

// shared holds no lock while it opens a model: a pin loads one, and the repository then calls Admit.
func shared[T any](ctx context.Context, held *sync.Map, repo *repository.Repository, name string,
	open func(context.Context, *repository.Repository, string) (*T, error),
) (*T, error) {
	if model, ok := held.Load(name); ok {
		return model.(*T), nil
	}
	model, err := open(ctx, repo, name)
	if err == nil {
		held.Store(name, model)
	}
	return model, err
}

// Admit refuses a new version that a camera could not go on with.
func (s *Set) Admit(model *repository.Model) (err error) {
	ask := func(_, held any) bool {
		err = errors.Join(err, held.(interface{ Admit(*repository.Model) error }).Admit(model))
		return true
	}
	s.detectors.Range(ask)
	s.classifiers.Range(ask)
	return err
}
