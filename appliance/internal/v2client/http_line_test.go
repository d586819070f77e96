package v2client_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"gantry/appliance/internal/v2client"
	"gantry/pipeline/infer"
	"gantry/pipeline/tensor"
)

// Each mishap follows two good answers, so that it meets a kept connection which remembers them.
func TestExerciseSeesEveryFaultAndRecovers(t *testing.T) {
	const description = `{"outputs":[{"name":"y","datatype":"INT8","shape":[4],"parameters":{"binary_data_size":4}}]}`
	answer := func(text, data string, claimed int) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Inference-Header-Content-Length", strconv.Itoa(len(text)))
			if claimed > 0 {
				w.Header().Set("Content-Length", strconv.Itoa(len(text)+claimed))
			}
			_, _ = io.WriteString(w, text)
			_ = http.NewResponseController(w).Flush()
			_, _ = io.WriteString(w, data)
		}
	}
	good, next := answer(description, "1234", 4), make(chan http.HandlerFunc, 1)
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if got := r.Host + r.URL.Path + r.Header.Get("Authorization") + r.Header.Get("X-Line"); got != "example.com/a/v2/models/m/inferBearer t3" {
			t.Errorf("the server got %s", got)
		}
		must(io.ReadAll(r.Body))
		(<-next)(w, r)
	}))
	defer server.Close()
	c := dial(t, server.URL+"/a", v2client.Options{ // the host is a name in the test certificate, which is never looked up
		TLS: server.Client().Transport.(*http.Transport).TLSClientConfig, Host: "example.com", Token: "t",
		Headers: map[string]string{"X-Line": "3"}, Encoding: v2client.Binary,
	})
	request := must(c.Encode(t.Context(), v2client.Model{Name: "m"}, &infer.Request{Inputs: sample(tensor.Int8)}))
	var cancel atomic.Pointer[context.CancelFunc]
	expect := func(name string, handler http.HandlerFunc, want error) {
		t.Helper()
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		cancel.Store(&stop)
		next <- handler
		if err := c.Exercise(ctx, request); !errors.Is(err, want) {
			t.Fatalf("%s: got %v, want %v", name, err, want)
		}
	}
	for name, mishap := range map[string]struct {
		handler http.HandlerFunc
		want    error
	}{
		"chunks":        {answer(description, "1234", 0), nil},
		"cut short":     {answer(description, "12", 4), v2client.ErrUnreachable},
		"too little":    {answer(description, "12", 2), v2client.ErrMalformed},
		"another shape": {answer(strings.Replace(description, "[4]", "[5]", 1), "1234", 4), v2client.ErrMalformed},
		"a refusal":     {func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "busy", http.StatusServiceUnavailable) }, infer.ErrUnavailable},
		"early hints":   {func(w http.ResponseWriter, r *http.Request) { w.WriteHeader(http.StatusEarlyHints); good(w, r) }, nil},
		"no answer":     {func(_ http.ResponseWriter, r *http.Request) { (*cancel.Load())(); <-r.Context().Done() }, context.Canceled},
	} {
		expect("before "+name, good, nil)
		expect("before "+name, good, nil)
		expect(name, mishap.handler, mishap.want)
	}
	expect("at the end", good, nil)
	server.CloseClientConnections()
	expect("after an idle connection was closed", good, nil)
}

func TestExerciseHearsARefusalThatComesBeforeTheRequestIsSent(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "too large", http.StatusRequestEntityTooLarge)
	}))
	defer server.Close()
	const size = 16 << 20 // more than the sockets hold
	c, large := dial(t, server.URL, v2client.Options{Encoding: v2client.Binary}), must(tensor.View(tensor.Wrap(make([]byte, size)), tensor.Int8, size))
	request := must(c.Encode(t.Context(), v2client.Model{Name: "m"}, &infer.Request{Inputs: infer.Tensors{"x": large}}))
	if err := c.Exercise(t.Context(), request); !errors.Is(err, infer.ErrInvalid) {
		t.Errorf("got %v", err)
	}
}
