package service

import (
	"context"
	"image"
	"image/color"
	"image/draw"
	"image/jpeg"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"gantry/appliance/internal/broker"
	"gantry/appliance/internal/config"
	"gantry/appliance/internal/engines"
	"gantry/appliance/internal/feed"
	"gantry/appliance/internal/publish"
	"gantry/appliance/internal/sources"
	"gantry/appliance/internal/testbroker"
	"gantry/internal/testenv"
	"gantry/internal/testmodel"
	"gantry/pipeline/convert"
	"gantry/pipeline/infer"
)

func TestMain(m *testing.M) {
	testenv.Libraries()
	goleak.VerifyTestMain(m)
}

var has = testbroker.Has

// saboteur is the real engines, with a hook before each load and each batch of a network.
type saboteur struct {
	engineSet
	choices     []engines.Choice
	beforeLoad  func(context.Context)
	beforeBatch atomic.Pointer[func() error]
}

func (s *saboteur) Backends() map[string]infer.Backend {
	backends := s.engineSet.Backends()
	backends["onnxruntime"] = s
	return backends
}

func (s *saboteur) Choices() []engines.Choice { return s.choices }

func (s *saboteur) Load(ctx context.Context, spec infer.Spec) (infer.Executor, error) {
	if s.beforeLoad != nil {
		s.beforeLoad(ctx)
	}
	executor, err := s.engineSet.Backends()["onnxruntime"].Load(ctx, spec)
	return sabotaged{executor, s}, err
}

type sabotaged struct {
	infer.Executor
	by *saboteur
}

func (s sabotaged) Execute(batch []*infer.Request) []infer.Result {
	if hook := s.by.beforeBatch.Load(); hook != nil {
		if err := (*hook)(); err != nil {
			return slices.Repeat([]infer.Result{{Err: err}}, len(batch))
		}
	}
	return s.Executor.Execute(batch)
}

// rig is a service with a real broker, the seeded model, and cameras that play a file.
type rig struct {
	*service
	engines saboteur
	client  *testbroker.Subscriber
	picture string
}

func newRig(t *testing.T, cameras ...string) *rig {
	t.Helper()
	dir := t.TempDir()
	r := &rig{picture: filepath.Join(dir, "edge.mjpeg")}
	writeEdge(t, r.picture)
	source := testmodel.Checkpoint(t, testmodel.Options{Size: 160})
	if _, err := convert.Add(t.Context(), convert.Options{Source: source, Repository: dir + "/models", Name: "tiny"}); err != nil {
		t.Fatal(err)
	}
	mosquitto := testbroker.Start(t, testbroker.Options{})
	r.client = mosquitto.Subscribe()
	settings := &config.Config{
		StateDir: dir, Models: config.Models{Repository: dir + "/models", Engine: "cpu"},
		Server: config.Server{HTTP: testbroker.FreeAddress(t)},
		MQTT:   &publish.Config{Brokers: []broker.Broker{{Address: mosquitto.Address}}, Prefix: "box", ClientID: "box"},
	}
	for _, name := range cameras {
		settings.Cameras = append(settings.Cameras, config.Camera{Name: name, Models: []string{"tiny"}, FPS: 5, Feed: feed.Camera{Name: name},
			Source: sources.Config{URL: r.picture, Loop: true, Paced: true}})
	}
	r.service = newService(settings, slog.New(slog.NewTextHandler(t.Output(), nil)))
	open := r.openEngines
	r.openEngines = func(ctx context.Context) (set engineSet, err error) {
		r.engines.engineSet, err = open(ctx)
		return &r.engines, err
	}
	return r
}

