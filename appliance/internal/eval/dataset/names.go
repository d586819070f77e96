package dataset

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"

	"gantry/internal/textfile"
	"gantry/internal/textfile/labelfile"
)

const maxYAMLBytes = 1 << 20

var namesKey = regexp.MustCompile(`(?m)^\s*["']?names["']?\s*:`)

// classNames is a file that says what the class ids of YOLO labels stand for.
type classNames struct {
	path  string
	names []string
	// keypoints follow the box in each row.
	keypoints bool
	// classes has the set's class for each id, once a label has used this file.
	classes []int
}

// namesByFolder has a key for the folder of each label file. Either every value is nil, or none is.
func namesByFolder(paired []string, root, given string) (_ map[string]*classNames, err error) {
	var first *classNames
	if given != "" {
		if first, err = readNames(given); err != nil {
			return nil, err
		}
	}
	byFolder, searched := map[string]*classNames{}, map[string]*classNames{}
	for _, path := range paired {
		dir := filepath.Dir(path)
		if _, done := byFolder[dir]; done || path == "" {
			continue
		}
		if byFolder[dir] = nil; given == "" {
			if byFolder[dir], err = findNames(dir, root, searched); err != nil {
				return nil, err
			}
			first = cmp.Or(first, byFolder[dir])
		}
	}
	for dir, names := range byFolder {
		byFolder[dir] = cmp.Or(names, first)
	}
	return byFolder, nil
}

// findNames looks upwards, but past the root only out of folders such as labels and val, so as to stay in the data set.
func findNames(dir, root string, searched map[string]*classNames) (_ *classNames, err error) {
	for outside := false; ; dir = filepath.Join(dir, "..") {
		if _, done := searched[dir]; !done {
			if searched[dir], err = namesIn(dir); err != nil {
				return nil, err
			}
		}
		whole, err := filepath.Abs(dir)
		outside = outside || dir == filepath.Clean(root)
		name, parent := filepath.Base(whole), filepath.Base(filepath.Dir(whole))
		inner := isTreeName(name) || isTreeName(parent) || splitFolder.MatchString(name) || name == "obj_train_data"
		if err != nil || searched[dir] != nil || outside && !inner {
			return searched[dir], err
		}
	}
}

func namesIn(dir string) (found *classNames, err error) {
	entries, _ := os.ReadDir(dir) // a folder above the labels need not be ours to read
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		if !isNamesFile(path) {
			continue
		}
		names, err := readNames(path)
		if err != nil {
			return nil, err
		}
		if found != nil && !slices.Equal(found.names, names.names) {
			return nil, fmt.Errorf("%s and %s name the classes differently; choose one with --names", found.path, path)
		}
		if found == nil || names.keypoints {
			found = names
		}
	}
	return found, nil
}

func isNamesFile(path string) bool {
	name := fold(filepath.Base(path))
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || strings.HasPrefix(name, ".") {
		return false
	}
	if name != "data.yaml" && hasExtension(path, ".yaml", ".yml") {
		data, _ := textfile.Bytes(path, maxYAMLBytes) // one that cannot be read shows no key
		return namesKey.MatchString(textfile.Decode(data))
	}
	return name == "data.yaml" || name == "classes.txt" || name == "labels.txt" || hasExtension(path, ".names", ".labels")
}

func readNames(path string) (names *classNames, err error) {
	names = &classNames{path: path}
	if hasExtension(path, ".yaml", ".yml") {
		err = names.readYAML()
	} else {
		names.names, err = labelfile.Read(path)
	}
	for len(names.names) > 0 && names.names[len(names.names)-1] == "" {
		names.names = names.names[:len(names.names)-1]
	}
	if err == nil && (len(names.names) == 0 || len(names.names) > maxClasses) {
		err = fmt.Errorf("%s names %d classes, needs 1 to %d: a line for each, or in YAML a list under names", path, len(names.names), maxClasses)
	}
	return names, err
}

// readYAML takes names as they are written, since a class may be called 007 or no.
func (n *classNames) readYAML() error {
	text, err := textfile.ReadLoosely(n.path, maxYAMLBytes)
	if err != nil {
		return err
	}
	var document struct {
		Names     ast.Node `yaml:"names"`
		Keypoints ast.Node `yaml:"kpt_shape"`
	}
	err = yaml.Unmarshal([]byte(text), &document)
	if fault, ok := errors.AsType[yaml.Error](err); ok && fault.GetToken() != nil {
		return fmt.Errorf("%s:%d: %s", n.path, fault.GetToken().Position.Line, fault.GetMessage())
	} else if err != nil {
		return fmt.Errorf("%s: %w", n.path, err)
	}
	n.keypoints = document.Keypoints != nil
	switch names := document.Names.(type) {
	case nil:
	case *ast.SequenceNode:
		for i := 0; i < len(names.Values) && err == nil; i++ {
			err = n.set(strconv.Itoa(i), names.Values[i])
		}
	case ast.MapNode:
		for each := names.MapRange(); err == nil && each.Next(); {
			err = n.set(each.Key().GetToken().Value, each.Value())
		}
	default:
		err = n.faultAt(names, "names must be a list, or a map from class ids")
	}
	return err
}

func (n *classNames) set(key string, value ast.Node) error {
	class, err := strconv.Atoi(key)
	if _, scalar := value.(ast.ScalarNode); !scalar || err != nil || class < 0 || class >= maxClasses {
		return n.faultAt(value, "each of the names must be text, under a class id from 0")
	}
	name := strings.TrimSpace(value.GetToken().Value)
	if value.Type() == ast.NullType {
		name = ""
	}
	if strings.ContainsRune(name, textfile.Unreadable) {
		return n.faultAt(value, textfile.NotUTF8)
	}
	n.names = append(n.names, make([]string, max(class+1-len(n.names), 0))...)
	n.names[class] = name
	return nil
}

func (n *classNames) faultAt(node ast.Node, problem string) error {
	return fmt.Errorf("%s:%d: %s", n.path, node.GetToken().Position.Line, problem)
}
