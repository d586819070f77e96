package remote_test

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/goleak"
	"google.golang.org/grpc"

	"gantry/appliance/internal/canary"
	"gantry/appliance/internal/kserve"
	"gantry/appliance/internal/remote"
	"gantry/appliance/internal/testbroker"
	"gantry/internal/testexecutor"
	"gantry/pipeline/infer"
	"gantry/pipeline/infer/repository"
	"gantry/pipeline/tensor"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const listed = `input { name: "x" data_type: TYPE_STRING dims: 1 } output { name: "y" data_type: TYPE_STRING dims: 1 } `

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// remoteConfig takes pairs of a parameter's name and value. Checks are frequent unless they say otherwise.
func remoteConfig(pairs ...string) string {
	values, text := map[string]string{"check_interval": "10ms", "check_timeout": "1m"}, `backend: "remote" `
	for i := 0; i < len(pairs); i += 2 {
		values[pairs[i]] = pairs[i+1]
	}
	for key, value := range values {
		text += fmt.Sprintf("parameters { key: %q value { string_value: %q } } ", key, value)
	}
	return text
}

// node is a repository, served on loopback. Its models of the backend "test" answer x with the node's name,
// unless x is one of these:
//
//	wait     the answer waits for the test
//	mistake  an invalid request
//	crash    a failure of the model
//	thrice   a decoupled model sends two responses first, and "once" sends one and waits for the test
type node struct {
	*testing.T
	name, dir        string
	repo             *repository.Repository
	canaries         *canary.Manager
	backend          *remote.Backend
	log              testbroker.Log
	web              *httptest.Server
	rpc              *grpc.Server
	http, grpc       string
	handler          atomic.Value
	fault            atomic.Pointer[func(http.ResponseWriter, *http.Request) (handled bool)]
	runs             atomic.Int32
	entered, proceed chan struct{}
}

func newNode(t *testing.T, name string) *node {
	n := &node{T: t, name: name, entered: make(chan struct{}, 100), proceed: make(chan struct{})}
	n.handler.Store(http.NotFoundHandler().ServeHTTP)
	n.web = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if fault := n.fault.Load(); fault == nil || !(*fault)(w, r) {
			n.handler.Load().(func(http.ResponseWriter, *http.Request))(w, r)
		}
	}))
	t.Cleanup(n.web.Close)
	n.http = n.web.URL
	return n
}

func server(t *testing.T, name string) *node {
	return newNode(t, name).open(map[string]string{"m": `backend: "test"`})
}

func front(t *testing.T, config string) *node {
	n := newNode(t, "front").open(map[string]string{"m": config, "spare": `backend: "test"`})
	if err := n.repo.Err(); err != nil {
		t.Fatal(err)
	}
	return n
}

// open takes configs by the name of their model, and any other file by a path with a slash.
func (n *node) open(configs map[string]string, adjust ...func(*repository.Options)) *node {
	files := map[string]string{}
	for name, text := range configs {
		if strings.Contains(name, "/") {
			files[name] = text
		} else {
			files[name+"/config.pbtxt"], files[name+"/1/"] = text, ""
		}
	}
	log, local := slog.New(slog.NewTextHandler(&n.log, nil)), testexecutor.Backend(n.load)
	n.dir, n.backend = testexecutor.WriteTree(n.T, files), &remote.Backend{Networks: local, Reader: local, Log: log}
	options := repository.Options{
		Dirs: []string{n.dir}, Backends: map[string]infer.Backend{"test": local, remote.Name: n.backend}, Log: log,
		Control: repository.Explicit, Load: []string{"*"},
	}
	for _, change := range adjust {
		change(&options)
	}
	n.repo = must(repository.Open(n.Context(), options))
	n.canaries = canary.New(n.repo, canary.Options{Log: log})
	api, listener := kserve.New(n.repo, kserve.Options{Log: log, Canaries: n.canaries}), must(net.Listen("tcp", "127.0.0.1:0"))
	n.handler.Store(api.HTTP().ServeHTTP)
	n.rpc, n.grpc = api.GRPC(), "grpc://"+listener.Addr().String()
	go func() { _ = n.rpc.Serve(listener) }()
	n.Cleanup(func() {
		n.rpc.Stop()
		api.Close()
		n.canaries.Close()
		if err := n.repo.Close(); err != nil {
			n.Error(err)
		}
	})
	return n
}