func writeEdge(t *testing.T, path string) {
	t.Helper()
	picture := image.NewGray(image.Rect(0, 0, 160, 96))
	draw.Draw(picture, image.Rect(80, 0, 160, 96), image.NewUniform(color.White), image.Point{}, draw.Src)
	file, err := os.Create(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	if err := jpeg.Encode(file, picture, nil); err != nil {
		t.Fatal(err)
	}
}

func (r *rig) start(ctx context.Context) <-chan error {
	ended := make(chan error, 1)
	go func() { ended <- r.run(ctx) }()
	return ended
}

// request returns the status of a GET, or of a POST if there is a body.
func (r *rig) request(t *testing.T, path, body string) int {
	t.Helper()
	method := http.MethodPost
	if body == "" {
		method = http.MethodGet
	}
	request, err := http.NewRequest(method, "http://"+r.config.Server.HTTP+path, strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	response.Body.Close()
	return response.StatusCode
}

func (r *rig) expectFailure(t *testing.T, ended <-chan error, want string) {
	t.Helper()
	if err := <-ended; err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("it ended with %v, want %q", err, want)
	}
	r.client.Await("box/status", has("online", false))
	for _, camera := range r.config.Cameras {
		states := r.client.All("box/cameras/" + camera.Name + "/state")
		if last := states[len(states)-1]; last.Fields["reason"] != "detector_failed" || last.Fields["counts"] != nil {
			t.Errorf("the last state: %s", last.Payload)
		}
	}
}

// cleanUp does what the end of the process would.
func (r *rig) cleanUp(t *testing.T) {
	t.Helper()
	if err := r.unload(); err != nil || r.engines.Pool().Outstanding() != 0 {
		t.Errorf("unload: %v, with %d buffers outstanding", err, r.engines.Pool().Outstanding())
	}
}

func TestStatusShowsTheEnginesPassedOver(t *testing.T) {
	r := newRig(t)
	r.engines.choices = []engines.Choice{
		{Model: "tiny", Version: 1, PassedOver: []engines.PassedOver{{Engine: "cuda", Reason: "no driver"}}},
		{Model: "tiny", Version: 2, PassedOver: []engines.PassedOver{{Engine: "cuda", Reason: "no room for a canary"}}},
	}
	ctx, stop := context.WithCancel(t.Context())
	ended := r.start(ctx)
	const want = `"engine":"cpu","precision":"fp32","passed_over":[{"model":"tiny","engine":"cuda","reason":"no driver"}]}`
	if status := r.client.Await("box/status", has("online", true)); !strings.HasSuffix(string(status.Payload), want) {
		t.Errorf("status: %s", status.Payload)
	}
	stop()
	if err := <-ended; err != nil {
		t.Error(err)
	}
}

func loseDevice() error { return infer.ErrDeviceLost }

func TestALostDeviceIsPublishedByEveryCameraAndEndsTheRun(t *testing.T) {
	r := newRig(t, "dock", "yard")
	r.config.Cameras[1].FPS = 0.001 // so that this one never meets the failure itself
	ended := r.start(t.Context())
	r.client.Await("box/status", has("online", true))
	r.client.Await("box/cameras/yard/state", has("quality", "good"))
	r.engines.beforeBatch.Store(new(loseDevice))
	r.expectFailure(t, ended, "device lost")
	r.cleanUp(t)
}

func TestALostDeviceThatOnlyTheAPIMeetsEndsTheRun(t *testing.T) {
	r := newRig(t)
	ended := r.start(t.Context())
	r.client.Await("box/status", has("online", true))
	r.engines.beforeBatch.Store(new(loseDevice))
	black := `{"inputs":[{"name":"images","datatype":"FP32","shape":[1,3,32,32],"data":[0` + strings.Repeat(",0", 3*32*32-1) + `]}]}`
	if status := r.request(t, "/v2/models/tiny/infer", black); status < http.StatusInternalServerError {
		t.Fatalf("the request got status %d", status)
	}
	r.expectFailure(t, ended, "device lost")
	r.cleanUp(t)
}

func TestAHungEngineIsPublishedAndEndsTheRun(t *testing.T) {
	r := newRig(t, "dock")
	r.hangLimit = time.Second
	release := make(chan struct{})
	r.engines.beforeBatch.Store(new(func() error { <-release; return context.Canceled }))
	ended := r.start(t.Context())
	r.client.Await("box/status", has("online", true))
	r.expectFailure(t, ended, "has hung")
	close(release)
	r.cleanUp(t)
}

func TestWhileModelsLoadTheBoxSaysSoAndCanBeStopped(t *testing.T) {
	r := newRig(t, "dock")
	r.engines.beforeLoad = func(ctx context.Context) { <-ctx.Done() }
	ctx, stop := context.WithCancel(t.Context())
	ended := r.start(ctx)
	r.client.Await("box/cameras/dock/state", has("reason", "starting"))
	if live, ready := r.request(t, "/v2/health/live", ""), r.request(t, "/v2/health/ready", ""); live != 200 || ready != 503 {
		t.Errorf("live %d, ready %d", live, ready)
	}
	stop()
	if err := <-ended; err != nil {
		t.Error(err)
	}
	r.client.Await("box/cameras/dock/state", has("reason", "stopped"))
	if slices.ContainsFunc(r.client.All("box/status"), has("online", true)) {
		t.Error("the box went online")
	}
}
