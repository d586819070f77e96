package repository

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
)

const (
	maxConfigBytes = 1 << 20
	maxLabelBytes  = 16 << 20
	labelsFile     = "labels.txt"
)

// readText returns a file as UTF-8 with \n line ends, however an editor saved it.
func readText(path string, limit int64) (string, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return "", err
	case !info.Mode().IsRegular():
		return "", fmt.Errorf("%s is not a file", path)
	case info.Size() > limit:
		return "", fmt.Errorf("%s has %d bytes, and the limit is %d", path, info.Size(), limit)
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	switch {
	case bytes.HasPrefix(data, []byte{0xFF, 0xFE}), bytes.IndexByte(data, 0) == 1:
		data, err = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewDecoder().Bytes(data)
	case bytes.HasPrefix(data, []byte{0xFE, 0xFF}), bytes.IndexByte(data, 0) == 0:
		data, err = unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewDecoder().Bytes(data)
	case !utf8.Valid(data):
		data, err = charmap.Windows1252.NewDecoder().Bytes(data) // what Notepad calls ANSI
	}
	if err != nil {
		return "", fmt.Errorf("%s: %w; save it as UTF-8", path, err)
	}
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(strings.TrimPrefix(string(data), "\uFEFF")), nil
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
				return nil, fmt.Errorf("%s: label_filename: %w", f.config.place("label_filename"), err)
			}
			return labels, nil
		}
	}
	if labels, err = readLabels(filepath.Join(f.dir, labelsFile)); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return labels, err
}

// readLabels keeps a blank line that has labels after it, because a label's line number is its class.
func readLabels(path string) ([]string, error) {
	text, err := readText(path, maxLabelBytes)
	var labels []string
	for line := range strings.Lines(strings.TrimRight(text, " \t\n")) {
		labels = append(labels, strings.TrimSpace(line))
	}
	return labels, err
}
