package v2client_test

import (
	"bytes"
	"context"
	"encoding/pem"
	"errors"
	"io"
	"log/slog"
	"math"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"

	"gantry/appliance/internal/kserve"
	"gantry/appliance/internal/v2client"
	"gantry/internal/testexecutor"
	"gantry/internal/tritonpb"
	"gantry/pipeline/infer"
	"gantry/pipeline/infer/repository"
	"gantry/pipeline/tensor"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var types = []tensor.DataType{
	tensor.Bool, tensor.Uint8, tensor.Uint16, tensor.Uint32, tensor.Uint64, tensor.Int8, tensor.Int16, tensor.Int32, tensor.Int64,
	tensor.FP32, tensor.FP64, tensor.Bytes,
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func dial(t *testing.T, url string, options v2client.Options) *v2client.Client {
	c := must(v2client.Dial(url, options))
	t.Cleanup(c.Close)
	return c
}

// eachProtocol serves a model for each data type, which gives x back as y, or fails as the parameter "fail" says.
func eachProtocol(t *testing.T, test func(t *testing.T, c *v2client.Client, seen <-chan infer.Request)) {
	files, seen := map[string]string{}, make(chan infer.Request, 100)
	for _, kind := range types {
		files[kind.String()+"/config.pbtxt"], files[kind.String()+"/1/"] = `backend: "test"`, ""
	}
	backend := testexecutor.Backend(func(spec infer.Spec) (infer.Executor, error) {
		e, kind := &testexecutor.Executor{}, must(tensor.ParseDataType(spec.Name))
		e.Inputs, e.Outputs = []infer.TensorInfo{{Name: "x", Type: kind, Shape: []int64{-1}}}, []infer.TensorInfo{{Name: "y", Type: kind, Shape: []int64{-1}}}
		e.Answer = func(r *infer.Request) infer.Result {
			if r.ID != "" {
				seen <- infer.Request{ID: r.ID, Priority: r.Priority, Timeout: r.Timeout, Sequence: r.Sequence, Parameters: map[string]any{"p": r.Parameters["p"]}}
			}
			if r.Parameters["fail"] == "busy" {
				return infer.Result{Err: infer.Errorf(infer.ErrUnavailable, "too busy")}
			}
			return e.Echo(r)
		}
		return e, nil
	})
	repo := must(repository.Open(t.Context(), repository.Options{Dirs: []string{testexecutor.WriteTree(t, files)}, Backends: map[string]infer.Backend{"test": backend}}))
	defer repo.Close()
	api := kserve.New(repo, kserve.Options{Log: slog.New(slog.DiscardHandler)})
	defer api.Close()
	web, rpc, listener := httptest.NewServer(http.StripPrefix("/behind", api.HTTP())), api.GRPC(), must(net.Listen("tcp", "127.0.0.1:0"))
	defer web.Close()
	defer rpc.Stop()
	go func() { _ = rpc.Serve(listener) }()
	t.Run("binary", func(t *testing.T) { test(t, dial(t, web.URL+"/behind/", v2client.Options{}), seen) })
	t.Run("json", func(t *testing.T) {
		test(t, dial(t, web.URL+"/behind", v2client.Options{Encoding: v2client.JSON}), seen)
	})
	t.Run("grpc", func(t *testing.T) { test(t, dial(t, "grpc://"+listener.Addr().String(), v2client.Options{}), seen) })
}

func sample(kind tensor.DataType) infer.Tensors {
	switch kind {
	case tensor.Bytes:
		return infer.Tensors{"x": tensor.FromElements([]byte(`a "NaN", ]é`), nil, []byte(`\`))}
	case tensor.Bool:
		return infer.Tensors{"x": must(tensor.View(tensor.Wrap([]byte{1, 0, 1}), kind, 3))}
	}
	data := []byte{0xfe, 0x80, 3, 0xc1, 5, 6, 7, 0xc0, 0, 0, 0, 0, 1, 2, 3, 4}
	return infer.Tensors{"x": must(tensor.View(tensor.Wrap(data), kind, int64(len(data)/kind.Size())))}
}

func TestEveryTypeComesBackFromARequestSentTwice(t *testing.T) {
	eachProtocol(t, func(t *testing.T, c *v2client.Client, _ <-chan infer.Request) {
		for _, kind := range types {
			in := sample(kind)
			encoded := must(c.Encode(t.Context(), v2client.Model{Name: kind.String(), Version: "1"}, &infer.Request{Inputs: in}))
			for range 2 {
				if y := must(c.Send(t.Context(), encoded))["y"]; y.Type != kind || !slices.Equal(y.Shape, in["x"].Shape) || !bytes.Equal(y.Bytes(), in["x"].Bytes()) {
					t.Errorf("%s came back as %s %v %v", kind, y.Type, y.Shape, y.Bytes())
				}
			}
		}
	})
}

func TestAServerDescribesItselfAndSeesTheRequestsSettings(t *testing.T) {
	eachProtocol(t, func(t *testing.T, c *v2client.Client, seen <-chan infer.Request) {
		ctx, model := t.Context(), v2client.Model{Name: "INT8"}
		if err := errors.Join(c.ServerReady(ctx), c.ModelReady(ctx, model)); err != nil {
			t.Fatal(err)
		}
		if got := must(c.Metadata(ctx, model)).Inputs; !reflect.DeepEqual(got, []infer.TensorInfo{{Name: "x", Type: tensor.Int8, Shape: []int64{-1}}}) {
			t.Errorf("inputs: %v", got)
		}
		want := infer.Request{ID: "a", Priority: 2, Timeout: time.Minute, Sequence: infer.Sequence{Number: math.MaxUint64, End: true}, Parameters: map[string]any{"p": 0.5}}
		sent, before := want, must(c.Statistics(ctx, model))[0].GetInferenceCount()
		sent.Inputs, sent.Outputs = sample(tensor.Int8), []string{"y"}
		must(c.Infer(ctx, model, &sent))
		if got := <-seen; !reflect.DeepEqual(got, want) {
			t.Errorf("the model saw %+v", got)
		}
		if count, config := must(c.Statistics(ctx, model))[0].GetInferenceCount(), must(c.Config(ctx, model)); count != before+1 || config.GetBackend() != "test" {
			t.Errorf("count %d after %d, config %v", count, before, config)
		}
	})
}

func TestRefusalsKeepTheirKinds(t *testing.T) {
	eachProtocol(t, func(t *testing.T, c *v2client.Client, _ <-chan infer.Request) {
		for model, kind := range map[string]error{"nobody": infer.ErrNotFound, "FP32": infer.ErrInvalid, "INT8": infer.ErrUnavailable} {
			_, err := c.Infer(t.Context(), v2client.Model{Name: model}, &infer.Request{Inputs: sample(tensor.Int8), Parameters: map[string]any{"fail": "busy"}})
			if !errors.Is(err, kind) || errors.Is(err, v2client.ErrUnreachable) {
				t.Errorf("%s: %v is not of the kind %v alone", model, err, kind)
			}
		}
		if err := c.ModelReady(t.Context(), v2client.Model{Name: "nobody"}); !errors.Is(err, infer.ErrUnavailable) {
			t.Errorf("readiness: %v", err)
		}
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		if err := c.ServerReady(ctx); !errors.Is(err, context.Canceled) {
			t.Errorf("cancelled: %v", err)
		}
	})
}

func TestAServerThatHangsUpIsUnreachable(t *testing.T) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	go func() {
		for connection, err := listener.Accept(); err == nil; connection, err = listener.Accept() {
			connection.Close()
		}
	}()
	for _, scheme := range []string{"http://", "grpc://"} {
		if err := dial(t, scheme+listener.Addr().String(), v2client.Options{}).ServerReady(t.Context()); !errors.Is(err, v2client.ErrUnreachable) || !errors.Is(err, infer.ErrUnavailable) {
			t.Errorf("%s: %v", scheme, err)
		}
	}
}

// answering is a server with no extensions, which answers every inference with the handler.
func answering(t *testing.T, options v2client.Options, handler http.HandlerFunc) (infer.Tensors, error) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if body := must(io.ReadAll(r.Body)); r.Method == http.MethodGet {
			_, _ = io.WriteString(w, `{"name":"plain"}`)
		} else if string(body) != `{"inputs":[{"name":"x","datatype":"BOOL","shape":[3],"data":[true,false,true]}]}` {
			t.Errorf("the server got %s", body)
		} else {
			handler(w, r)
		}
	}))
	defer server.Close()
	return dial(t, server.URL, options).Infer(t.Context(), v2client.Model{Name: "m"}, &infer.Request{Inputs: sample(tensor.Bool)})
}

func TestAnswersInJSON(t *testing.T) {
	answer := func(body string) (infer.Tensors, error) {
		return answering(t, v2client.Options{}, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, body) })
	}
	y := tensor.Values[float32](must(answer(`{"outputs":[{"name":"y","datatype":"FP32","shape":[2,2],"parameters":null,"data":[[1, NaN],[-Infinity,2e1]]}]}`))["y"])
	if y[0] != 1 || !math.IsNaN(float64(y[1])) || !math.IsInf(float64(y[2]), -1) || y[3] != 20 {
		t.Errorf("got %v", y)
	}
	for _, bad := range []string{
		`<html>`, `{}`, `{"outputs":[{"name":"y","datatype":"FP32","shape":[2],"data":[1]}]}`,
		`{"outputs":[{"name":"y","datatype":"INT8","shape":[1],"data":[300]}]}`, `{"outputs":[{"name":"y","datatype":"BYTES","shape":[1],"data":["a",1]}]}`,
		`{"outputs":[{"name":"y","datatype":"FP32","shape":[1],"parameters":{"binary_data_size":999999999999}}]}`,
	} {
		if _, err := answer(bad); !errors.Is(err, v2client.ErrMalformed) {
			t.Errorf("%s: %v", bad, err)
		}
	}
}

func TestATokenIsMaskedAndFollowsNoRedirect(t *testing.T) {
	options := v2client.Options{Token: "s3cret"}
	_, err := answering(t, options, func(w http.ResponseWriter, r *http.Request) {
		http.Error(w, "bad "+r.Header.Get("Authorization"), http.StatusUnauthorized)
	})
	if !errors.Is(err, v2client.ErrDenied) || !strings.HasSuffix(err.Error(), "bad Bearer ***") {
		t.Errorf("got %v", err)
	}
	_, err = answering(t, options, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/elsewhere" {
			t.Error("the redirect was followed")
		}
		http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
	})
	if !errors.Is(err, v2client.ErrMalformed) {
		t.Errorf("got %v", err)
	}
}

// typedServer answers in typed contents, with the authority and the login that it was sent.
type typedServer struct {
	tritonpb.UnimplementedGRPCInferenceServiceServer
}

func (typedServer) ModelInfer(ctx context.Context, _ *tritonpb.ModelInferRequest) (*tritonpb.ModelInferResponse, error) {
	headers, _ := metadata.FromIncomingContext(ctx)
	said := []byte(headers.Get(":authority")[0] + " " + headers.Get("authorization")[0] + headers.Get("x-line")[0])
	return &tritonpb.ModelInferResponse{Outputs: []*tritonpb.ModelInferResponse_InferOutputTensor{
		{Name: "said", Datatype: "BYTES", Shape: []int64{1}, Contents: &tritonpb.InferTensorContents{BytesContents: [][]byte{said}}},
		{Name: "y", Datatype: "INT16", Shape: []int64{2}, Contents: &tritonpb.InferTensorContents{IntContents: []int32{-2, 7}}},
	}}, nil
}

func TestTLSWithAHostAndAToken(t *testing.T) {
	web := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, `{"outputs":[{"name":"y","datatype":"INT16","shape":[2],"data":[-2,7]},`+
			`{"name":"said","datatype":"BYTES","shape":[1],"data":["`+r.Host+" "+r.Header.Get("Authorization")+r.Header.Get("X-Line")+`"]}]}`)
	}))
	web.Config.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	web.StartTLS()
	defer web.Close()
	rpc, listener := grpc.NewServer(grpc.Creds(credentials.NewServerTLSFromCert(&web.TLS.Certificates[0]))), must(net.Listen("tcp", "127.0.0.1:0"))
	defer rpc.Stop()
	tritonpb.RegisterGRPCInferenceServiceServer(rpc, typedServer{})
	go func() { _ = rpc.Serve(listener) }()
	authority := filepath.Join(t.TempDir(), "ca.pem")
	if err := os.WriteFile(authority, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: web.Certificate().Raw}), 0o600); err != nil {
		t.Fatal(err)
	}
	trust := must(v2client.ReadTLS(authority, "", ""))
	for _, url := range []string{web.URL, "grpcs://" + listener.Addr().String()} {
		ask := func(options v2client.Options) (infer.Tensors, error) {
			return dial(t, url, options).Infer(t.Context(), v2client.Model{Name: "m"}, &infer.Request{})
		}
		got := must(ask(v2client.Options{TLS: trust, Host: "example.com", Token: "t", Headers: map[string]string{"X-Line": "3", "Authorization": "loses"}})) // a name in the test certificate, which is never looked up
		if said := string(got["said"].Elements()[0]); said != "example.com Bearer t3" || !slices.Equal(tensor.Values[int16](got["y"]), []int16{-2, 7}) {
			t.Errorf("%s: %s, %v", url, said, got["y"].Bytes())
		}
		for _, options := range []v2client.Options{{}, {TLS: trust, Host: "other.invalid"}} {
			if _, err := ask(options); err == nil || !strings.Contains(err.Error(), "certificate") {
				t.Errorf("%s with %+v: %v", url, options, err)
			}
		}
	}
}

func TestAddresses(t *testing.T) {
	for text, want := range map[string]string{
		"gpu:8000": "http://gpu:8000", "HTTPS://gpu/a/b/": "https://gpu/a/b", "http://gpu/v2": "http://gpu", "grpcs://[::1]:1": "grpcs://[::1]:1",
		"": "not a server's URL", "ftp://gpu": "must start", "grpc://gpu/a": "has a path", "gpu:70000": "port", "http://u:s3cret@gpu": "login",
		"http://gpu/v2/models/m/infer": "model's URL",
	} {
		address, err := v2client.ParseAddress(text)
		if err == nil && address.String() != want || err != nil && (!strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret")) {
			t.Errorf("%q: %v, %v", text, address, err)
		}
	}
}
