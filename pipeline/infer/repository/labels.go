package repository

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
)

// readLabels fills in the model's labels, and those of each output.
func (m *Model) readLabels() (err error) {
	f := m.folder
	if m.labels, err = f.labels(m.version); err != nil {
		return err
	}
	m.outputLabels = map[string][]string{}
	for _, output := range f.config.GetOutput() {
		if file := output.GetLabelFilename(); file != "" {
			labels, err := readLabels(filepath.Join(f.dir, file))
			if errors.Is(err, fs.ErrNotExist) && exists(filepath.Join(m.Dir(), file)) {
				labels, err = readLabels(filepath.Join(m.Dir(), file))
			}
			if err != nil {
				return fmt.Errorf("%s: label_filename: %w", f.config.place("output", output.GetName(), "label_filename"), err)
			}
			m.outputLabels[output.GetName()] = labels
		}
	}
	for i, step := range f.steps() {
		if m.labels == nil {
			m.labels = m.steps[i].labels
		}
		for theirs, ours := range step.GetOutputMap() {
			if m.outputLabels[ours] == nil {
				m.outputLabels[ours] = m.steps[i].outputLabels[theirs]
			}
		}
	}
	return nil
}