func (n *node) load(spec infer.Spec) (infer.Executor, error) {
	e, kind := &testexecutor.Executor{}, tensor.Bytes
	if spec.Parameters["type"] != "" {
		kind = must(tensor.ParseDataType(spec.Parameters["type"]))
	}
	e.Inputs, e.Outputs = []infer.TensorInfo{{Name: "x", Type: tensor.Bytes, Shape: []int64{1}}}, []infer.TensorInfo{{Name: "y", Type: kind, Shape: []int64{1}}}
	e.Instances, e.Decoupled, e.Engine = 8, spec.Decoupled, "test"
	answer := func() infer.Tensors { return infer.Tensors{"y": tensor.FromElements([]byte(n.name + spec.File))} }
	e.Answer = func(r *infer.Request) infer.Result {
		n.runs.Add(1)
		switch x := string(r.Inputs["x"].Elements()[0]); x {
		case "wait", "once":
			if x == "once" {
				_ = r.Emit(answer())
			}
			n.entered <- struct{}{}
			select {
			case <-n.proceed:
			case <-r.Context().Done():
			}
		case "mistake":
			return infer.Result{Err: infer.Errorf(infer.ErrInvalid, "x is a mistake")}
		case "crash":
			return infer.Result{Err: io.ErrNoProgress}
		case "thrice":
			_, _ = r.Emit(answer()), r.Emit(answer())
		}
		return infer.Result{Outputs: answer()}
	}
	return e, nil
}

// fail makes the handler answer every HTTP call whose path ends so. A nil one mends the node.
func (n *node) fail(suffix string, handler http.HandlerFunc) {
	n.fault.Store(new(func(w http.ResponseWriter, r *http.Request) bool {
		if handler == nil || !strings.HasSuffix(r.URL.Path, suffix) {
			return false
		}
		handler(w, r)
		return true
	}))
}

func status(code int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(code) }
}

func die(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

func hang(_ http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body) // only then does the server notice a client that leaves
	<-r.Context().Done()
}

// send returns who answered.
func (n *node) send(ctx context.Context, x string, request infer.Request) (string, error) {
	m, err := n.repo.Acquire("m", 0)
	if err != nil {
		return "", err
	}
	defer m.Release()
	request.Inputs = infer.Tensors{"x": tensor.FromElements([]byte(x))}
	outputs, err := m.Infer(ctx, &request)
	if outputs["y"] == nil {
		return "", err
	}
	return string(outputs["y"].Elements()[0]), err
}

func (n *node) ask(x string) (string, error) { return n.send(n.Context(), x, infer.Request{}) }

func (n *node) expect(who string) {
	n.Helper()
	if got, err := n.ask(""); got != who || err != nil {
		n.Fatalf("want an answer from %s, got %q, %v", who, got, err)
	}
}

func (n *node) await(who string) {
	n.Helper()
	testbroker.Eventually(n.T, "an answer from "+who, func() bool {
		got, _ := n.ask("")
		return got == who
	})
}

// later sends in the background. Its result is who answered, or the error.
func (n *node) later(ctx context.Context, x string, request infer.Request) <-chan string {
	result := make(chan string, 1)
	go func() {
		who, err := n.send(ctx, x, request)
		if err != nil {
			who = err.Error()
		}
		result <- who
	}()
	return result
}

// metric sums the series of that name which have all of the label values.
func (n *node) metric(name string, values ...string) (sum float64) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(n.backend)
	for _, family := range must(registry.Gather()) {
		for _, m := range family.GetMetric() {
			found := 0
			for _, label := range m.GetLabel() {
				for _, value := range values {
					if label.GetValue() == value {
						found++
					}
				}
			}
			if family.GetName() == "gantry_remote_"+name && found == len(values) {
				sum += m.GetCounter().GetValue() + m.GetGauge().GetValue()
			}
		}
	}
	return sum
}

func (n *node) awaitUp(count float64) {
	n.Helper()
	testbroker.Eventually(n.T, fmt.Sprint(count, " servers in use"), func() bool { return n.metric("server_up") == count })
}

func expectError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("want %q in the error: %v", part, err)
		}
	}
}
