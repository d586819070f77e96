package python

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"gantry/appliance/internal/testbroker"
	"gantry/internal/testenv"
	"gantry/pipeline/infer"
	"gantry/pipeline/infer/repository"
	"gantry/pipeline/tensor"
)

func TestWhatAModelCanUse(t *testing.T) {
	t.Setenv("NOTIFY_SOCKET", "/nowhere")
	t.Setenv("CREDENTIALS_DIRECTORY", "/nowhere")
	t.Setenv("KEPT", "yes")
	r := open(t, Options{}, map[string]string{
		"m/config.pbtxt": textIO + `parameters { key: "a" value { string_value: "b" } }`, "m/1/helper.py": "x = 7", "m/shared.py": "x = 8",
		"words/config.pbtxt": decoupled,
	})
	for code, want := range map[string]string{
		`import json; out = json.loads(self.args["model_config"])["parameters"]`:                                            "{'a': {'string_value': 'b'}}",
		`out = [self.args["model_" + k] for k in ("instance_name", "instance_kind")]`:                                       "['m_0', 'CPU']",
		`import helper, shared; from . import helper as again; out = again.x + shared.x`:                                    "15",
		`out = [os.getenv(k) for k in ("NOTIFY_SOCKET", "CREDENTIALS_DIRECTORY", "KEPT")]`:                                  "[None, None, 'yes']",
		`os.kill(os.getpid(), 2); os.kill(os.getpid(), 15); out = os.getpgrp() == os.getpgid(os.getppid())`:                 "False",
		`print("said"); os.write(1, b"\xff raw\n"); pb.Logger.log_warn("noted"); out = 1`:                                   "1",
		`out = np.from_dlpack(pb.Tensor.from_dlpack("t", np.arange(6).reshape(2, 3).T[::-1])).tolist()`:                     "[[2, 5], [1, 4], [0, 3]]",
		`out = pb.Tensor.from_dlpack("t", pb.Tensor("t", np.array([True, False])).to_dlpack()).as_numpy()`:                  "[ True False]",
		`import ml_dtypes; out = pb.Tensor.from_dlpack("t", pb.Tensor("t", np.ones(2, ml_dtypes.bfloat16))).triton_dtype()`: "14",
		`send(reply("sent"), FINAL)`:          "sent",
		`response = pb.InferenceResponse([])`: "",
		`out = [read(r) for r in call("words", "for i in range(600): send(reply(i))\nsend(flags=FINAL)").exec(decoupled=True)][598:]`:  "['598', '599']",
		`out = [read(r) for r in call("words", "send(reply(1)); send(reply(2), FINAL)").exec(decoupled=True)]`:                         "['1', '2']",
		`out = [read(r) for r in call("words", "send(reply(1)); send(pb.InferenceResponse(error=pb.TritonError('dry')))").exec(True)]`: "['1', 'dry']",
		`out = call("absent", "").exec().error().code() == pb.TritonError.NOT_FOUND`:                                                   "True",
		`out = "decoupled" in read(call("words", "").exec())`:                                                                          "True",
		`out = "waits for this call" in read(call("m", "").exec())`:                                                                    "True",
		"import multiprocessing\nwith multiprocessing.get_context('fork').Pool(1) as pool: out = pool.map(abs, [-3])":                  "[3]",

		`pb.load_model("words"); out = [pb.is_model_ready(*m) for m in (["words"], ["words", "1"], ["words", "2"], ["absent"])]`: "[True, True, False, False]",
		`response = pb.InferenceResponse([text("OUT", "kept")], parameters={"a": 1})`:                                            "kept",
		`import importlib.util; out = bool(importlib.util.find_spec("triton_python_backend_utils"))`:                             "True",
	} {
		r.expect(code, want)
	}
	r.log.Await(t, "text=said")
	r.log.Await(t, "parameters do not reach its client")
	r.log.Await(t, `level=WARN msg="python logged" model=m version=1 text=noted`)
	if _, err := os.Stat(r.dir + "/m/1/__pycache__"); err == nil {
		t.Error("the model's folder has changed")
	}

	pid := r.run("out = os.getpid()")
	r.refuse(`pb.Tensor("OUT", np.zeros(2, complex))`, "complex128")
	r.refuse(`pb.load_model("absent")`, "not supported")
	r.refuse(`pb.is_model_ready("words", "new")`, "must be a whole number")
	r.refuse(`response = 3`, "must return a list of InferenceResponse")
	_, err := r.try(`response = pb.InferenceResponse(error=pb.TritonError("too dark", pb.TritonError.INVALID_ARG))`)
	if expectError(t, err, "too dark"); !errors.Is(err, infer.ErrInvalid) {
		t.Errorf("%v is not of the kind that the model chose", err)
	}
	r.expect("out = os.getpid()", pid)

	helper := r.run(`import subprocess; out = subprocess.Popen(["sleep", "600"]).pid`)
	r.must(r.Close())
	r.log.Await(t, "finalized m_0")
	testbroker.Eventually(t, "the end of the model's processes", func() bool { return !running(pid) && !running(helper) })
}

