//go:build peers

package peers

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"gantry/appliance/internal/testbroker"
)

func TestCompareAnswers(t *testing.T) {
	c := comparison{shown: map[string]int{}}
	t.Run("default", func(t *testing.T) {
		c.start(t, everyModel)
		c.compare(t, statistics(), describing(), jsonInference(), binaryInference(t), grpcInference(), sequences(), generation(), sharedMemory(t))
	})
	t.Run("explicit", func(t *testing.T) {
		c.start(t, []model{negate, addSub, twice, plus}, "--model-control-mode=explicit", "--load-model=negate",
			"--http-restricted-api=statistics:key=open", "--grpc-restricted-protocol=statistics:key=open")
		c.compare(t, control())
	})
	for _, d := range differences {
		if c.shown[d.name] == 0 {
			t.Errorf("no request shows the difference %q", d.name)
		}
	}
	t.Logf("%d requests; answers with each difference: %v", c.sent, c.shown)
}

func TestManualListsTheDifferences(t *testing.T) {
	manual, err := os.ReadFile("../../docs/triton.md")
	check(t, err)
	_, section, _ := strings.Cut(string(manual), "### In answers\n")
	section, _, _ = strings.Cut(section, "\n#")
	var listed, allowed []string
	for _, row := range regexp.MustCompile(`(?m)^\| \*\*(.+?)\*\* \|`).FindAllStringSubmatch(section, -1) {
		listed = append(listed, row[1])
	}
	for _, d := range differences {
		allowed = append(allowed, d.name)
	}
	if !slices.Equal(listed, allowed) {
		t.Errorf("docs/triton.md lists\n%q\nand the comparison allows\n%q", listed, allowed)
	}
}

type comparison struct {
	gantry, triton *server
	sent           int
	shown          map[string]int // by a difference's name
}

func (c *comparison) start(t *testing.T, models []model, flags ...string) {
	c.gantry, c.triton = startGantry(t, models, flags...), startTriton(t, models, flags...)
}

func (c *comparison) compare(t *testing.T, tables ...[]request) {
	for _, r := range slices.Concat(tables...) {
		c.sent++
		gantry, triton := c.gantry.send(t, r), c.triton.send(t, r)
		if strings.HasSuffix(strings.ToLower(r.target), "unload") {
			c.gantry.awaitUnloading(t)
			c.triton.awaitUnloading(t)
		}
		shown, faults := judge(r, flatten(gantry), flatten(triton))
		for name := range shown {
			c.shown[name]++
		}
		if len(faults) > 0 {
			t.Errorf("%s %s %q %.400q\n%s", r.method, r.target, r.headers, r.body, strings.Join(faults, "\n"))
		}
	}
}

// An unload answers before it is done.
func (s *server) awaitUnloading(t *testing.T) {
	time.Sleep(100 * time.Millisecond) // Triton marks an ensemble's members only after it has answered
	testbroker.Eventually(t, "the end of an unload", func() bool {
		return !strings.Contains(fmt.Sprint(s.send(t, post("/v2/repository/index", ""))), "UNLOADING")
	})
}

// judge returns the allowed differences that two answers show, and describes the others.
func judge(r request, gantry, triton leaves) (shown map[string]bool, faults []string) {
	shown = map[string]bool{}
	either := maps.Clone(gantry)
	maps.Copy(either, triton)
	for _, path := range slices.Sorted(maps.Keys(either)) {
		if gantry[path] == triton[path] {
			continue
		}
		i := slices.IndexFunc(differences, func(d difference) bool {
			return (d.anywhere || d.name == r.excuse) && d.covers(r, path, gantry, triton)
		})
		if i < 0 {
			faults = append(faults, fmt.Sprintf("%s: Gantry %s, Triton %s", path, gantry[path], triton[path]))
		} else {
			shown[differences[i].name] = true
		}
	}
	if r.excuse != "" && !shown[r.excuse] {
		faults = append(faults, fmt.Sprintf("the answers no longer differ in %q", r.excuse))
	}
	return shown, faults
}

// leaves holds each value of an answer as JSON, by a path such as .body.outputs.0.name.
type leaves map[string]string

func flatten(a answer) leaves {
	flat := leaves{}
	flat.add("", map[string]any(a))
	return flat
}

func (flat leaves) add(path string, value any) {
	count := len(flat)
	switch v := value.(type) {
	case map[string]any:
		sortOutputs(v)
		for key, member := range v {
			flat.add(path+"."+key, member)
		}
	case []any:
		for i, element := range v {
			flat.add(fmt.Sprint(path, ".", i), element)
		}
	case json.Number:
		if number, err := v.Float64(); err == nil && strings.Contains(v.String(), "e") {
			value = number // 1e+300 is 1e300
		}
	case string:
		value = backendNames.Replace(v)
		if v == "" && strings.HasSuffix(path, ".platform") {
			value = "python" // which has no platform's name
		}
	}
	if len(flat) == count {
		text, _ := json.Marshal(value) // it was decoded from JSON
		flat[path] = string(text)
	}
}

// The two forms of a model name different backends, which is no difference between the servers.
var backendNames = strings.NewReplacer("onnxruntime_onnx", "python", "onnxruntime", "python", "model.onnx", "model.py")

// sortOutputs orders a response's outputs by name, as clients look them up, and their raw contents with them.
func sortOutputs(response map[string]any) {
	outputs, _ := response["outputs"].([]any)
	if response["model_name"] == nil {
		return
	}
	raw, _ := response["raw_output_contents"].([]any)
	if len(raw) == len(outputs) {
		for i, contents := range raw {
			outputs[i].(map[string]any)["raw"] = contents
		}
		delete(response, "raw_output_contents")
	}
	slices.SortStableFunc(outputs, func(a, b any) int {
		return strings.Compare(fmt.Sprint(a.(map[string]any)["name"]), fmt.Sprint(b.(map[string]any)["name"]))
	})
}
