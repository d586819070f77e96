package e2e

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"gantry/appliance/internal/testbroker"
	"gantry/internal/testenv"
)

const (
	moodyConfig = `backend: "python" input { name: "IN" data_type: TYPE_STRING dims: 1 } output { name: "OUT" data_type: TYPE_INT64 dims: 2 }`
	moodyModel  = `import os, subprocess, time
import numpy as np
import triton_python_backend_utils as pb

class TritonPythonModel:
    def initialize(self, args):
        self.helper = subprocess.Popen(["sleep", "600"])

    def execute(self, requests):
        mood = requests[0].inputs()[0].as_numpy()[0]
        if mood == b"hang":
            time.sleep(600)
        if mood == b"die":
            os.abort()
        return [pb.InferenceResponse([pb.Tensor("OUT", np.array([os.getpid(), self.helper.pid]))])]
`
)

func TestCamerasGoOnWhileAPythonModelHangsAndDies(t *testing.T) {
	p := newPlant(t)
	model := filepath.Join(p.dir, "state", "models", "moody")
	check(t, os.MkdirAll(filepath.Join(model, "1"), 0o755))
	check(t, os.WriteFile(filepath.Join(model, "config.pbtxt"), []byte(moodyConfig), 0o644))
	check(t, os.WriteFile(filepath.Join(model, "1", "model.py"), []byte(moodyModel), 0o644))
	config := strings.Replace(string(must(os.ReadFile(p.config))(t)), "models: {", "models: {python_timeout: 2s, python: '"+testenv.Python(t)+"', ", 1)
	check(t, os.WriteFile(p.config, []byte(config), 0o644))
	box := p.run()
	good := p.awaitGood()

	ask := func(mood string, status int, pattern string) []string {
		t.Helper()
		response, err := http.Post("http://"+box.address("http")+"/v2/models/moody/infer", "application/json",
			strings.NewReader(`{"inputs":[{"name":"IN","datatype":"BYTES","shape":[1],"data":["`+mood+`"]}]}`))
		check(t, err)
		defer response.Body.Close()
		body := string(must(io.ReadAll(response.Body))(t))
		found := regexp.MustCompile(pattern).FindStringSubmatch(body)
		if response.StatusCode != status || found == nil {
			t.Fatalf("%s: %d %s", mood, response.StatusCode, body)
		}
		return found[1:]
	}
	const pidPattern = `"data":\[(\d+),(\d+)\]`
	expectGone := func(pids []string) {
		t.Helper()
		for _, pid := range pids {
			testbroker.Eventually(t, "the end of process "+pid, func() bool {
				_, err := os.Readlink("/proc/" + pid + "/exe") // a zombie has none
				return err != nil
			})
		}
	}
	pids := ask("well", http.StatusOK, pidPattern)
	for mood, says := range map[string]string{"hang": `hung.*model\.py.*line 12`, "die": `died \(signal: aborted.*model\.py.*line 14`} {
		ask(mood, http.StatusInternalServerError, says)
		expectGone(pids)
		pids = ask("well", http.StatusOK, pidPattern)
		for name, state := range good {
			expectUndisturbed(t, p.client, name, state)
		}
	}
	box.kill()
	expectGone(pids)
}