func TestDecoupledResponses(t *testing.T) {
	t.Parallel()
	r := open(t, Options{}, map[string]string{"m/config.pbtxt": decoupled})
	r.expect("send(reply(1)); send(reply(2)); send(flags=FINAL)", "1,2")
	r.expect("send(None, FINAL)", "")
	r.refuse(`send(reply(1)); send(pb.InferenceResponse(error=pb.TritonError("dry")), FINAL)`, "dry")
	r.expect(`send(pb.InferenceResponse([pb.Tensor("OUT", np.array("bare", object))])); send(flags=FINAL)`, "bare")
	r.refuse("send(reply(1))", "dropped the request")
	r.refuse("threading.Thread(target=lambda given: 1 / 0, args=(request,)).start()", "ZeroDivisionError", `"order.py", line 1`)

	// The first request outlives execute, and ends only after the second has run.
	first := make(chan string)
	go func() {
		out, _ := r.try(`self.go = threading.Event(); print("waiting")
threading.Thread(target=lambda: (self.go.wait(), send(reply("late"), FINAL))).start()`)
		first <- out
	}()
	r.log.Await(t, "text=waiting")
	r.expect("self.go.set(); send(reply('early'), FINAL)", "early")
	if out := <-first; out != "late" {
		t.Errorf("the thread's response is %q", out)
	}

	ctx, leave := context.WithCancel(t.Context())
	go func() {
		out, _ := r.send(ctx, "print('looping')\nwhile not request.is_cancelled(): time.sleep(0.005)\nprint('cancelled')", infer.Sequence{})
		first <- out
	}()
	r.log.Await(t, "text=looping")
	leave()
	<-first
	r.log.Await(t, "text=cancelled")
}

func TestAModelCompletesItsConfig(t *testing.T) {
	t.Parallel()
	r := open(t, Options{}, map[string]string{"m/1/model.py": obedient + `
    @staticmethod
    def auto_complete_config(config):
        config.add_input({"name": "IN", "data_type": "TYPE_STRING", "dims": [1]})
        config.add_output({"name": "OUT", "data_type": "TYPE_STRING", "dims": [1]})
        config.set_model_transaction_policy({"decoupled": True})
        return config
    async def execute(self, requests):
        self.obey(requests[0])
`})
	r.expect(`send(reply(1)); send(reply('"decoupled":true' in self.args["model_config"]), FINAL)`, "1,True")
	r.refuse("{}[5]", "KeyError: 5", "Traceback")
}

