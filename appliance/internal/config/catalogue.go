package config

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/unicode/norm"

	"gantry/pipeline/infer/repository"
)

const ensembleSuffix = "_pipeline"

// catalogue knows a repository's detectors from their files, and loads none.
type catalogue struct {
	reader *reader
	dir    string
	// names is nil if the folder cannot be read, which has been reported.
	names []string
	read  map[string]labelsResult
}

type labelsResult struct {
	labels []string
	err    error
}

func (r *reader) catalogue(root *value, dir string) *catalogue {
	c := &catalogue{reader: r, dir: dir, read: map[string]labelsResult{}}
	if r.labels != nil {
		return c
	}
	entries, err := os.ReadDir(dir)
	if failure := new(fs.PathError); errors.As(err, &failure) {
		line := root.line
		if models := root.get("models"); models != nil && models.get("repository") != nil {
			line = models.get("repository").line
		}
		r.faults.add(line, "models.repository", "cannot read "+dir+": "+failure.Err.Error()+
			"; name another folder, or make it with: gantry model add yolov8s --name yolov8s --repository "+dir)
		return c
	}
	c.names = []string{}
	for _, entry := range entries {
		if name, ok := strings.CutSuffix(entry.Name(), ensembleSuffix); ok {
			c.names = append(c.names, name)
		}
	}
	return c
}

// labels fills in the camera's models, and returns all their labels, or nil if one of them is at fault.
func (c *catalogue) labels(entry *value, camera *draft) []string {
	models := camera.models
	if models == nil {
		models = []*value{{kind: scalar, line: entry.line, path: entry.path + ".model (by default)", text: camera.Models[0]}}
	}
	camera.Models = nil
	var names, known []string
	sound := true
	for _, v := range models {
		model := c.reader.text(v)
		name, _, _ := strings.Cut(model, ":")
		if model == noDetector && !slices.Contains(c.names, name) {
			continue
		}
		if c.isClassifier(name) {
			c.modelLabels(v, model)
			camera.classifierModels = append(camera.classifierModels, v)
			continue
		}
		if name != "" && slices.Contains(names, name) {
			c.reader.fault(v, "%s is listed twice, which would count everything twice; remove one", shown(name))
		}
		names = append(names, name)
		camera.Models = append(camera.Models, model)
		labels := c.modelLabels(v, model)
		known, sound = append(known, labels...), sound && labels != nil
	}
	if !sound {
		return nil
	}
	return known
}

// isClassifier goes by the step that `gantry model add` writes for one.
func (c *catalogue) isClassifier(name string) bool {
	_, err := os.Stat(filepath.Join(c.dir, name+"_classify"))
	return slices.Contains(c.names, name) && err == nil
}

func (c *catalogue) classifier(v *value) string {
	model := c.reader.text(v)
	name, _, _ := strings.Cut(model, ":")
	if c.modelLabels(v, model) != nil && c.names != nil && !c.isClassifier(name) {
		c.reader.fault(v, "%s is no classifier; name a detector as the camera's model", shown(name))
	}
	return model
}

func (c *catalogue) modelLabels(v *value, model string) []string {
	name, number, pinned := strings.Cut(model, ":")
	version, err := strconv.ParseInt(number, 10, 64)
	switch {
	case model == "":
		return nil
	case pinned && (err != nil || version < 1):
		c.reader.fault(v, "found %s, expected a name, or a name and a version from 1, as in yolov8s:2", shown(model))
		return nil
	case c.reader.serving[model] != nil:
		return c.reader.serving[model]
	case c.names == nil:
		return c.reader.labels
	case !slices.Contains(c.names, name):
		c.reader.fault(v, "%s is not in %s, where 'gantry model add' puts it; %s",
			shown(name), c.dir, c.reader.advice(name, c.names, "models"))
		return nil
	}
	result, done := c.read[model]
	if !done {
		result.labels, result.err = repository.ReadLabels(c.dir, name+ensembleSuffix, version)
		c.read[model] = result
	}
	if result.err != nil {
		c.reader.fault(v, "%v", result.err)
	} else if len(result.labels) == 0 {
		c.reader.fault(v, "%s has no labels; put a labels.txt, with a name on each line, in its version's folder", shown(model))
	}
	return result.labels
}

// foldLabel evens out what looks the same: kinds and runs of spaces, and an accent apart from its letter, as macOS writes it.
func foldLabel(label string) string { return norm.NFC.String(strings.Join(strings.Fields(label), " ")) }

// label returns the known label that was typed, in any case. With none known, it returns what was typed.
func (r *reader) label(v *value, typed string, known []string) string {
	if known == nil || slices.Contains(known, typed) {
		return typed
	}
	var same []string
	folded := foldLabel(typed)
	for _, label := range known {
		if label != "" && strings.EqualFold(foldLabel(label), folded) && !slices.Contains(same, label) {
			same = append(same, label)
		}
	}
	id, notID := strconv.Atoi(typed)
	switch {
	case len(same) == 1:
		return same[0]
	case len(same) > 1:
		r.fault(v, "%s could be %s or %s; write it exactly as one of them", shown(typed), shown(same[0]), shown(same[1]))
	case r.labels != nil:
		r.labels = append(r.labels, typed)
		return typed
	case notID == nil && id >= 0 && id < len(known) && known[id] != "":
		r.fault(v, "classes go by label, and not by number; write %s", shown(known[id]))
	case strings.ContainsAny(typed, ",;"):
		r.fault(v, "%s is one label; write several in brackets, as in [person, truck]", shown(typed))
	default:
		r.fault(v, "%s is not a label of the model; %s", shown(typed), r.advice(typed, known, "labels"))
	}
	return typed
}
