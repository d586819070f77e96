package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

const goFonts = "golang.org/x/image/font/gofont/"

var termsFile = regexp.MustCompile(`(?i)^((un)?licen[cs]e|copying|copyright|notice|patents|edl-v10)([-_][\w-]+|[-_][\w.-]+\d)?(\.(txt|md|rst|mit|bsd|apache|lesser))?$`)

// goPackage is what `go list` says of one.
type goPackage struct {
	ImportPath, Dir, Root string
	Standard              bool
	Module                *struct {
		Path, Version, Dir string
		Main               bool
	}
}

// linked lists the Go code and fonts that go into a program, leaving out the main module's.
func linked(program string) ([]component, error) {
	command := exec.Command("go", "list", "-deps", "-json=ImportPath,Dir,Root,Standard,Module", program)
	command.Stderr = os.Stderr
	output, err := command.Output()
	if err != nil {
		return nil, fmt.Errorf("go list: %w", err)
	}
	files := map[string][]string{}
	for decoder := json.NewDecoder(bytes.NewReader(output)); decoder.More(); {
		var p goPackage
		if err := decoder.Decode(&p); err != nil {
			return nil, fmt.Errorf("go list: %w", err)
		}
		name, root := "Go", p.Root
		if !p.Standard {
			if p.Module == nil || p.Module.Main {
				continue
			}
			name, root = p.Module.Path+" "+p.Module.Version, p.Module.Dir
		}
		found, err := termsAbove(p.Dir, root)
		if err != nil {
			return nil, err
		}
		files[name] = append(files[name], found...)
		if strings.HasPrefix(p.ImportPath, goFonts) {
			files["Go fonts"] = []string{filepath.Join(p.Dir, "..", "ttfs", "README")}
		}
	}
	var components []component
	for _, name := range slices.Sorted(maps.Keys(files)) {
		slices.Sort(files[name])
		components = append(components, component{name, slices.Compact(files[name])})
	}
	return components, nil
}

// termsAbove looks in every folder from dir up to root, as code that a module has borrowed keeps its own licence.
func termsAbove(dir, root string) ([]string, error) {
	var files []string
	for ; strings.HasPrefix(dir, root) && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		entries, err := os.ReadDir(dir)
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			if !entry.IsDir() && termsFile.MatchString(entry.Name()) {
				files = append(files, filepath.Join(dir, entry.Name()))
			}
		}
	}
	return files, nil
}
