package kserve_test

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http/httptest"
	"os/exec"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"gantry/appliance/internal/kserve"
	"gantry/internal/testenv"
	"gantry/internal/testexecutor"
	"gantry/internal/tritonpb"
	"gantry/pipeline/infer"
	"gantry/pipeline/infer/repository"
	"gantry/pipeline/tensor"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// server is both protocols on loopback, over these models:
//
//	TYPE       for each data type: x [-1] to y [-1], unchanged
//	pair       a, b to c, d, unchanged: INT32 [-1,2] with a batch axis, in versions 1 and 2
//	picture    an ensemble: image_raw BYTES [1], which must start as a JPEG does, to its bytes as UINT8
//	parameters x to y, BYTES: the request's parameters as text
//	slow       like INT32, but waits for the test
//	gated      an ensemble of slow alone
//	inflating  INT32 [1] to that many bytes, as UINT8
//	failing    like INT32, but fails
type server struct {
	*testing.T
	repo             *repository.Repository
	pool             *tensor.Pool
	http             *httptest.Server
	connection       *grpc.ClientConn
	grpc             tritonpb.GRPCInferenceServiceClient
	entered, proceed chan struct{}
}

const pictureConfig = `platform: "ensemble"
input { name: "image_raw" data_type: TYPE_STRING dims: 1 } output { name: "y" data_type: TYPE_UINT8 dims: -1 }
ensemble_scheduling { step [
  { model_name: "decode" model_version: -1 input_map { key: "x" value: "image_raw" } output_map { key: "y" value: "pixels" } },
  { model_name: "UINT8" model_version: -1 input_map { key: "x" value: "pixels" } output_map { key: "y" value: "y" } }
] }`

const gatedConfig = `platform: "ensemble"
input { name: "x" data_type: TYPE_INT32 dims: -1 } output { name: "y" data_type: TYPE_INT32 dims: -1 }
ensemble_scheduling { step { model_name: "slow" model_version: -1 input_map { key: "x" value: "x" } output_map { key: "y" value: "y" } } }`

const jpeg = "\xff\xd8\xff\x00binary"

func serve(t *testing.T, options kserve.Options, broken ...string) *server {
	t.Helper()
	s := openModels(t, broken...)
	s.listen(options)
	return s
}

func openModels(t *testing.T, broken ...string) *server {
	t.Helper()
	files := map[string]string{
		"picture/config.pbtxt": pictureConfig, "picture/1/": "", "pair/1/": "", "pair/2/": "",
		"gated/config.pbtxt": gatedConfig, "gated/1/": "",
		"pair/config.pbtxt": `backend: "test" max_batch_size: 4 version_policy { all {} }
			dynamic_batching { max_queue_delay_microseconds: 5 } parameters { key: "note" value { string_value: "{'a': 1}" } }`,
	}
	names := []string{"decode", "parameters", "slow", "inflating", "failing"}
	for dataType := tensor.Bool; dataType <= tensor.BF16; dataType++ {
		names = append(names, dataType.String())
	}
	for _, name := range names {
		files[name+"/config.pbtxt"], files[name+"/1/"] = `backend: "test"`, ""
	}
	for _, name := range broken {
		files[name+"/config.pbtxt"], files[name+"/1/"] = `backend: "absent"`, ""
	}
	s := &server{T: t, pool: tensor.NewPool(nil), entered: make(chan struct{}, 10), proceed: make(chan struct{})}
	var err error
	backends := map[string]infer.Backend{"test": testexecutor.Backend(s.load)}
	if s.repo, err = repository.Open(t.Context(), testexecutor.WriteTree(t, files), backends, slog.New(slog.DiscardHandler)); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := s.repo.Close(); err != nil || s.pool.Outstanding() != 0 {
			t.Errorf("closing gave %v, with %d buffers outstanding", err, s.pool.Outstanding())
		}
	})
	return s
}

func (s *server) listen(options kserve.Options) {
	s.http = httptest.NewServer(kserve.NewHTTP(s.repo, options))
	s.Cleanup(s.http.Close)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		s.Fatal(err)
	}
	rpc := kserve.NewGRPC(s.repo, options)
	go func() { _ = rpc.Serve(listener) }()
	s.Cleanup(rpc.GracefulStop)
	if s.connection, err = grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials())); err != nil {
		s.Fatal(err)
	}
	s.Cleanup(func() { _ = s.connection.Close() })
	s.grpc = tritonpb.NewGRPCInferenceServiceClient(s.connection)
}

