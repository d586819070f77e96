package convert

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"text/template"

	"gantry/models"
	"gantry/pipeline/backend/builtin"
	"gantry/pipeline/infer/repository"
)

const (
	configFile = "config.pbtxt"
	modelFile  = "model.onnx"
	labelsFile = "labels.txt"
	keeperFile = "version.txt"

	// maxVersion leaves room for a date and time, such as 202601311530.
	maxVersion = math.MaxInt64 / 1000
)

// suffix is what a member's name adds to the model's.
func suffix(role string) string {
	if role == roleNetwork {
		return ""
	}
	return "_" + role
}

func (a *addition) member(role string) string { return a.name + suffix(role) }

func (a *addition) path(role string, names ...string) string {
	return filepath.Join(a.repository, a.member(role), filepath.Join(names...))
}

func formatVersion(version int64) string { return strconv.FormatInt(version, 10) }

// parseVersion follows Triton, to which "01" and "+1" are no versions.
func parseVersion(name string) (int64, bool) {
	version, err := strconv.ParseInt(name, 10, 64)
	return version, err == nil && version > 0 && formatVersion(version) == name
}

// versions lists those that a member has already.
func (a *addition) versions(role string) ([]int64, error) {
	if info, err := os.Stat(a.path(role)); exists(a.path(role)) && (err != nil || !info.IsDir()) {
		return nil, fmt.Errorf("%s is in the way, and is not a folder; move it, or choose another name", a.path(role))
	}
	entries, err := os.ReadDir(a.path(role))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var versions []int64
	for _, entry := range entries {
		if version, ok := parseVersion(entry.Name()); ok {
			versions = append(versions, version)
		}
	}
	return versions, nil
}

// chooseVersion looks at all the members, since they share one number.
func (a *addition) chooseVersion() error {
	var highest int64
	var taken string
	for _, role := range a.network.kind.roles() {
		versions, err := a.versions(role)
		if err != nil {
			return err
		}
		highest = slices.Max(append(versions, highest))
		if slices.Contains(versions, a.version) && (taken == "" || role == roleNetwork) {
			taken = a.path(role, formatVersion(a.version))
		}
	}
	switch {
	case taken != "":
		return fmt.Errorf("version %d exists already (%s), and a version is never overwritten; leave out --version to add the next one", a.version, taken)
	case a.version == 0 && highest >= maxVersion:
		return fmt.Errorf("version %d has no next one; remove it, or choose a free one with --version", highest)
	case a.version == 0:
		a.version = highest + 1
	}
	return nil
}

// files is everything to write: each member's version, and its config if it has none.
func (a *addition) files() ([]file, error) {
	var files []file
	for _, role := range a.network.kind.roles() {
		if !exists(a.path(role, configFile)) {
			config, err := a.render(role + ".pbtxt")
			if err != nil {
				return nil, err
			}
			files = append(files, file{filepath.Join(a.member(role), configFile), config})
		}
		contents, err := a.versionFiles(role)
		if err != nil {
			return nil, err
		}
		if a.canary && role == roleNetwork {
			contents = append(contents, file{repository.HoldFile, []byte(heldRecord)})
		}
		for _, f := range contents {
			files = append(files, file{filepath.Join(a.member(role), formatVersion(a.version), f.path), f.data})
		}
	}
	return files, nil
}

func (a *addition) versionFiles(role string) ([]file, error) {
	switch role {
	case roleNetwork:
		return a.network.files()
	case rolePipeline:
		text, err := a.render(keeperFile)
		return []file{{keeperFile, text}}, err
	}
	text, err := json.Marshal(a.network.settings())
	return []file{{builtin.NetworkFile, append(text, '\n')}}, err
}

func (n *network) files() ([]file, error) {
	if n.kind == Plain {
		return []file{{modelFile, n.onnx}}, nil
	}
	onnx, err := n.graph.Marshal()
	return []file{{modelFile, onnx}, {labelsFile, []byte(strings.Join(n.labels, "\n") + "\n")}}, err
}

func (a *addition) render(name string) ([]byte, error) {
	path := string(a.network.kind) + "/" + name
	if _, err := fs.Stat(models.Templates(), path); err != nil {
		path = "common/" + name
	}
	parsed, err := template.ParseFS(models.Templates(), path)
	if err != nil {
		return nil, err
	}
	var text bytes.Buffer
	err = parsed.Execute(&text, struct {
		Name, Input, Output string
		FreeBatch           bool
	}{a.name, a.network.input.Name, a.network.output.Name, a.network.freeBatch})
	return text.Bytes(), err
}
