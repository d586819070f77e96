package repository_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"gantry/internal/testexecutor"
	"gantry/pipeline/infer"
	"gantry/pipeline/infer/repository"
	"gantry/pipeline/tensor"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type files = map[string]string

// opened is a repository whose one backend, under two names, appends the model's version as a digit to x.
type opened struct {
	*repository.Repository
	t     *testing.T
	dir   string
	log   strings.Builder
	specs []infer.Spec
}

func open(t *testing.T, trees ...files) *opened {
	t.Helper()
	all := files{}
	for _, tree := range trees {
		maps.Copy(all, tree)
	}
	o := &opened{t: t, dir: testexecutor.WriteTree(t, all)}
	var err error
	if o.Repository, err = repository.Open(t.Context(), repository.Options{Dirs: []string{o.dir}, Backends: o.backends(), Log: slog.New(slog.NewTextHandler(&o.log, nil))}); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := o.Close(); err != nil {
			t.Error(err)
		}
	})
	return o
}

func (o *opened) backends() map[string]infer.Backend {
	backend := testexecutor.Backend(o.load)
	return map[string]infer.Backend{"test": backend, "onnxruntime": backend}
}

func (o *opened) load(spec infer.Spec) (infer.Executor, error) {
	o.specs = append(o.specs, spec)
	switch fault, _ := os.ReadFile(filepath.Join(spec.Dir, "fault")); string(fault) {
	case "error":
		return nil, errors.New("the weights are cut off")
	case "panic":
		panic("index out of range")
	}
	info := func(name string) infer.TensorInfo {
		return infer.TensorInfo{Name: name, Type: tensor.Int32, Shape: []int64{-1, -1, 1}}
	}
	executor := &testexecutor.Executor{Description: infer.Description{
		Inputs: []infer.TensorInfo{info("x")}, Outputs: []infer.TensorInfo{info("y"), info("z")}, Instances: 4,
	}}
	version, _ := strconv.Atoi(filepath.Base(spec.Dir))
	executor.Answer = func(request *infer.Request) infer.Result {
		value := 10*tensor.Values[int32](request.Inputs["x"])[0] + int32(version)
		return infer.Result{Outputs: infer.Tensors{"y": scalar(value), "z": scalar(0)}}
	}
	o.t.Cleanup(func() {
		_ = o.Close() // this may run before the cleanup of open, which then has nothing to do
		if closes := executor.Closes.Load(); closes != 1 {
			o.t.Errorf("%s was closed %d times", spec.Dir, closes)
		}
	})
	return executor, nil
}

func scalar(value int32) *tensor.Tensor {
	t, err := tensor.New(tensor.NewPool(nil), tensor.Int32, 1, 1, 1)
	if err != nil {
		panic(err)
	}
	tensor.Values[int32](t)[0] = value
	return t
}

func (o *opened) must(model *repository.Model, err error) *repository.Model {
	o.t.Helper()
	if err != nil {
		o.t.Fatal(err)
	}
	return model
}

// expectVersions checks, by its answer, which versions a model ran: a digit for each step.
func (o *opened) expectVersions(model *repository.Model, want int32) {
	o.t.Helper()
	outputs, err := model.Infer(o.t.Context(), &infer.Request{Inputs: infer.Tensors{"x": scalar(0)}})
	if err != nil {
		o.t.Fatal(err)
	}
	defer outputs.Release()
	if got := tensor.Values[int32](outputs["y"])[0]; got != want {
		o.t.Errorf("%s ran versions %d, want %d", model.Name(), got, want)
	}
}

func (o *opened) expectLoaded(want string) {
	o.t.Helper()
	var names []string
	for _, model := range o.Models() {
		names = append(names, fmt.Sprintf("%s:%d", model.Name(), model.Version()))
	}
	if got := strings.Join(names, " "); got != want {
		o.t.Errorf("loaded %q, want %q", got, want)
	}
}

func expectError(t *testing.T, err, kind error, text string) {
	t.Helper()
	if err == nil || kind != nil && !errors.Is(err, kind) || !strings.Contains(err.Error(), text) {
		t.Errorf("got error %v, want kind %v with %q", err, kind, text)
	}
}

func model(name, config string, versions ...string) files {
	tree := files{name + "/config.pbtxt": config}
	for _, version := range versions {
		tree[name+"/"+version+"/"] = ""
	}
	return tree
}

const plain = `backend: "test"`

