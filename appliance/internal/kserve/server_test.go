package kserve_test

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http/httptest"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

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
//	step       like slow, as a built-in step with two priority levels; stepped is an ensemble of it alone
//	sleepy     like INT32, on four instances, but first sleeps for x[0] seconds
//	scores     x to y, unchanged: FP32 [-1,-1] with a batch axis, and the labels cat and dog
//	series     like sleepy, for two sequences at once; y has the first element of every x so far, of any sequence
//	inflating  INT32 [1] to that many bytes, as UINT8
//	failing    like INT32, but fails
type server struct {
	*testing.T
	repo             *repository.Repository
	api              *kserve.Server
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
	s := openRepository(t, broken...)
	s.T = t
	return s
}

// openRepository is openModels for a benchmark or a fuzz test, which cannot use the server's helpers.
func openRepository(t testing.TB, broken ...string) *server {
	t.Helper()
	files := map[string]string{
		"picture/config.pbtxt": pictureConfig, "picture/1/": "", "pair/1/": "", "pair/2/": "",
		"gated/config.pbtxt": gatedConfig, "gated/1/": "",
		"stepped/config.pbtxt": strings.Replace(gatedConfig, "slow", "step", 1), "stepped/1/": "", "step/1/": "",
		"step/config.pbtxt": `backend: "gantry" dynamic_batching { priority_levels: 2 default_priority_level: 2 }`,
		"series/config.pbtxt": `backend: "test" instance_group { count: 2 kind: KIND_CPU }
			sequence_batching { max_sequence_idle_microseconds: 600000000 }`,
		"series/1/": "",
		"scores/config.pbtxt": `backend: "test" max_batch_size: 4
			output { name: "y" data_type: TYPE_FP32 dims: -1 label_filename: "names.txt" }`,
		"scores/names.txt": "cat\ndog\n", "scores/1/": "",
		"pair/config.pbtxt": `backend: "test" max_batch_size: 4 version_policy { all {} }
			dynamic_batching { max_queue_delay_microseconds: 5 } parameters { key: "note" value { string_value: "{'a': 1}" } }`,
	}
	names := []string{"decode", "parameters", "slow", "sleepy", "inflating", "failing"}
	for dataType := tensor.Bool; dataType <= tensor.BF16; dataType++ {
		names = append(names, dataType.String())
	}
	for _, name := range names {
		files[name+"/config.pbtxt"], files[name+"/1/"] = `backend: "test"`, ""
	}
	for _, name := range broken {
		files[name+"/config.pbtxt"], files[name+"/1/"] = `backend: "absent"`, ""
	}
	s := &server{pool: tensor.NewPool(nil), entered: make(chan struct{}, 10), proceed: make(chan struct{})}
	var err error
	backends := map[string]infer.Backend{"test": testexecutor.Backend(s.load), "gantry": testexecutor.Backend(s.load)}
	if s.repo, err = repository.Open(t.Context(), repository.Options{Dirs: []string{testexecutor.WriteTree(t, files)}, Backends: backends, Log: slog.New(slog.DiscardHandler)}); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := s.repo.Close(); err != nil || s.pool.Outstanding() != 0 {
			t.Errorf("closing gave %v, with %d buffers outstanding", err, s.pool.Outstanding())
		}
	})
	return s
}

func (s *server) listen(options kserve.Options, register ...func(*grpc.Server)) {
	s.api = kserve.New(s.repo, options)
	s.Cleanup(s.api.Close)
	s.http = httptest.NewServer(s.api.HTTP())
	s.Cleanup(s.http.Close)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		s.Fatal(err)
	}
	rpc := s.api.GRPC()
	for _, more := range register {
		more(rpc)
	}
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
	case "scores":
		e.Inputs, e.Outputs = info("x", tensor.FP32, -1, -1), info("y", tensor.FP32, -1, -1)
	case "sleepy":
		e.Instances, e.Before = 4, sleep
	case "series":
		e.Instances, e.Before, e.Answer = 2, sleep, s.remember()
	case "slow", "step":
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

func sleep(batch []*infer.Request) {
	time.Sleep(time.Duration(tensor.Values[int32](batch[0].Inputs["x"])[0]) * time.Second)
}

func (s *server) remember() func(*infer.Request) infer.Result {
	var mu sync.Mutex
	var seen []byte
	return func(request *infer.Request) infer.Result {
		mu.Lock()
		defer mu.Unlock()
		seen = append(seen, request.Inputs["x"].Bytes()[:4]...)
		y, err := tensor.View(tensor.Wrap(seen), tensor.Int32, int64(len(seen)/4))
		return infer.Result{Outputs: infer.Tensors{"y": y}, Err: err}
	}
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

func scrape(registry *prometheus.Registry) string {
	recorder := httptest.NewRecorder()
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(recorder, httptest.NewRequest("GET", "/metrics", nil))
	return recorder.Body.String()
}
