// Package importrules_test keeps the packages in their layers. It reads the source, so build tags hide nothing.
package importrules_test

import (
	"go/parser"
	"go/token"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"gantry/internal/testenv"
)

// rule says that the packages under from, but for those under except, must not depend on those under forbidden.
// Paths that start with gantry/ are ours.
type rule struct {
	reason          string
	from, except    []string
	forbidden, save []string // save lists the exceptions to forbidden
	// direct looks only at a package's own imports, and not at theirs.
	direct bool
}

var rules = []rule{
	{
		reason: "imports run appliance -> pipeline -> capture, never back",
		from:   []string{"gantry/pipeline", "gantry/capture", "gantry/models", "gantry/internal"}, forbidden: []string{"gantry/appliance"},
	},
	{
		reason: "imports run appliance -> pipeline -> capture, never back",
		from:   []string{"gantry/capture"}, forbidden: []string{"gantry/pipeline"},
	},
	{
		reason:    "infer knows no camera, YOLO or wire format",
		from:      []string{"gantry/pipeline/infer", "gantry/pipeline/tensor"},
		forbidden: []string{"gantry", "net/http", "google.golang.org/grpc"},
		save: []string{"gantry/pipeline/infer", "gantry/pipeline/tensor", "gantry/internal/tritonpb/configpb",
			"gantry/internal/textfile", "gantry/internal/spelling"},
	},
	{
		reason: "only the repository reads config.pbtxt",
		from:   []string{"gantry/pipeline/infer"}, except: []string{"gantry/pipeline/infer/repository"},
		forbidden: []string{"google.golang.org/protobuf"},
	},
	{
		reason: "cgo belongs under native",
		from:   []string{"gantry"}, except: []string{"gantry/pipeline/internal/native"}, forbidden: []string{"C"}, direct: true,
	},
}

// graph is the imports of each of our packages, without its tests.
type graph map[string][]string

func under(name string, roots []string) bool {
	return slices.ContainsFunc(roots, func(root string) bool { return name == root || strings.HasPrefix(name, root+"/") })
}

// breach returns a chain of imports from name to something forbidden, or nil.
func (r rule) breach(g graph, name string, seen map[string]bool) []string {
	for _, imported := range g[name] {
		if under(imported, r.forbidden) && !under(imported, r.save) {
			return []string{name, imported}
		}
		if !r.direct && !seen[imported] {
			seen[imported] = true
			if chain := r.breach(g, imported, seen); chain != nil {
				return append([]string{name}, chain...)
			}
		}
	}
	return nil
}

func breaches(g graph) []string {
	var found []string
	for _, r := range rules {
		for name := range g {
			if !under(name, r.from) || under(name, r.except) {
				continue
			}
			if chain := r.breach(g, name, map[string]bool{}); chain != nil {
				found = append(found, strings.Join(chain, " -> ")+": "+r.reason)
			}
		}
	}
	return found
}

func readGraph(root string) (graph, error) {
	g := graph{}
	return g, filepath.WalkDir(root, func(file string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && file != root && (entry.Name()[0] == '.' || entry.Name() == "testdata"):
			return filepath.SkipDir
		case entry.IsDir() || !strings.HasSuffix(file, ".go") || strings.HasSuffix(file, "_test.go"):
			return nil
		}
		source, err := parser.ParseFile(token.NewFileSet(), file, nil, parser.ImportsOnly)
		if err != nil {
			return err
		}
		name := path.Join("gantry", strings.TrimPrefix(filepath.Dir(file), root))
		for _, spec := range source.Imports {
			imported, _ := strconv.Unquote(spec.Path.Value) // the parser has checked it
			g[name] = append(g[name], imported)
		}
		return nil
	})
}

func TestImportsFollowTheRules(t *testing.T) {
	g, err := readGraph(filepath.Clean(testenv.Root()))
	if err != nil {
		t.Fatal(err)
	}
	if !slices.Contains(g["gantry/pipeline/infer"], "gantry/pipeline/tensor") {
		t.Fatal("the source tree was not read")
	}
	for _, breach := range breaches(g) {
		t.Error(breach)
	}
}

func TestEachKindOfBreachIsFound(t *testing.T) {
	for _, g := range []graph{
		{"gantry/pipeline/decode": {"gantry/appliance/internal/config"}},
		{"gantry/capture/rtsp": {"gantry/internal/helper"}, "gantry/internal/helper": {"gantry/pipeline/tensor"}},
		{"gantry/pipeline/infer": {"gantry/pipeline/vision"}},
		{"gantry/pipeline/infer": {"gantry/capture"}},
		{"gantry/pipeline/infer": {"google.golang.org/protobuf/proto"}},
		{"gantry/pipeline/infer/repository": {"gantry/internal/tritonpb"}},
		{"gantry/pipeline/backend/cuda": {"C"}},
	} {
		if found := breaches(g); len(found) != 1 {
			t.Errorf("%v gives %q, want one breach", g, found)
		}
	}
}
