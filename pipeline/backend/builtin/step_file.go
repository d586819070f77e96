package builtin

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// NetworkFile is the name of the file, in a step's version folder, that holds a Network or a Classifier.
const NetworkFile = "step.json"

const (
	networkFormat = 1
	// ClassifierFormat is the format of a step.json that holds a Classifier.
	ClassifierFormat = 2
)

var errOtherKind = errors.New("a detector's steps take format 1, and a classifier's format 2")

type stepFile interface{ Check() error }

// readStepFile lays the file over the defaults that are in settings.
func readStepFile(versionDir string, format int, settings stepFile) error {
	path := filepath.Join(versionDir, NetworkFile)
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if err := parseStepFile(data, format, settings); err != nil {
		return fmt.Errorf("%s: %w; correct it, or add the model again", path, err)
	}
	return nil
}

func parseStepFile(data []byte, format int, settings stepFile) error {
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return err
	}
	// The format comes first, since another will have keys that this one lacks.
	stated := struct{ Format int }{format}
	switch err := json.Unmarshal(data, &stated); {
	case err != nil:
		return err
	case stated.Format != networkFormat && stated.Format != ClassifierFormat:
		return fmt.Errorf("format is %d, but this version of Gantry reads formats %d and %d", stated.Format, networkFormat, ClassifierFormat)
	case stated.Format != format:
		return fmt.Errorf("format is %d, but %w", stated.Format, errOtherKind)
	}
	strict := json.NewDecoder(bytes.NewReader(data))
	strict.DisallowUnknownFields()
	if err := strict.Decode(settings); err != nil {
		return err
	}
	return settings.Check()
}
