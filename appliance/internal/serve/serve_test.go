package serve

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"gantry/appliance/internal/engines"
	"gantry/appliance/internal/testbroker"
	"gantry/internal/testenv"
	"gantry/internal/testmodel"
	"gantry/internal/tritonpb"
	"gantry/pipeline/infer"
	"gantry/pipeline/tensor"
)

const oneNumber = `{"inputs":[{"name":"INPUT0","datatype":"FP32","shape":[1],"data":[1]}]}`

func TestMain(m *testing.M) {
	testenv.Libraries()
	m.Run()
}

type rig struct {
	t     *testing.T
	dir   string
	log   testbroker.Log
	stop  context.CancelFunc
	ended chan error
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newRig has a repository with the model "add", which adds 1.
func newRig(t *testing.T, config string) *rig {
	r := &rig{t: t, dir: t.TempDir(), ended: make(chan error, 1)}
	testmodel.Install(t, r.dir, "add", 1, testmodel.AddConstant(1, 1), config)
	return r
}

// start runs the server. The gate, if any, comes before each batch.
func (r *rig) start(flags string, gate func(), hangLimit time.Duration) *rig {
	settings := parsed(r.t, "--http-port=0 --grpc-port=0 --metrics-port=0 --allow-gpu-metrics=0 --model-store="+r.dir+" "+flags, false)
	s := newServer(settings, slog.New(slog.NewTextHandler(&r.log, nil)))
	s.hangLimit = hangLimit
	s.openEngines = func(ctx context.Context) (engineSet, error) {
		set, err := engines.Open(ctx, engines.Config{Engine: engines.CPU}, s.log)
		return gatedEngines{set, gate}, err
	}
	var ctx context.Context
	ctx, r.stop = context.WithCancel(r.t.Context())
	var running sync.WaitGroup
	running.Go(func() { r.ended <- s.run(ctx) })
	r.t.Cleanup(func() {
		running.Wait()
		if r.t.Failed() {
			r.t.Log(r.log.String())
		}
	})
	return r
}

type gatedEngines struct {
	*engines.Set
	gate func()
}

func (g gatedEngines) Backends() map[string]infer.Backend {
	if g.gate == nil {
		return g.Set.Backends()
	}
	return map[string]infer.Backend{"onnxruntime": g}
}

func (g gatedEngines) Load(ctx context.Context, spec infer.Spec) (infer.Executor, error) {
	executor, err := g.Set.Backends()["onnxruntime"].Load(ctx, spec)
	return gatedExecutor{executor, g.gate}, err
}

type gatedExecutor struct {
	infer.Executor
	gate func()
}

func (g gatedExecutor) Execute(batch []*infer.Request) []infer.Result {
	g.gate()
	return g.Executor.Execute(batch)
}

func (r *rig) address(server string) string {
	r.t.Helper()
	testbroker.Eventually(r.t, "ready", func() bool { return len(r.ended) > 0 || strings.Contains(r.log.String(), "msg=ready") })
	found := regexp.MustCompile(`server=` + server + ` address=(\S+)`).FindStringSubmatch(r.log.String())
	if found == nil {
		r.t.Fatal(<-r.ended)
	}
	return found[1]
}

// ask posts the body, if there is one, and returns the status and the answer as one text.
func (r *rig) ask(server, path, body string) string {
	method := map[bool]string{true: http.MethodGet, false: http.MethodPost}[body == ""]
	request, _ := http.NewRequest(method, "http://"+r.address(server)+path, strings.NewReader(body))
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	answer, _ := io.ReadAll(response.Body)
	return response.Status + " " + string(answer)
}

func (r *rig) expect(got string, wanted ...string) {
	r.t.Helper()
	for _, want := range wanted {
		if !strings.Contains(got, want) {
			r.t.Errorf("no %q in %.3000s", want, got)
		}
	}
}

func (r *rig) expectFailure(want string) {
	r.t.Helper()
	if err := <-r.ended; err == nil || !strings.Contains(err.Error(), want) {
		r.t.Errorf("ended with %v, want %q", err, want)
	}
}

func (r *rig) infer() string { return r.ask("http", "/v2/models/add/infer", oneNumber) }

func TestCase25OneBrokenModel(t *testing.T) {
	broken := func(flags string) *rig {
		r := newRig(t, "")
		testmodel.Install(t, r.dir, "broken", 1, []byte("no model"), "")
		return r.start(flags, nil, time.Hour)
	}
	r := broken("")
	r.expectFailure("broken")
	if strings.Contains(r.log.String(), "listening") {
		t.Error("a port opened before the models had loaded")
	}
	for flags, ready := range map[string]string{"": "400 ", "--strict-readiness false": "200 "} {
		r := broken("--exit-on-error=false " + flags)
		r.expect(r.ask("http", "/v2/health/live", ""), "200 ")
		r.expect(r.ask("http", "/v2/health/ready", ""), ready)
		r.expect(r.infer(), `"data":[2`)
	}
}

func TestAStopLetsRequestsFinishWithinItsTimeout(t *testing.T) {
	for _, timeout := range []string{"600", "0"} {
		entered, release, answer := make(chan struct{}), make(chan struct{}), make(chan string)
		r := newRig(t, "").start("--exit-timeout-secs="+timeout, func() { close(entered); <-release }, time.Hour)
		r.address("http")
		go func() { answer <- r.infer() }()
		<-entered
		r.stop()
		if timeout == "0" {
			r.expectFailure("1 requests")
			close(release)
			<-answer
			continue
		}
		testbroker.Eventually(t, "503", func() bool { return strings.HasPrefix(r.ask("http", "/v2/health/ready", ""), "503") })
		r.expect(r.infer(), "503 ")
		close(release)
		r.expect(<-answer, `"data":[2`)
		check(t, <-r.ended)
	}
}

func TestAModelThatIsLoadedLaterAndHangsEndsTheServer(t *testing.T) {
	release := make(chan struct{})
	defer close(release)
	r := newRig(t, "").start("--model-control-mode=explicit", func() { <-release }, time.Millisecond)
	r.expect(r.ask("http", "/v2/repository/models/add/load", "{}"), "200 ")
	r.infer()
	r.expectFailure("add has hung")
}

func TestMetricsHaveTritonsNames(t *testing.T) {
	r := newRig(t, `backend: "onnxruntime" response_cache { enable: true } metric_tags { key: "line-no" value: "7" }`)
	testmodel.Install(t, r.dir, "plain", 1, testmodel.Identity(tensor.FP32, 1), "")
	r.start("--cache-config=local,size=1048576", nil, time.Hour)
	r.infer()
	r.infer()
	text := r.ask("metrics", "/metrics", "")
	const add = `{_line_no="7",model="add",version="1"} `
	r.expect(text, "nv_inference_request_success"+add+"2\n", "nv_inference_exec_count"+add+"1\n", "nv_cache_num_hits_per_model"+add+"1\n",
		"nv_model_load_duration_secs"+add, "# TYPE nv_inference_compute_input_duration_us counter", "\nnv_cpu_utilization ", "\nnv_cpu_memory_total_bytes ",
		"\nnv_pinned_memory_pool_total_bytes 0\n", "\nnv_pinned_memory_pool_used_bytes 0\n",
		`nv_inference_request_failure{model="plain",reason="REJECTED",version="1"} 0`)
	if exponent := regexp.MustCompile(`(?m)^[^#].* [\d.]+e[-+]\d+$`).FindString(text); exponent != "" {
		t.Errorf("perf_analyzer would misread %s", exponent)
	}
}

func TestGRPCOverTLS(t *testing.T) {
	ours, strangers := testbroker.NewCertificates(t), testbroker.NewCertificates(t)
	authority, err := os.ReadFile(ours.CA)
	check(t, err)
	client := func(own ...*testbroker.Certificates) credentials.TransportCredentials {
		config := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: testbroker.Host()}
		config.RootCAs.AppendCertsFromPEM(authority)
		for _, c := range own {
			pair, err := tls.LoadX509KeyPair(c.Cert, c.Key)
			check(t, err)
			config.Certificates = append(config.Certificates, pair)
		}
		return credentials.NewTLS(config)
	}
	clients := []credentials.TransportCredentials{insecure.NewCredentials(), client(), client(strangers), client(ours)}
	for flags, want := range map[string][]bool{
		"--grpc-use-ssl=1": {false, true, true, true}, "--grpc-use-ssl-mutual=1 --grpc-root-cert=" + ours.CA: {false, false, false, true},
	} {
		r := newRig(t, "").start(flags+" --grpc-server-cert="+ours.Cert+" --grpc-server-key="+ours.Key, nil, time.Hour)
		for i, client := range clients {
			connection, err := grpc.NewClient(r.address("grpc"), grpc.WithTransportCredentials(client))
			check(t, err)
			_, err = tritonpb.NewGRPCInferenceServiceClient(connection).ServerLive(t.Context(), &tritonpb.ServerLiveRequest{})
			if connection.Close(); (err == nil) != want[i] {
				t.Errorf("%s, client %d: %v", flags, i, err)
			}
		}
	}
}