// chain is the config of an ensemble of two steps. The second is on line 6.
func chain(first string, firstVersion int, second string) string {
	return fmt.Sprintf(`platform: "ensemble"
input { name: "x" data_type: TYPE_INT32 dims: [1, 1, 1] }
output { name: "y" data_type: TYPE_INT32 dims: [1, 1, 1] }
ensemble_scheduling { step [
  { model_name: %q model_version: %d input_map { key: "x" value: "x" } output_map { key: "y" value: "between" } },
  { model_name: %q model_version: -1 input_map { key: "x" value: "between" } output_map { key: "y" value: "y" } }
] }`, first, firstVersion, second)
}

func TestVersionsAreChosenByPolicy(t *testing.T) {
	o := open(t,
		model("latest", plain, "2", "10", "011", "+12", "0", "new", ".13"),
		model("all", plain+` version_policy { all {} }`, "1", "3"),
		model("two", plain+` version_policy { latest { num_versions: 2 } }`, "1", "2", "3"),
		model("some", plain+` version_policy { specific { versions: [1, 7] } }`, "1", "2"),
		model(".staging", "half written", "1"), files{"README": "", "lost+found/": "", "latest/99": "a file"})
	o.expectLoaded("all:1 all:3 latest:10 some:1 two:2 two:3")
	o.expectVersions(o.must(o.Model("all", 0)), 3)
	o.expectVersions(o.must(o.Model("all", 1)), 1)
	if o.Err() != nil || !strings.Contains(o.log.String(), "version 7 has no folder") {
		t.Errorf("got %v, and the log:\n%s", o.Err(), &o.log)
	}
	_, err := o.Model("latest", 2)
	expectError(t, err, infer.ErrNotFound, "version 2 is not loaded; the latest is 10")
	_, err = o.Model("../latest", 0)
	expectError(t, err, infer.ErrNotFound, "the repository has all, latest")
}

func TestBrokenModelSparesTheRest(t *testing.T) {
	o := open(t, model("good", plain, "1"), model("cut", plain, "1", "2"), model("wild", plain, "1"), model("empty", plain),
		files{"cut/2/fault": "error", "wild/1/fault": "panic", "notepad/config.pbtxt.txt": plain, "notepad/1/": ""},
		model("on_cut", chain("good", -1, "cut"), "1"), model("on_nothing", chain("good", -1, "absent"), "1"),
		model("on_itself", chain("good", -1, "on_itself"), "1"), model("on_old", chain("good", 4, "good"), "1"))
	o.expectLoaded("good:1")
	for name, reason := range map[string]string{
		"cut": "backend test: the weights are cut off", "wild": "index out of range", "empty": "has no version folder",
		"notepad": "must be named config.pbtxt", "on_cut": "config.pbtxt:6: step 'cut': backend test: the weights",
		"on_nothing": "'absent' is not found", "on_itself": "on_itself -> on_itself", "on_old": "has no version 4; it has [1]",
	} {
		_, err := o.Model(name, 0)
		expectError(t, err, infer.ErrNotFound, reason)
		expectError(t, o.Err(), nil, reason)
		if !strings.Contains(o.log.String(), `msg="model not loaded" model=`+name+" ") {
			t.Errorf("%s is not in the log", name)
		}
	}
	_, err := o.Model("cut", 2)
	expectError(t, err, infer.ErrUnavailable, "cut off")
	o.expectVersions(o.must(o.Pin(t.Context(), "cut", 1)), 1)
}

func TestPinLoadsEveryMemberAtOneVersion(t *testing.T) {
	o := open(t, model("a", plain, "1", "2", "3"), model("b", plain, "1", "2", "3"), model("both", chain("a", -1, "b"), "1", "2", "3"),
		model("held", chain("a", 1, "b"), "3"),
		files{"b/1/labels.txt": "old\n", "b/3/labels.txt": "new\n", "b/2/fault": "error"})
	latest, old := o.must(o.Model("both", 0)), o.must(o.Pin(t.Context(), "both", 1))
	o.expectVersions(latest, 33)
	o.expectVersions(old, 11)
	o.expectVersions(o.must(o.Pin(t.Context(), "held", 3)), 33)
	o.expectVersions(o.must(o.Model("held", 0)), 13)
	if latest.Labels()[0] != "new" || old.Labels()[0] != "old" || old.Steps()[1].Dir() != filepath.Join(o.dir, "b", "1") {
		t.Errorf("labels are %v and %v, and the old step is in %s", latest.Labels(), old.Labels(), old.Steps()[1].Dir())
	}
	if o.must(o.Pin(t.Context(), "both", 3)) != latest || o.must(o.Pin(t.Context(), "both", 1)) != old ||
		o.must(o.Model("both", 1)) != old || o.must(o.Model("both", 0)) != latest || len(o.specs) != 4 {
		t.Errorf("a model was loaded twice, or Pin changed the latest; %d loads", len(o.specs))
	}
	o.expectLoaded("a:1 a:3 b:1 b:3 both:1 both:3 held:3")
	_, err := o.Pin(t.Context(), "both", 2)
	expectError(t, err, nil, "cut off")
	_, err = o.Pin(t.Context(), "both", 9)
	expectError(t, err, infer.ErrNotFound, "has no version 9; it has [1 2 3]")
	if err := o.Err(); err != nil {
		t.Errorf("a failed Pin made the repository unready: %v", err)
	}
}

