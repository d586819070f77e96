package repository

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"gantry/internal/textfile"
)

const (
	maxConfigBytes = 1 << 20
	maxLabelBytes  = 16 << 20
	labelsFile     = "labels.txt"
)

// readText refuses a pipe or device, which would stall the loading of every other model.
func readText(path string, limit int64) (string, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return "", fmt.Errorf("%s is not a file", path)
	}
	return textfile.Read(path, limit)
}

// labels returns the version's own, else those of the first label_filename, else those in the model's folder.
func (f *folder) labels(version int64) ([]string, error) {
	labels, err := readLabels(filepath.Join(f.versionDir(version), labelsFile))
	if !errors.Is(err, fs.ErrNotExist) {
		return labels, err
	}
	for _, output := range f.config.GetOutput() {
		if name := output.GetLabelFilename(); name != "" {
			if labels, err = readLabels(filepath.Join(f.dir, name)); err != nil {
				return nil, fmt.Errorf("%s: label_filename: %w", f.config.place("output", output.GetName(), "label_filename"), err)
			}
			return labels, nil
		}
	}
	if labels, err = readLabels(filepath.Join(f.dir, labelsFile)); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return labels, err
}

// readLabels keeps blank lines, because a label's line number is its class.
func readLabels(path string) ([]string, error) {
	text, err := readText(path, maxLabelBytes)
	if strings.TrimSpace(text) == "" {
		return nil, err
	}
	var labels []string
	for line := range strings.Lines(text) {
		labels = append(labels, strings.TrimSpace(line))
	}
	return labels, nil
}
