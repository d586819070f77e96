package cameramodels

import (
	"slices"
	"strings"

	"gantry/appliance/internal/config"
	"gantry/pipeline"
	"gantry/pipeline/infer/repository"
)

const ensembleSuffix = "_pipeline"

// Claims are the labels that one camera reports, by model.
type Claims map[key][]string

// ClaimsOf takes what Settings returned for the camera, once NewCamera has moved its models on to their latest versions.
func ClaimsOf(camera config.Camera, settings pipeline.CameraConfig) Claims {
	all := Claims{}
	for i, detector := range settings.Detectors {
		all[key{name: camera.Models[i]}] = detector.Labels()
	}
	for i, reading := range settings.Readings {
		all[key{name: camera.Classifiers[i].Model, classifier: true}] = reading.Classifier.Labels()
	}
	return all.Under(camera)
}

// Under returns the claims that still stand if the camera gets this config. Without classes it gives up no label.
func (c Claims) Under(camera config.Camera) Claims {
	kept := Claims{}
	for _, k := range keys(camera) {
		kept[k] = slices.DeleteFunc(slices.Clone(c[k]), func(label string) bool {
			return label == "" || !k.classifier && len(camera.Classes) > 0 && !slices.Contains(camera.Classes, label)
		})
	}
	return kept
}

// Unmet names the models whose newest version in the repository's folder lacks a claimed label.
func (c Claims) Unmet(dir string) (models []string) {
	for k, claimed := range c {
		if k.pinned() {
			continue
		}
		labels, err := repository.ReadLabels(dir, k.name+ensembleSuffix, 0)
		// One that cannot be read is never loaded, and so takes no label away.
		if err == nil && slices.ContainsFunc(claimed, func(label string) bool { return !slices.Contains(labels, label) }) {
			models = append(models, k.name)
		}
	}
	return models
}

func (c Claims) uses(k key) bool {
	_, used := c[k]
	return used
}

// Followed names the ensembles whose latest versions the cameras run.
func Followed(cameras []config.Camera) (ensembles []string) {
	for _, camera := range cameras {
		for _, k := range keys(camera) {
			if !k.pinned() {
				ensembles = append(ensembles, k.name+ensembleSuffix)
			}
		}
	}
	slices.Sort(ensembles)
	return slices.Compact(ensembles)
}

// ModelOf is the name by which a config knows one of the ensembles that Followed gives.
func ModelOf(ensemble string) string { return strings.TrimSuffix(ensemble, ensembleSuffix) }

func keys(camera config.Camera) (all []key) {
	for _, name := range camera.Models {
		all = append(all, key{name: name})
	}
	for _, c := range camera.Classifiers {
		all = append(all, key{name: c.Model, classifier: true})
	}
	return all
}

func (k key) pinned() bool { return strings.Contains(k.name, ":") }
