package repository_test

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"gantry/internal/testexecutor"
	"gantry/pipeline/infer"
	"gantry/pipeline/infer/repository"
	"gantry/pipeline/tensor"
)

// site is a repository that changes. Its backend answers 1000x plus the version, and fails on a file named broken.
type site struct {
	*repository.Repository
	t             testing.TB
	dir           string
	tries, copies atomic.Int32
	onLoad        func()
}

const tick = time.Second

func newSite(t testing.TB, options repository.Options, trees ...files) *site {
	t.Helper()
	all := files{}
	for _, tree := range trees {
		maps.Copy(all, tree)
	}
	s := &site{t: t, dir: testexecutor.WriteTree(t, all)}
	options.Dirs, options.Log = append(options.Dirs, s.dir), slog.New(slog.DiscardHandler)
	options.Backends = map[string]infer.Backend{"test": testexecutor.Backend(s.load), "gantry": testexecutor.Backend(s.load)}
	if options.PollInterval == 0 {
		options.PollInterval = tick
	}
	var err error
	s.Repository, err = repository.Open(t.Context(), options)
	s.ok(err)
	t.Cleanup(func() {
		s.ok(s.Close())
		s.expectCopies(0)
	})
	return s
}

type countedExecutor struct {
	testexecutor.Executor
	copies *atomic.Int32
}

func (e *countedExecutor) Close() error {
	e.copies.Add(-1)
	return nil
}

func (s *site) load(spec infer.Spec) (infer.Executor, error) {
	s.tries.Add(1)
	if s.onLoad != nil {
		s.onLoad()
	}
	if _, err := os.Stat(filepath.Join(spec.Dir, "broken")); err == nil {
		return nil, errors.New("cut off")
	}
	info := func(name string) []infer.TensorInfo {
		return []infer.TensorInfo{{Name: name, Type: tensor.Int32, Shape: []int64{-1, 1, 1}}}
	}
	e := &countedExecutor{copies: &s.copies}
	e.Description = infer.Description{Inputs: info("x"), Outputs: info("y"), Instances: 1}
	version, _ := strconv.Atoi(filepath.Base(spec.Dir))
	e.Answer = func(request *infer.Request) infer.Result {
		return infer.Result{Outputs: infer.Tensors{"y": scalar(1000*tensor.Values[int32](request.Inputs["x"])[0] + int32(version))}}
	}
	s.copies.Add(1)
	return e, nil
}

func (s *site) ok(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

// write makes a folder for a path that ends in a slash.
func (s *site) write(path, text string) {
	folder, name := filepath.Split(path)
	s.ok(os.MkdirAll(filepath.Join(s.dir, folder), 0o755))
	if name != "" {
		s.ok(os.WriteFile(filepath.Join(s.dir, path), []byte(text), 0o644))
	}
}

func (s *site) remove(path string) { s.ok(os.RemoveAll(filepath.Join(s.dir, path))) }

func (s *site) reload(name string) error { return s.Load(s.t.Context(), name, repository.Override{}) }

// polls lets several pass, in a synctest bubble.
func (s *site) polls() {
	time.Sleep(6 * tick)
	synctest.Wait()
}

func (s *site) ask(name string, sequence infer.Sequence) (int32, error) {
	m, err := s.Acquire(name, 0)
	if err != nil {
		return 0, err
	}
	defer m.Release()
	outputs, err := m.Infer(s.t.Context(), &infer.Request{Inputs: infer.Tensors{"x": scalar(0)}, Sequence: sequence})
	if err != nil {
		return 0, err
	}
	defer outputs.Release()
	return tensor.Values[int32](outputs["y"])[0], nil
}

func (s *site) expect(name string, want int32) {
	s.t.Helper()
	if got, err := s.ask(name, infer.Sequence{}); err != nil || got != want {
		s.t.Errorf("%s answered %d, %v; want %d", name, got, err, want)
	}
}

func (s *site) expectCopies(want int32) {
	s.t.Helper()
	if got := s.copies.Load(); got != want {
		s.t.Errorf("%d copies are open, want %d", got, want)
	}
}

func (s *site) expectIndex(want string) {
	s.t.Helper()
	synctest.Wait()
	index, err := s.Index(false)
	s.ok(err)
	var lines []string
	for _, e := range index {
		reason := e.Reason[strings.LastIndex(e.Reason, ":")+1:]
		lines = append(lines, strings.Join(strings.Fields(fmt.Sprint(e.Name, " ", e.Version, " ", e.State, " ", reason)), " "))
	}
	if got := strings.Join(lines, ", "); got != want {
		s.t.Errorf("the index is %q, want %q", got, want)
	}
}

func inBubble(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

// pair is the ensemble ab of the models a and b.
func pair() []files {
	return []files{model("a", plain, "1"), model("b", plain, "1"), model("ab", chain("a", -1, "b"), "1")}
}
