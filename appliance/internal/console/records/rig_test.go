package records

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"gantry/appliance/internal/access"
	"gantry/appliance/internal/config"
	"gantry/appliance/internal/evidence"
	"gantry/appliance/internal/feed"
	"gantry/appliance/internal/publish"
	"gantry/appliance/internal/sparkplug"
	"gantry/appliance/internal/testbroker"
	"gantry/pipeline"
	"gantry/pipeline/count"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var noon = time.Date(2026, 3, 4, 12, 0, 0, 0, time.UTC)

func minute(n int) time.Time { return noon.Add(time.Duration(n) * time.Minute) }

func camera(name, line string, address int) config.Camera {
	labels := []string{"person", "tv/monitor"}
	return config.Camera{Name: name, Feed: feed.Camera{
		Name: name, Labels: labels, ModbusAddress: address, Lines: []feed.Part{{Name: line, Labels: labels, ModbusAddress: address + 50}},
	}}
}

// rig is the routes on a real store.
type rig struct {
	*Records
	t         *testing.T
	feed      *feed.Feed
	mux       *http.ServeMux
	config    *config.Config
	publisher atomic.Pointer[publish.Publisher]
	node      atomic.Pointer[sparkplug.Node]
	recorded  uint64
}

func newRig(t *testing.T, cameras ...config.Camera) *rig {
	t.Parallel()
	r := &rig{t: t, mux: http.NewServeMux(), config: &config.Config{Cameras: cameras}}
	var err error
	r.feed, err = feed.Open(feed.Config{Dir: t.TempDir(), Cameras: r.config.FeedCameras()})
	check(t, err)
	t.Cleanup(func() { r.feed.Close() })
	files, err := evidence.Open(evidence.Config{Dir: t.TempDir()})
	check(t, err)
	t.Cleanup(func() { files.Close() })
	r.Records = New(Source{
		Feed: r.feed, Evidence: files, Config: func() *config.Config { return r.config }, Publisher: r.publisher.Load, Node: r.node.Load,
	})
	r.Routes(func(pattern string, _ access.Role, h http.Handler) { r.mux.Handle(pattern, h) })
	return r
}

func twoCameras(t *testing.T) *rig {
	return newRig(t, camera("dock", "gate", 0), camera("yard", "door", 100))
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (r *rig) record(camera string, at time.Time, event count.Event, files feed.Evidence) {
	r.feed.Record(camera, at, event, files)
	r.recorded++
}

func (r *rig) cross(camera, line string, at time.Time) {
	r.record(camera, at, count.Event{Kind: count.LineCrossed, Line: line, Direction: count.In, Label: "person", Track: 7}, feed.Evidence{})
}

// change gives the camera another reason than it has.
func (r *rig) change(camera string, reason pipeline.Reason, at time.Time) {
	state := pipeline.State{Camera: camera, Time: at, Quality: pipeline.Bad, Reason: reason, Counts: map[string]int{"person": 2, "tv/monitor": 1}}
	if reason == pipeline.ReasonOK {
		state.Quality = pipeline.Good
	}
	r.feed.State(state)
	r.recorded++
}

// get first waits until all that was recorded is stored.
func (r *rig) get(address string) *httptest.ResponseRecorder {
	r.settle()
	answer := httptest.NewRecorder()
	r.mux.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, address, nil))
	return answer
}

func (r *rig) settle() {
	testbroker.Eventually(r.t, "the events to be stored", func() bool {
		span, err := r.feed.Span(r.t.Context())
		return err != nil || span.Newest >= r.recorded
	})
}

func getJSON[T any](r *rig, address string) (value T) {
	r.t.Helper()
	answer := r.get(address)
	if answer.Code != http.StatusOK {
		r.t.Fatalf("%s: %d %s", address, answer.Code, answer.Body)
	}
	check(r.t, json.Unmarshal(answer.Body.Bytes(), &value))
	return value
}
