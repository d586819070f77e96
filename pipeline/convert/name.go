package convert

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

const maxNameLength = 100

// A name goes into paths, URLs, config.pbtxt and "name:version" unquoted.
var (
	validName   = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]*$`)
	notForNames = regexp.MustCompile(`[^A-Za-z0-9._-]+`)
)

func checkName(name string) error {
	if len(name) > maxNameLength {
		return fmt.Errorf("the model name has %d characters; choose one of at most %d", len(name), maxNameLength)
	}
	if !validName.MatchString(name) {
		return fmt.Errorf("%q cannot name a model; start with a letter or digit, and use only A-Z, a-z, 0-9, '.', '_' and '-'", name)
	}
	if ending := reservedSuffix(name); ending != "" {
		return fmt.Errorf("%q cannot name a model, because it is a part of the model %q; choose a name that does not end in %s",
			name, name[:len(name)-len(ending)], ending)
	}
	return nil
}

func reservedSuffix(name string) string {
	for _, role := range append(Detector.roles(), Classifier.ownSteps()...) {
		if role != roleNetwork && strings.HasSuffix(name, suffix(role)) {
			return suffix(role)
		}
	}
	return ""
}

// defaultName is the source's own name, made valid. A file called "model" says nothing, so its folder names it, or
// the folder above a version's.
func defaultName(source string) string {
	info, err := os.Stat(source)
	isFolder := err == nil && info.IsDir()
	if absolute, err := filepath.Abs(source); err == nil {
		source = absolute
	}
	name := filepath.Base(source)
	extensions := []string{".pt", ".pth", ".onnx", ".safetensors", ".bin", ".zip"}
	if extension := filepath.Ext(name); !isFolder && slices.Contains(extensions, strings.ToLower(extension)) {
		name = strings.TrimSuffix(name, extension)
	}
	if !isFolder && name == "model" {
		folder := filepath.Dir(source)
		if _, isVersion := parseVersion(filepath.Base(folder)); isVersion {
			folder = filepath.Dir(folder)
		}
		name = filepath.Base(folder)
	}
	name = strings.Trim(notForNames.ReplaceAllString(name, "_"), "._-")
	name = name[:min(len(name), maxNameLength)]
	if ending := reservedSuffix(name); ending != "" {
		name = strings.TrimSuffix(name, ending) + "-" + ending[1:]
	}
	if name == "" {
		return "model"
	}
	return name
}