func TestLoadErrors(t *testing.T) {
	t.Parallel()
	bare := filepath.Join(t.TempDir(), "python")
	if err := os.WriteFile(bare, []byte("#!/bin/sh\nexec "+testenv.Python(t)+` -I -S "$@"`), 0o755); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct{ interpreter, config, code, want string }{
		{"off", textIO, "", "--python=python3 for `gantry serve`, or models.python"},
		{"/absent/python", textIO, "", "no interpreter"},
		{bare, textIO, "", "NumPy cannot be imported"},
		{"", textIO, "x = 1\ndef broken(:", `model.py", line 2`},
		{"", textIO, "x = 1", "must define the class TritonPythonModel"},
		{"", textIO, obedient + "    def initialize(self, args): open('/absent')", "initialize: FileNotFoundError"},
		{"", `backend: "python"`, "", "no inputs or outputs"},
		{"", textIO + `parameters { key: "EXECUTION_ENV_PATH" value { string_value: "$$TRITON_MODEL_DIRECTORY/config.pbtxt" } }`, "", "must be a folder or a .tar.gz"},
	} {
		files := map[string]string{"m/config.pbtxt": c.config}
		if c.code != "" {
			files["m/1/model.py"] = c.code
		}
		expectError(t, open(t, Options{Interpreter: c.interpreter}, files).Err(), c.want)
	}
}

func TestAModelsOwnEnvironment(t *testing.T) {
	t.Parallel()
	const own = `{"backend":"python","parameters":{"EXECUTION_ENV_PATH":{"string_value":"/usr"}}}`
	r := open(t, Options{Interpreter: "/absent/python"}, map[string]string{
		"m/config.pbtxt":      textIO + `parameters { key: "EXECUTION_ENV_PATH" value { string_value: "$$TRITON_MODEL_DIRECTORY/env.tar.gz" } }`,
		"m/env/bin/python3.x": "#!/bin/sh\nOWN=$0 exec " + testenv.Python(t) + ` "$@"`,
	}, func(o *repository.Options) { o.Control = repository.Explicit })
	pack := exec.Command("sh", "-c", "chmod +x bin/python3.x && ln -s python3.x bin/python && tar czf ../env.tar.gz .")
	pack.Dir = r.dir + "/m/env"
	r.must(pack.Run())
	expectError(t, r.Load(t.Context(), "m", repository.Override{Config: own}), "must lie inside $$TRITON_MODEL_DIRECTORY")
	upload := repository.Override{Config: `{"backend":"python"}`, Files: map[string][]byte{"1/model.py": []byte(obedient)}}
	expectError(t, r.Load(t.Context(), "sent", upload), "uploading a model is switched off")

	r.must(r.Load(t.Context(), "m", repository.Override{}))
	unpacked := r.run(`out = os.environ["OWN"]`)
	r.must(r.Close())
	if _, err := os.Stat(unpacked); err == nil || !strings.HasSuffix(unpacked, "/bin/python") {
		t.Errorf("the model ran with %s, which should now be gone: %v", unpacked, err)
	}
}

func TestAClientThatReadsNothingHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	r := open(t, Options{}, map[string]string{"m/config.pbtxt": decoupled})
	model, err := r.Acquire("m", 0)
	r.must(err)
	defer model.Release()
	flood := tensor.FromElements([]byte(`def flood():
    for i in range(3): send(reply("x" * (33 << 20)))
    print("flooded")
    while not request.is_cancelled(): send(reply("x" * (33 << 20)))
threading.Thread(target=flood).start()`))
	defer flood.Release()
	resume, ended := make(chan struct{}), make(chan error)
	go func() {
		_, err := model.Infer(t.Context(), &infer.Request{Inputs: infer.Tensors{"IN": flood}, Emit: func(response infer.Tensors) error {
			<-resume
			response.Release()
			return nil
		}})
		ended <- err
	}()
	r.log.Await(t, "text=flooded")
	for r.run("send(reply(threading.active_count()), FINAL)") != "3" { // the host's own threads
		r.must(t.Context().Err())
	}
	close(resume)
	expectError(t, <-ended, "hold up those of others")
}
