package e2e

import (
	"bytes"
	byteorder "encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"gantry/appliance/internal/canary"
	"gantry/appliance/internal/testbroker"
	"gantry/internal/testenv"
	"gantry/internal/testmodel"
	"gantry/internal/tritonpb"
	"gantry/pipeline/tensor"
)

// oddDetector has a detector's tensors.
func oddDetector(parts ...testmodel.Message) []byte {
	return testmodel.ONNX(append(parts, testmodel.Input("images", tensor.FP32, -1, 3, -1, -1), testmodel.Output("output0", tensor.FP32, -1, 7, -1))...)
}

// brokenDetector loads, and fails on every picture.
func brokenDetector() []byte {
	return oddDetector(testmodel.Constant[int64]("shape", tensor.Int64, []int64{3}, 0, 7, 16), testmodel.Node("Reshape", []string{"images", "shape"}, "output0"))
}

// slowDetector multiplies matrices for a while, and finds nothing.
func slowDetector() []byte {
	node, whole := testmodel.Node, testmodel.Int("keepdims", 0)
	return oddDetector(testmodel.Constant[int64]("size", tensor.Int64, []int64{2}, 1024, 1024),
		node("ReduceSum", []string{"images"}, "sum", whole), node("Sub", []string{"sum", "sum"}, "zero"), node("Expand", []string{"zero", "size"}, "m0"),
		node("MatMul", []string{"m0", "m0"}, "m1"), node("MatMul", []string{"m1", "m0"}, "m2"),
		node("ReduceSum", []string{"m2"}, "nothing", whole),
		testmodel.Constant[int64]("axes", tensor.Int64, []int64{1}, 1), testmodel.Constant[int64]("shape", tensor.Int64, []int64{3}, 1, 7, 16),
		node("GlobalAveragePool", []string{"images"}, "means"), node("ReduceSum", []string{"means", "axes"}, "each", whole),
		node("Mul", []string{"each", "nothing"}, "zeros"), node("Expand", []string{"zeros", "shape"}, "output0"))
}

// standing makes a clip or a picture of one edge that never moves, at which the seeded model sees its first class.
func standing(t *testing.T, name string, flags ...string) string {
	path := filepath.Join(t.TempDir(), name)
	edge := "nullsrc=size=320x192:rate=10:duration=1,format=gray,geq=lum='20+220*exp(-pow(min(X-160,0)/40,2)-pow((Y-112)/40,2))'"
	arguments := slices.Concat([]string{"-nostdin", "-f", "lavfi", "-i", edge}, flags, []string{path})
	if output, err := exec.Command(testenv.Program(t, "ffmpeg"), arguments...).CombinedOutput(); err != nil {
		t.Fatalf("ffmpeg: %v: %s", err, output)
	}
	return path
}

// pictureLoad sends a picture over HTTP, over gRPC and to /v1/detect, all at once. Any failure fails the test.
type pictureLoad struct {
	t   *testing.T
	ask []func() (version string, err error)
}

func newPictureLoad(t *testing.T, box appliance, file []byte) pictureLoad {
	connection := must(grpc.NewClient(box.address("grpc"), grpc.WithTransportCredentials(insecure.NewCredentials())))(t)
	t.Cleanup(func() { check(t, connection.Close()) })
	base := "http://" + box.address("http")
	post := func(path string) func() (string, error) {
		return func() (string, error) {
			request, _ := http.NewRequest(http.MethodPost, base+path, bytes.NewReader(file))
			request.Header.Set("Inference-Header-Content-Length", "0")
			response, err := http.DefaultClient.Do(request)
			if err != nil {
				return "", err
			}
			defer response.Body.Close()
			body, err := io.ReadAll(response.Body)
			if err != nil || response.StatusCode != http.StatusOK {
				return "", fmt.Errorf("%s: %s %s, %w", path, response.Status, body, err)
			}
			var answer struct {
				Version string `json:"model_version"`
			}
			err = json.NewDecoder(bytes.NewReader(body)).Decode(&answer)
			return answer.Version, err
		}
	}
	overGRPC := func() (string, error) {
		answer, err := tritonpb.NewGRPCInferenceServiceClient(connection).ModelInfer(t.Context(), &tritonpb.ModelInferRequest{
			ModelName: "yolov8s_pipeline", RawInputContents: [][]byte{append(byteorder.LittleEndian.AppendUint32(nil, uint32(len(file))), file...)},
			Inputs: []*tritonpb.ModelInferRequest_InferInputTensor{{Name: "image_raw", Datatype: "BYTES", Shape: []int64{1}}},
		})
		return answer.GetModelVersion(), err
	}
	return pictureLoad{t, []func() (string, error){post("/v2/models/yolov8s_pipeline/infer"), overGRPC, post("/v1/detect")}}
}