func TestLabelsAreFoundInOrder(t *testing.T) {
	const named = plain + ` output { name: "y" label_filename: "names.txt" }`
	o := open(t, model("version", named, "1"), model("named", named, "1"), model("folder", plain, "1"), model("none", plain, "1"),
		files{
			"version/1/labels.txt": "\uFEFFhard hat \r\n\r\nTür\r\n\r\n", "version/names.txt": "no",
			"named/names.txt": "Tür", "named/labels.txt": "no", "folder/labels.txt": "\xff\xfea\x00\r\x00\n\x00b\x00",
		})
	for name, want := range map[string][]string{"version": {"hard hat", "", "Tür", ""}, "named": {"Tür"}, "folder": {"a", "b"}, "none": nil} {
		if got := o.must(o.Model(name, 0)).Labels(); !slices.Equal(got, want) {
			t.Errorf("%s has labels %q, want %q", name, got, want)
		}
	}
}

func TestReadLabelsAgreesWithLoading(t *testing.T) {
	o := open(t, model("a", plain, "1", "2"), model("b", plain, "1", "2"), model("held", chain("a", 1, "b"), "2"),
		model("loop", chain("a", -1, "loop"), "1"), model("lacking", chain("a", -1, "gone"), "1"),
		files{"a/1/labels.txt": "old\n", "a/2/labels.txt": "new\n"})
	for version, want := range map[int64][]string{0: {"old"}, 2: {"new"}} {
		got, err := repository.ReadLabels(o.dir, "held", version)
		if loaded := o.must(o.Pin(t.Context(), "held", version)).Labels(); !slices.Equal(got, want) || !slices.Equal(loaded, want) {
			t.Errorf("version %d: read %q, %v and loaded %q, want %q", version, got, err, loaded, want)
		}
	}
	for name, want := range map[string]string{"loop": "loop -> loop", "lacking": "step 'gone'"} {
		_, err := repository.ReadLabels(o.dir, name, 0)
		expectError(t, err, nil, want)
	}
}

func TestClosedRepositoryRefusesWork(t *testing.T) {
	o := open(t, model("m", plain, "1"))
	m := o.must(o.Model("m", 0))
	if err := o.Close(); err != nil {
		t.Fatal(err)
	}
	_, inferErr := m.Infer(t.Context(), &infer.Request{Inputs: infer.Tensors{"x": scalar(0)}})
	_, modelErr := o.Model("m", 0)
	_, pinErr := o.Pin(t.Context(), "m", 1)
	for _, err := range []error{inferErr, modelErr, pinErr, o.Err()} {
		expectError(t, err, infer.ErrUnavailable, "")
	}
}

func TestOpenFailsOnlyForItsFolderOrContext(t *testing.T) {
	log := slog.New(slog.DiscardHandler)
	_, err := repository.Open(t.Context(), repository.Options{Dirs: []string{filepath.Join(t.TempDir(), "absent")}, Backends: nil, Log: log})
	expectError(t, err, os.ErrNotExist, "model repository")

	ctx, cancel := context.WithCancel(t.Context())
	executor := &testexecutor.Executor{}
	interrupted := testexecutor.Backend(func(infer.Spec) (infer.Executor, error) {
		cancel()
		return executor, nil
	})
	_, err = repository.Open(ctx, repository.Options{Dirs: []string{testexecutor.WriteTree(t, model("m", plain, "1"))}, Backends: map[string]infer.Backend{"test": interrupted}, Log: log})
	expectError(t, err, context.Canceled, "")
	if executor.Closes.Load() != 1 {
		t.Error("what was loaded before the interruption stays open")
	}
}
