// Package testmodel makes models for tests: tiny ONNX graphs, and a small YOLOv8 checkpoint that takes the whole path without real weights.
//
// The YOLOv8 network is untrained. Most of its weights are seeded noise, but a few channels are wired to report the strongest
// upright edge in each neighbourhood of 160 pixels: dark to bright as class 0, bright to dark as class 1, and a change
// towards red as class 2. So a photograph or test card gives some tens of detections at the default thresholds,
// about 100 pixels wide, which move with the picture. A picture of one colour, or a gentle gradient, gives none.
package testmodel

import (
	"cmp"
	"os"
	"path/filepath"
	"strconv"
	"testing"
)

// Options describe a checkpoint. The zero value is a detector of "person", "bicycle" and "car" for 640 pixels.
type Options struct {
	Seed uint64
	// Classes is the number of classes. It defaults to the number of Labels, or else to 3.
	Classes int
	// Labels names the first classes.
	Labels []string
	// Size is the side of the pictures that it claims to have been trained on.
	Size int
	// OldPaths names the layers' classes as the first releases of Ultralytics did.
	OldPaths bool
	// ModelClass replaces "ultralytics.nn.tasks.DetectionModel", to make a checkpoint that must be refused.
	ModelClass string
}

// Checkpoint writes the checkpoint into a new temporary folder of the test, as tiny.pt, and returns its path.
// Equal options give equal files.
func Checkpoint(t testing.TB, options Options) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "tiny.pt")
	if err := Write(path, options); err != nil {
		t.Fatal(err)
	}
	return path
}

// Write is Checkpoint for callers that have no test at hand, such as TestMain.
func Write(path string, options Options) error {
	var names dict
	for class, label := range Labels(options) {
		names = append(names, entry{class, label})
	}
	model := module(cmp.Or(options.ModelClass, "ultralytics.nn.tasks.DetectionModel"),
		dict{{"model", newDesigner(options).layers(len(names))}}, entry{"names", names})
	data, err := save(dict{{"model", model}, {"ema", nil}, {"train_args", dict{{"imgsz", cmp.Or(options.Size, 640)}}}})
	if err != nil {
		return err
	}
	return os.WriteFile(path, data, 0o644)
}

// Labels returns the class names of the checkpoint that the options describe.
func Labels(options Options) []string {
	given := options.Labels
	if len(given) == 0 {
		given = []string{"person", "bicycle", "car"}
	}
	labels := make([]string, cmp.Or(options.Classes, len(given)))
	for class := copy(labels, given); class < len(labels); class++ {
		labels[class] = "class" + strconv.Itoa(class)
	}
	return labels
}