// during keeps up the load through the work, and for 5 more requests of each client. It returns the versions that
// answered during the work, and after it.
func (l pictureLoad) during(work func()) (meanwhile, after []string) {
	var done atomic.Bool
	var mu sync.Mutex
	var clients sync.WaitGroup
	seen := map[bool][]string{}
	for _, ask := range l.ask {
		clients.Go(func() {
			for left := 5; left > 0; {
				late := done.Load()
				version, err := ask()
				if err != nil {
					l.t.Errorf("a request was lost: %v", err)
					return
				}
				mu.Lock()
				seen[late] = slices.Compact(slices.Sorted(slices.Values(append(seen[late], version))))
				mu.Unlock()
				if late {
					left--
				}
			}
		})
	}
	func() {
		defer clients.Wait()
		defer done.Store(true)
		work()
	}()
	return seen[false], seen[true]
}

func (l pictureLoad) expect(what string, meanwhile, after []string, work func()) {
	l.t.Helper()
	gotMeanwhile, gotAfter := l.during(work)
	if meanwhile != nil && !slices.Equal(gotMeanwhile, meanwhile) || !slices.Equal(gotAfter, after) {
		l.t.Errorf("%s: the versions %v answered, and afterwards %v; want %v and %v", what, gotMeanwhile, gotAfter, meanwhile, after)
	}
}

func (s *site) canary(args ...string) string {
	s.t.Helper()
	return succeed(s.t, slices.Concat([]string{"canary"}, args, []string{"--config", s.config})...)
}

func expectText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}

func (a appliance) canaryStatus(version int64) (status canary.Status) {
	for _, s := range must(canary.Client{URL: a.address("http")}.Ask(a.t.Context(), "", "", canary.Order{}))(a.t) {
		if s.Version == version {
			status = s
		}
	}
	return status
}