func (s *server) load(spec infer.Spec) (infer.Executor, error) {
	info := func(name string, t tensor.DataType, shape ...int64) []infer.TensorInfo {
		return []infer.TensorInfo{{Name: name, Type: t, Shape: shape}}
	}
	dataType, err := tensor.ParseDataType(spec.Name)
	if err != nil {
		dataType = tensor.Int32
	}
	e := &testexecutor.Executor{Description: infer.Description{Inputs: info("x", dataType, -1), Outputs: info("y", dataType, -1)}}
	switch spec.Name {
	case "pair":
		e.Inputs = append(info("a", dataType, -1, 2), info("b", dataType, -1, 2)...)
		e.Outputs = append(info("c", dataType, -1, 2), info("d", dataType, -1, 2)...)
	case "decode":
		e.Inputs, e.Outputs, e.Answer = info("x", tensor.Bytes, 1), info("y", tensor.Uint8, -1), s.decode
	case "parameters":
		e.Outputs = info("y", tensor.Bytes, 1)
		e.Answer = func(request *infer.Request) infer.Result {
			return infer.Result{Outputs: infer.Tensors{"y": tensor.FromElements(fmt.Appendf(nil, "%#v", request.Parameters))}}
		}
	case "slow":
		e.Before = func([]*infer.Request) {
			s.entered <- struct{}{}
			<-s.proceed
		}
	case "inflating":
		e.Outputs = info("y", tensor.Uint8, -1)
		e.Answer = func(request *infer.Request) infer.Result {
			y, err := tensor.New(s.pool, tensor.Uint8, int64(tensor.Values[int32](request.Inputs["x"])[0]))
			return infer.Result{Outputs: infer.Tensors{"y": y}, Err: err}
		}
	case "failing":
		e.Answer = func(*infer.Request) infer.Result { return infer.Result{Err: errors.New("the engine broke")} }
	}
	return e, nil
}

func (s *server) decode(request *infer.Request) infer.Result {
	file := request.Inputs["x"].Elements()[0]
	if !strings.HasPrefix(string(file), jpeg[:2]) {
		return infer.Result{Err: infer.Errorf(infer.ErrInvalid, "not a picture")}
	}
	pixels, err := tensor.New(s.pool, tensor.Uint8, int64(len(file)))
	if err != nil {
		return infer.Result{Err: err}
	}
	copy(pixels.Bytes(), file)
	return infer.Result{Outputs: infer.Tensors{"y": pixels}}
}

func TestTritonClient(t *testing.T) {
	python := testenv.Python(t)
	s := serve(t, kserve.Options{})
	for protocol, address := range map[string]string{"http": s.http.Listener.Addr().String(), "grpc": s.connection.Target()} {
		output, err := exec.CommandContext(t.Context(), python, "testdata/triton_client.py", protocol, address).CombinedOutput()
		if err != nil {
			t.Errorf("%s: %v\n%s", protocol, err, output)
		}
	}
}

func TestMetricsHaveTritonsNames(t *testing.T) {
	s := serve(t, kserve.Options{})
	const batch = `{"inputs":[{"name":"a","datatype":"INT32","shape":[2,2],"data":[1,2,3,4]},` +
		`{"name":"b","datatype":"INT32","shape":[2,2],"data":[1,2,3,4]}]}`
	s.post("pair", batch).expect(200, `"model_version":"2"`)
	s.post("pair", `{}`).expect(400, "missing input 'a'")
	s.post("failing", oneInput("INT32", "[1]", "[1]")).expect(500, "the engine broke")
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(kserve.NewCollector(s.repo))
	text := scrape(registry)
	for _, line := range []string{
		`nv_inference_request_success{model="pair",version="2"} 1`, `nv_inference_request_success{model="pair",version="1"} 0`,
		`nv_inference_count{model="pair",version="2"} 2`, `nv_inference_exec_count{model="pair",version="2"} 1`,
		`nv_inference_request_failure{model="pair",reason="OTHER",version="2"} 1`,
		`nv_inference_request_failure{model="failing",reason="BACKEND",version="1"} 1`,
		`nv_inference_pending_request_count{model="pair",version="2"} 0`, `# TYPE nv_inference_queue_duration_us counter`,
	} {
		if !strings.Contains(text, line+"\n") {
			t.Errorf("no line %s", line)
		}
	}
}

func scrape(registry *prometheus.Registry) string {
	recorder := httptest.NewRecorder()
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(recorder, httptest.NewRequest("GET", "/metrics", nil))
	return recorder.Body.String()
}
