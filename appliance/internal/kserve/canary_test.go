package kserve_test

import (
	"errors"
	"log/slog"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"gantry/appliance/internal/canary"
	"gantry/appliance/internal/kserve"
	"gantry/internal/testexecutor"
	"gantry/pipeline/infer"
	"gantry/pipeline/infer/repository"
	"gantry/pipeline/tensor"
)

func TestACanaryStreamsUnderItsOwnVersionAndItsRoutesAreAsDescribed(t *testing.T) {
	var broken atomic.Bool
	backend := testexecutor.Backend(func(spec infer.Spec) (infer.Executor, error) {
		e := &testexecutor.Executor{}
		e.Decoupled, e.Inputs = true, []infer.TensorInfo{{Name: "x", Type: tensor.FP32, Shape: []int64{1}}}
		e.Outputs = []infer.TensorInfo{{Name: "y", Type: tensor.FP32, Shape: []int64{1}}}
		e.Answer = func(request *infer.Request) infer.Result {
			if spec.Version == 2 && broken.Load() {
				return infer.Result{Err: errors.New("broken")}
			}
			return infer.Result{Err: request.Emit(e.Echo(request).Outputs)}
		}
		return e, nil
	})
	dir := testexecutor.WriteTree(t, map[string]string{"list/config.pbtxt": `backend: "test"`, "list/1/": "", "list/2/canary.json": ""})
	repo := openWith(t, repository.Options{Dirs: []string{dir}, Backends: map[string]infer.Backend{"test": backend}})
	manager := canary.New(repo, canary.Options{Log: slog.New(slog.DiscardHandler)})
	t.Cleanup(manager.Close)
	s, _ := serveHTTP(t, repo, kserve.Options{Canaries: manager})
	document := s.openAPI()
	act := func(act, body string, status int, text string) {
		t.Helper()
		got := s.postTo("/v2/canaries/list/"+act, body)
		got.expect(status, text)
		got.expectDescribed(document, http.MethodPost, "/v2/canaries/{name}/"+act)
	}
	answeredBy := func(version string) {
		t.Helper()
		s.postTo("/v2/models/list/generate_stream", `{"x":1}`).expect(200, `"model_version":"`+version+`"`)
	}
	act("start", strings.Repeat(" ", 20_000), 400, "at most")
	act("start", "\ufeff"+`{"share_percent":100}`, 200, `"state":"running"`)
	answeredBy("2")
	broken.Store(true)
	answeredBy("1")
	list := s.get("/v2/canaries")
	list.expect(200, `"answered":1,"failed":1`)
	list.expectDescribed(document, http.MethodGet, "/v2/canaries")
	act("rollback", "", 200, `"cause":"command"`)
	broken.Store(false)
	answeredBy("1")
	act("promote", `{"version":2}`, 200, `"serving_version":2`)
	answeredBy("2")
	act("promote", "", 404, "no version")
}