func TestARepositoryInS3IsFollowedAndOutlivesAnOutage(t *testing.T) {
	copies := t.TempDir()
	for name, value := range map[string]string{
		"AWS_ACCESS_KEY_ID": "plant", "AWS_SECRET_ACCESS_KEY": "hidden", "AWS_REGION": "us-east-1", "TRITON_AWS_MOUNT_DIRECTORY": copies,
	} {
		t.Setenv(name, value)
	}
	bucket := s3mem.New()
	check(t, bucket.CreateBucket("site"))
	put := func(key string, addend float32) {
		model := string(testmodel.AddConstant(addend, 1))
		header := map[string]string{"Last-Modified": time.Now().UTC().Format(http.TimeFormat)}
		_, err := bucket.PutObject("site", key, header, strings.NewReader(model), int64(len(model)), nil)
		check(t, err)
	}
	put("m/add/1/model.onnx", 1)
	s3 := httptest.NewServer(gofakes3.New(bucket).Server())
	defer s3.Close()
	r := &rig{t: t, dir: "s3://" + s3.Listener.Addr().String() + "/site/m", ended: make(chan error, 1)}
	r.start("--model-control-mode=poll --repository-poll-secs=0.05", nil, time.Hour)
	r.expect(r.infer(), `"data":[2`)
	put("m/add/2/model.onnx", 5)
	testbroker.Eventually(t, "version 2", func() bool { return strings.Contains(r.infer(), `"data":[6`) })
	s3.Close()
	testbroker.Eventually(t, "the outage", func() bool { return strings.Contains(r.log.String(), "connection refused") })
	r.expect(r.infer(), `"data":[6`)
	r.stop()
	check(t, <-r.ended)
	if left, _ := filepath.Glob(filepath.Join(copies, "*")); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}