func TestBadCanariesLoseNoRequestAndChangeNoCountAndAGoodOneIsPromoted(t *testing.T) {
	t.Parallel()
	s := newSite(t, seededModel(t))
	video := startCamera(t, "rtsp", standing(t, "edge.mp4", "-c:v", "libx264", "-pix_fmt", "yuv420p", "-g", "1"))
	broker := testbroker.Start(t, testbroker.Options{})
	client := broker.Subscribe()
	s.configure("mqtt: {url: 'tcp://%s'}\ncameras: [{name: dock, url: '%s', username: viewer, password: '%s', %s}]",
		broker.Address, video.url, password, strings.Replace(walkerRules, "fps: 20", "fps: 5", 1))
	s.write("gantry.yaml", bytes.Replace(must(os.ReadFile(s.config))(t), []byte("models: {"), []byte("models: {control: poll, poll_interval: 100ms, "), 1))
	box := s.run()
	load := newPictureLoad(t, box, must(os.ReadFile(standing(t, "edge.jpg", "-frames:v", "1")))(t))
	counting := func(key string) func(testbroker.Message) bool {
		return func(state testbroker.Message) bool {
			counts, _ := state.Fields["counts"].(map[string]any)
			return counts != nil && fmt.Sprint(counts[key]) != "0"
		}
	}
	first := client.Await(stateTopic("dock"), counting("person"))
	one := []string{"1"}

	// Every canary sees bicycles where version 1 sees people, so any picture that it answered for the camera would show.
	swapped := testmodel.Checkpoint(t, testmodel.Options{Size: 160, Labels: []string{"bicycle", "person", "car"}})
	add := func(version string, network []byte) {
		s.addModel("yolov8s", swapped, "--canary")
		if network != nil {
			s.write("state/models/yolov8s/"+version+"/model.onnx", network)
		}
	}
	add("2", brokenDetector())
	load.expect("a broken canary", one, one, func() {
		s.canary("start", "yolov8s", "--share", "50", "--shadow", "dock", "--min-samples", "10")
		box.await(&box.stderr, `msg="canary rolled back" model=yolov8s version=2 cause=errors`)
	})
	add("3", slowDetector())
	load.expect("a slow canary", []string{"1", "3"}, one, func() {
		s.canary("start", "yolov8s", "--share", "50", "--min-samples", "3")
		box.await(&box.stderr, `msg="canary rolled back" model=yolov8s version=3 cause=latency`)
	})
	s.addModel("yolov8s", testmodel.Checkpoint(t, testmodel.Options{Size: 160, Labels: []string{"person", "pallet"}}), "--canary")
	if p := prepare(t, "canary", "start", "yolov8s", "--config", s.config).start(); p.wait() != 1 || !strings.Contains(p.stderr.String(), `no label "bicycle"`) {
		t.Errorf("a canary that lacks a label: %s", &p.stderr)
	}
	succeed(t, "reload", "--config", s.config)
	expectText(t, succeed(t, "status", "--config", s.config), "yolov8s version 2: ROLLED BACK (errors), version 1 serves", "version 4: ROLLED BACK (load)")
	expectText(t, box.metrics(), `gantry_canary_rollbacks_total{cause="latency",model="yolov8s"} 1`, `gantry_canary_state{model="yolov8s",state="rolled_back",version="2"} 1`)

	add("5", nil)
	s.canary("start", "yolov8s", "--share", "50", "--shadow", "dock", "--max-slowdown", "0")
	testbroker.Eventually(t, "pictures in the shadow", func() bool { return box.canaryStatus(5).Trial.Shadow.Compared >= 2 })
	if shadow := box.canaryStatus(5).Trial.Shadow; shadow.SameCounts != 0 || shadow.StableObjects == 0 || *shadow.Agreement != 0 {
		t.Errorf("a canary that sees other things: %+v", shadow)
	}
	load.expect("a good canary", nil, []string{"1", "5"}, func() {})
	expectUndisturbed(t, client, "dock", first)
	for _, state := range client.All(stateTopic("dock")) {
		if state.Received.After(first.Received) && !reflect.DeepEqual(state.Fields["counts"], first.Fields["counts"]) {
			t.Errorf("the counts changed from %v: %s", first.Fields["counts"], state.Payload)
		}
	}
	for _, message := range slices.Concat(client.All(detectionsTopic("dock")), client.All(eventsTopic("dock"))) {
		if text := string(message.Payload); strings.Contains(text, "bicycle") || strings.Contains(text, `"detections":[]`) && message.Received.After(first.Received) {
			t.Errorf("a canary reached the camera: %s", text)
		}
	}

	load.expect("the promotion", nil, []string{"5"}, func() { s.canary("promote", "yolov8s") })
	client.Await(stateTopic("dock"), counting("bicycle"))
	expectText(t, box.stderr.String(), "act=canary_start model=yolov8s outcome=failed", "act=canary_promote model=yolov8s outcome=done")

	load.expect("the way back", nil, one, func() {
		expectText(t, s.canary("rollback", "yolov8s"), "version 5: ROLLED BACK (command), version 1 serves")
	})
	client.Skip()
	client.Await(detectionsTopic("dock"), func(m testbroker.Message) bool { return strings.Contains(string(m.Payload), "person") })
	s.canary("promote", "yolov8s", "--version", "5")

	add("6", nil)
	s.canary("start", "yolov8s")
	archive, other := filepath.Join(t.TempDir(), "box.tar.gz"), &site{t: t, dir: t.TempDir()}
	other.config = filepath.Join(other.dir, "gantry.yaml")
	succeed(t, "backup", archive, "--config", s.config)
	box.stop()
	succeed(t, "restore", archive, "--config", other.config)
	other.run()
	expectText(t, other.canary("status"), "version 3: ROLLED BACK (latency), version 5 serves", "version 6: ROLLED BACK (interrupted), version 5 serves")
}

func TestServeTriesAndPromotesAPlainModel(t *testing.T) {
	t.Parallel()
	s, models := &site{t: t, dir: t.TempDir()}, t.TempDir()
	add := func(addend float32, flags ...string) {
		succeed(t, append([]string{"model", "add", s.write("add.onnx", testmodel.AddConstant(addend, 1)), "--repository", models}, flags...)...)
	}
	add(1)
	server := startServe(t, t.TempDir(), models)
	await := server.keepAsking(t)
	act := func(args ...string) string {
		return succeed(t, slices.Concat([]string{"canary"}, args, []string{"--url", server.http})...)
	}
	add(2, "--canary")
	expectText(t, act("status"), "add version 2: held back, version 1 serves")
	act("start", "add", "--share", "100")
	await(2)
	expectText(t, act("rollback", "add"), "ROLLED BACK (command)")
	await(1)
	add(3, "--canary")
	expectText(t, act("promote", "add"), "add version 3: promoted")
	await(3)
	add(4, "--canary")

	again := startServe(t, t.TempDir(), models)
	expectText(t, string(again.post("/v2/repository/index", "{}")), `[{"name":"add","state":"READY","version":"3"}]`)
	if again.signal(syscall.SIGTERM); again.wait() != 0 {
		t.Error("the server did not stop cleanly")
	}
}
