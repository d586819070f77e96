package engines

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"

	"gantry/internal/testenv"
	"gantry/pipeline/infer"
	"gantry/pipeline/tensor"
)

// fakeEngine loads every model but the one it refuses, and notes what it is asked in events.
type fakeEngine struct {
	name, refuses string
	events        *[]string
}

func (e fakeEngine) note(event string) { *e.events = append(*e.events, e.name+" "+event) }

func (e fakeEngine) Load(_ context.Context, spec infer.Spec) (infer.Executor, error) {
	if spec.Name == e.refuses {
		return nil, errors.New("no operator Erf")
	}
	e.note(spec.Name)
	return fakeExecutor{}, nil
}

type fakeExecutor struct{ infer.Executor }

func (fakeExecutor) Describe() infer.Description { return infer.Description{} }

func (e fakeEngine) Allocator() tensor.Allocator       { return e }
func (e fakeEngine) Allocate(size int) ([]byte, error) { return make([]byte, size), nil }
func (e fakeEngine) Free([]byte)                       { e.note("frees") }
func (e fakeEngine) Close() error                      { e.note("closes"); return nil }

func TestChoiceOfEngine(t *testing.T) {
	noGPU, noRuntime := errors.New("no driver"), errors.New("no runtime")
	for name, c := range map[string]struct {
		engine         string
		gpuErr, cpuErr error
		events, log    string
		err            string
	}{
		"auto moves one model on": {Auto, nil, nil, "cuda yolo,cpu detr,cuda frees,cuda closes,cpu closes", "WARN.*no operator Erf", ""},
		"auto without a GPU":      {"", noGPU, nil, "cpu yolo,cpu detr,cpu closes", "INFO.*no driver", ""},
		"auto without a runtime":  {Auto, nil, noRuntime, "cuda yolo,cuda frees,cuda closes", "INFO.*no runtime", "no operator Erf"},
		"auto with neither":       {Auto, noGPU, noRuntime, "", "", "cpu: no runtime; cuda: no driver"},
		"cuda never moves on":     {CUDA, nil, nil, "cuda yolo,cuda frees,cuda closes", "", "engine cuda: no operator Erf"},
		"cuda without a GPU":      {CUDA, noGPU, nil, "", "", "engine cuda: no driver"},
		"cpu leaves the GPU":      {CPU, nil, nil, "cpu yolo,cpu detr,cpu closes", "", ""},
		"cpu without a runtime":   {CPU, nil, noRuntime, "", "", "engine cpu: no runtime"},
		"unknown":                 {"gpu", nil, nil, "", "", "choose one of auto, cuda, cpu"},
	} {
		t.Run(name, func(t *testing.T) {
			var events []string
			var log bytes.Buffer
			set, err := open(c.engine, slog.New(slog.NewTextHandler(&log, nil)), openers{
				cuda: func() (gpu, error) { return fakeEngine{CUDA, "detr", &events}, c.gpuErr },
				cpu:  func(*tensor.Pool) (infer.Backend, error) { return fakeEngine{CPU, "", &events}, c.cpuErr },
			})
			if err == nil {
				err = use(t, set)
			}
			if (err == nil) != (c.err == "") || err != nil && !strings.Contains(err.Error(), c.err) {
				t.Errorf("got error %v, want %q", err, c.err)
			}
			if got := strings.Join(events, ","); got != c.events {
				t.Errorf("events %q, want %q", got, c.events)
			}
			level, reason, logs := strings.Cut(c.log, ".*")
			lines := strings.Count(log.String(), "\n")
			if logs != (lines == 1) || lines > 1 || !strings.Contains(log.String(), level) || !strings.Contains(log.String(), reason) {
				t.Errorf("log %q, want %q", &log, c.log)
			}
		})
	}
}

func use(t *testing.T, set *Set) (err error) {
	for _, model := range []string{"yolo", "detr"} {
		_, loadErr := set.Backends()["onnxruntime"].Load(t.Context(), infer.Spec{Name: model})
		err = errors.Join(err, loadErr)
	}
	buffer, getErr := set.Pool().Get(1)
	if getErr != nil {
		t.Fatal(getErr)
	}
	buffer.Release()
	return errors.Join(err, set.Close())
}

func TestAutoOpensOnAnyMachine(t *testing.T) {
	testenv.Libraries()
	set, err := Open(t.Context(), Config{Engine: Auto, CacheDir: t.TempDir()}, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	if backends := set.Backends(); backends["onnxruntime"] == nil || backends["gantry"] == nil {
		t.Errorf("backends %v", backends)
	}
	if err := set.Close(); err != nil {
		t.Error(err)
	}
}
