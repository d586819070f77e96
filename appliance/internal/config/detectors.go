package config

import "slices"

// Detectors returns the labels of each detector in the repository that a camera could name, and loads none.
func (m Models) Detectors() map[string][]string {
	r := &reader{faults: &Faults{}}
	models, detectors := r.catalogue(&value{}, m.Repository), map[string][]string{}
	for _, name := range models.names {
		if labels := models.modelLabels(&value{}, name); len(labels) > 0 && !models.isClassifier(name) {
			detectors[name] = slices.DeleteFunc(labels, func(label string) bool { return label == "" })
		}
	}
	return detectors
}
