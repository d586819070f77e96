package python

import (
	"cmp"
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"gantry/appliance/internal/testbroker"
	"gantry/internal/testenv"
	"gantry/pipeline/infer"
	"gantry/pipeline/infer/repository"
	"gantry/pipeline/tensor"
)

const (
	textIO    = `backend: "python" input { name: "IN" data_type: TYPE_STRING dims: 1 } output { name: "OUT" data_type: TYPE_STRING dims: 1 } `
	decoupled = textIO + "model_transaction_policy { decoupled: true } "

	// obedient runs each request's text as Python, and answers with what that leaves in `out`.
	obedient = `import os, sys, time, threading, numpy as np, triton_python_backend_utils as pb
FINAL = pb.TRITONSERVER_RESPONSE_COMPLETE_FINAL
def text(name, value): return pb.Tensor(name, np.array([str(value)], dtype=object))
def reply(value): return pb.InferenceResponse([text("OUT", value)])
def call(model, code): return pb.InferenceRequest(model_name=model, inputs=[text("IN", code)], requested_output_names=["OUT"])
def read(response): return response.error().message() if response.has_error() else response.output_tensors()[0].as_numpy()[0].decode()
class TritonPythonModel:
    def initialize(self, args):
        self.args = args
        if os.path.exists(pb.get_model_dir() + "/.broken"):
            raise OSError("no licence")
    def execute(self, requests):
        return [self.obey(request) for request in requests]
    def obey(self, request):
        scope = {**globals(), "self": self, "request": request, "send": request.get_response_sender().send}
        exec(compile(request.inputs()[0].as_numpy().item(), "order.py", "exec"), scope)
        return scope.get("response") or (reply(scope["out"]) if "out" in scope else None)
    def finalize(self):
        print("finalized", self.args["model_instance_name"])
`
)

func TestMain(m *testing.M) {
	_ = os.Unsetenv("PYTHONDONTWRITEBYTECODE") // with it, each start compiles NumPy anew, and no model could leave a __pycache__
	os.Exit(m.Run())
}

type rig struct {
	*testing.T
	*repository.Repository
	dir string
	log testbroker.Log
}

// open serves the files. A model that has only a config is obedient.
func open(t *testing.T, options Options, files map[string]string, adjust ...func(*repository.Options)) *rig {
	r := &rig{T: t, dir: t.TempDir()}
	for name, content := range files {
		r.write(name, content)
		if code := filepath.Dir(name) + "/1/model.py"; filepath.Base(name) == "config.pbtxt" && files[code] == "" {
			r.write(code, obedient)
		}
	}
	if options.Interpreter = cmp.Or(options.Interpreter, testenv.Python(t)); options.Interpreter == "off" {
		options.Interpreter = ""
	}
	log, pool := slog.New(slog.NewTextHandler(&r.log, nil)), tensor.NewPool(nil)
	settings := repository.Options{Dirs: []string{r.dir}, Backends: map[string]infer.Backend{"python": New(options, pool, log)}, Log: log}
	for _, change := range adjust {
		change(&settings)
	}
	var err error
	r.Repository, err = repository.Open(t.Context(), settings)
	r.must(err)
	t.Cleanup(func() {
		r.must(r.Close())
		if t.Failed() {
			t.Log(r.log.String())
		}
		testbroker.Eventually(t, "the release of every buffer", func() bool { return pool.Outstanding() == 0 })
	})
	return r
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) write(name, content string) {
	path := filepath.Join(r.dir, name)
	r.must(os.MkdirAll(filepath.Dir(path), 0o755))
	r.must(os.WriteFile(path, []byte(content), 0o644))
}

// send asks the model m, and returns the texts of all the responses, with commas between.
func (r *rig) send(ctx context.Context, code string, sequence infer.Sequence) (string, error) {
	model, err := r.Acquire("m", 0)
	if err != nil {
		return "", err
	}
	defer model.Release()
	var texts []string
	take := func(response infer.Tensors) error {
		defer response.Release()
		if out := response["OUT"]; out != nil {
			texts = append(texts, string(out.Elements()[0]))
		}
		return nil
	}
	in := tensor.FromElements([]byte(code))
	defer in.Release()
	last, err := model.Infer(ctx, &infer.Request{Inputs: infer.Tensors{"IN": in}, Sequence: sequence, Emit: take})
	_ = take(last)
	return strings.Join(texts, ","), err
}

func (r *rig) try(code string) (string, error) {
	return r.send(r.Context(), code, infer.Sequence{})
}

func (r *rig) run(code string) string {
	r.Helper()
	out, err := r.try(code)
	r.must(err)
	return out
}

func (r *rig) expect(code, want string) {
	r.Helper()
	if got := r.run(code); got != want {
		r.Errorf("%s\ngave %q, want %q", code, got, want)
	}
}

func (r *rig) refuse(code string, phrases ...string) {
	r.Helper()
	_, err := r.try(code)
	expectError(r.T, err, phrases...)
}

func expectError(t *testing.T, err error, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if err == nil || !strings.Contains(err.Error(), phrase) || strings.Contains(err.Error(), `"<gantry>/gantry_host`) {
			t.Errorf("got the error %v\nwant one with %q, and none of the host's frames", err, phrase)
		}
	}
}

func running(pid string) bool {
	status, err := os.ReadFile("/proc/" + pid + "/status")
	_, notNumber := strconv.Atoi(pid)
	return notNumber != nil || err == nil && !strings.Contains(string(status), "zombie")
}
