package config

import (
	"slices"
	"strings"

	"gantry/appliance/internal/feed"
	"gantry/appliance/internal/modbus"
)

// noDetector, as a camera's model, leaves it with its classifiers alone.
const noDetector = "none"

// Classifier is a pipeline.Reading whose model has yet to be loaded.
type Classifier struct {
	Name, Model, Zone string
	Confidence        float32
}

// classifiers reads those of the list, after any that were named as the camera's model.
func (r countingReader) classifiers(models *catalogue) {
	for _, v := range r.camera.classifierModels {
		r.addClassifier(v, Classifier{Model: v.text}, feed.NoAddress)
	}
	for _, entry := range r.entries(r.camera.classifiers, "model") {
		var classifier Classifier
		address := feed.NoAddress
		if !r.section(entry, keys{
			"name":           func(v *value) { classifier.Name = r.name(v) },
			"model":          func(v *value) { classifier.Model = models.classifier(v) },
			"zone":           func(v *value) { classifier.Zone = r.zoneName(v) },
			"confidence":     func(v *value) { classifier.Confidence = r.confidence(v) },
			"modbus_address": func(v *value) { address = r.modbusAddress(v) },
		}) {
			continue
		}
		r.require(entry, "model", "door_state")
		r.noteAddress(r.camera.Name, modbus.KindClassifier, r.addClassifier(entry, classifier, address), entry.get("modbus_address"))
	}
}

// addClassifier returns its name, which by default is its model's.
func (r countingReader) addClassifier(entry *value, classifier Classifier, address int) string {
	c := r.camera
	if classifier.Name == "" {
		classifier.Name, _, _ = strings.Cut(classifier.Model, ":")
	}
	if classifier.Name != "" && slices.ContainsFunc(c.Classifiers, func(other Classifier) bool { return strings.EqualFold(other.Name, classifier.Name) }) {
		r.fault(entry, "another classifier of this camera is called %s too; give each its own name", shown(classifier.Name))
	}
	c.Classifiers = append(c.Classifiers, classifier)
	c.Feed.Classifiers = append(c.Feed.Classifiers, feed.Part{Name: classifier.Name, ModbusAddress: address})
	return classifier.Name
}

// withoutDetector refuses or drops whatever would publish a count, which would be 0 whatever is there.
func (r countingReader) withoutDetector(entry *value) {
	c := r.camera
	if len(c.Classifiers) == 0 {
		r.fault(entry, "has no model and no classifiers, so it would report nothing; add one")
	}
	for _, key := range []string{"lines", "rules", "masks", "classes"} {
		if v := entry.get(key); v != nil && len(listed(v)) > 0 {
			r.fault(v, "needs a detector, and the camera has only classifiers; add one to model, or remove the key")
		}
	}
	for _, zone := range c.Feed.Zones {
		if v := r.addresses[blockOwner{c.Name, modbus.KindZone, zone.Name}]; v != nil {
			r.fault(v, "with no detector a zone has no count to serve; move the key to its classifier")
		}
	}
	c.Counting.Lines, c.Counting.Rules, c.Counting.Masks, c.Classes, c.LabelConfidence = nil, nil, nil, nil, nil
	c.Feed.Zones, c.Feed.Lines, c.Feed.Rules = nil, nil, nil
	for i := range c.Counting.Zones {
		c.Counting.Zones[i].Classes = nil
	}
}
