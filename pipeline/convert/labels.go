package convert

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"gantry/internal/textfile"
	"gantry/internal/textfile/labelfile"
	"gantry/pipeline/internal/graph"
	"gantry/pipeline/internal/yolo"
)

const maxLabelBytes = 1024

// numberedLine is a line such as "0 cat" or "1: dog".
var numberedLine = regexp.MustCompile(`^(\d+)(?:\s*[:,;]\s*|\s+)(\S.*)$`)

// chooseLabels takes them from the file, else from the graph's metadata, else leaves none.
// They settle the number of classes of a graph that leaves it free.
func (n *network) chooseLabels(path string, f *form) error {
	labels, source := yolo.Labels(n.graph.Metadata["names"]), "its metadata"
	if path != "" {
		var err error
		if labels, err = readLabels(path); err != nil {
			return fmt.Errorf("labels: %w", err)
		}
		source = path
	}
	if labels == nil {
		return nil
	}
	f.outputs = cmp.Or(f.outputs, len(labels))
	switch {
	case f.outputs == 1 && len(labels) == 1:
		labels = []string{"not " + labels[0], labels[0]}
	case f.outputs == 1 && len(labels) != 2:
		return fmt.Errorf("%s has %d labels, but the network gives one score; give --labels a file of two lines, for a low score and a high one", source, len(labels))
	case f.outputs != 1 && len(labels) != f.outputs:
		return fmt.Errorf("%s has %d labels, but the network has %d classes; give --labels a file with a line for each, in the order of training",
			source, len(labels), f.outputs)
	}
	n.labels = labels
	return nil
}

func (n *network) numberLabels() {
	for class := range n.recipe.Classes() {
		n.labels = append(n.labels, "class"+strconv.Itoa(class))
	}
	n.warnings = append(n.warnings, "the model does not name its classes, so they are numbered; add it again with --labels FILE to name them")
}

// nameClassesIn writes the labels as Ultralytics does, so that the model.onnx can itself be a source.
func (n *network) nameClassesIn(model *graph.Model) {
	names := make([]string, len(n.labels))
	for class, label := range n.labels {
		names[class] = fmt.Sprintf("%d: %s", class, strconv.Quote(label))
	}
	model.Metadata["names"] = "{" + strings.Join(names, ", ") + "}"
}

// readLabels reads a name on each line, or JSON, or a Python dict or list.
func readLabels(path string) ([]string, error) {
	text, err := textfile.Read(path, labelfile.MaxBytes)
	if err != nil {
		return nil, err
	}
	text = strings.TrimSpace(text)
	labels := withoutNumbers(labelfile.Lines(text))
	isJSON := json.Valid([]byte(text))
	if literal := yolo.Labels(text); literal != nil && !isJSON && !strings.Contains(text, "]\n") {
		return literal, nil
	}
	if strings.HasPrefix(text, "{") || strings.HasPrefix(text, "[") && isJSON {
		if labels, err = labelsOfJSON([]byte(text)); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
	}
	for class, label := range labels {
		if labels[class] = oneLine(label); labels[class] == "" || len(label) > maxLabelBytes {
			return nil, fmt.Errorf("%s: label %d is empty or over %d bytes; give each class a name on a line of its own", path, class+1, maxLabelBytes)
		}
	}
	return labels, nil
}

// withoutNumbers drops the class ids in front of the names, if every line starts with its own.
func withoutNumbers(lines []string) []string {
	names := make([]string, len(lines))
	for class, line := range lines {
		match := numberedLine.FindStringSubmatch(strings.TrimSpace(line))
		if match == nil || match[1] != strconv.Itoa(class) {
			return lines
		}
		names[class] = match[2]
	}
	return names
}

// labelsOfJSON reads a list, an object keyed by class id, or the id2label of a transformers config.json.
func labelsOfJSON(text []byte) ([]string, error) {
	var labels []string
	if json.Unmarshal(text, &labels) == nil && len(labels) > 0 {
		return labels, nil
	}
	var config struct {
		Names map[int]string `json:"id2label"`
	}
	err := json.Unmarshal(text, &config)
	if err == nil && config.Names == nil {
		err = json.Unmarshal(text, &config.Names)
	}
	labels = nil
	for class := range len(config.Names) {
		labels = append(labels, config.Names[class])
	}
	if err != nil || labels == nil || slices.Contains(labels, "") {
		return nil, errors.New(`this is not JSON of the form ["cat", "dog"] or {"0": "cat", "1": "dog"}; correct it, or write a name on each line`)
	}
	return labels, nil
}
