package repository

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"gantry/internal/textfile"
	"gantry/internal/textfile/labelfile"
)

const (
	maxConfigBytes = 1 << 20
	labelsFile     = "labels.txt"
)

// refuseDevice refuses a pipe or device, which would stall the loading of every other model.
func refuseDevice(path string) error {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a file", path)
	}
	return nil
}

func readSettings(path string) (string, error) {
	if err := refuseDevice(path); err != nil {
		return "", err
	}
	return textfile.ReadLoosely(path, maxConfigBytes)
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

func readLabels(path string) ([]string, error) {
	if err := refuseDevice(path); err != nil {
		return nil, err
	}
	return labelfile.Read(path)
}
