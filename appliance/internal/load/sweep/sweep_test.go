package sweep

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"gantry/appliance/internal/kserve"
	"gantry/appliance/internal/load"
	"gantry/appliance/internal/v2client"
	"gantry/internal/testexecutor"
	"gantry/pipeline/infer"
	"gantry/pipeline/infer/repository"
	"gantry/pipeline/tensor"
)

const work = 2 * time.Millisecond

var quiet = slog.New(slog.DiscardHandler)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newServer serves outer, an ensemble of quick and of inner, which is one of slow.
func newServer(t *testing.T) *kserve.Server {
	const tensors = `max_batch_size: 4 input { name: "IN" data_type: TYPE_FP32 dims: 2 } output { name: "OUT" data_type: TYPE_FP32 dims: 2 } `
	step := func(model, from, to string) string {
		return fmt.Sprintf(`step { model_name: %q model_version: -1 input_map { key: "IN" value: %q } output_map { key: "OUT" value: %q } }`, model, from, to)
	}
	ensemble := func(steps string) string { return tensors + `platform: "ensemble" ensemble_scheduling {` + steps + "}" }
	dir := testexecutor.WriteTree(t, map[string]string{
		"quick/config.pbtxt": tensors + `backend: "echo"`, "quick/1/": "", "slow/config.pbtxt": tensors + `backend: "echo"`, "slow/1/": "",
		"inner/config.pbtxt": ensemble(step("slow", "IN", "OUT")), "inner/1/": "",
		"outer/config.pbtxt": ensemble(step("quick", "IN", "between") + step("inner", "between", "OUT")), "outer/1/": "",
	})
	echo := testexecutor.Backend(func(spec infer.Spec) (infer.Executor, error) {
		info := func(name string) []infer.TensorInfo {
			return []infer.TensorInfo{{Name: name, Type: tensor.FP32, Shape: []int64{-1, 2}}}
		}
		executor := &testexecutor.Executor{Description: infer.Description{Inputs: info("IN"), Outputs: info("OUT"), Instances: 1}}
		if spec.Name == "slow" {
			executor.Before = func([]*infer.Request) { time.Sleep(work) }
		}
		return executor, nil
	})
	repo, err := repository.Open(t.Context(), repository.Options{Dirs: []string{dir}, Backends: map[string]infer.Backend{"echo": echo}, Log: quiet})
	check(t, err)
	server := kserve.New(repo, kserve.Options{Log: quiet})
	t.Cleanup(func() { server.Close(); repo.Close() })
	return server
}

// serveHTTP lets before answer a request in the server's place.
func serveHTTP(t *testing.T, before func(http.ResponseWriter, *http.Request) bool) *httptest.Server {
	handler := newServer(t).HTTP()
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if before == nil || !before(w, r) {
			handler.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	return server
}

func configFor(server *httptest.Server, levels ...load.Level) Config {
	roots := x509.NewCertPool()
	roots.AddCert(server.Certificate())
	return Config{
		URL: server.URL, Client: v2client.Options{TLS: &tls.Config{RootCAs: roots}}, Model: v2client.Model{Name: "outer"}, Levels: levels,
		Options: load.Options{Window: 25 * time.Millisecond, MaxWindows: 3}, Log: quiet,
	}
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}

func TestStepsOfANestedEnsemble(t *testing.T) {
	var bare atomic.Int32
	overHTTP := configFor(serveHTTP(t, func(_ http.ResponseWriter, r *http.Request) bool {
		if r.Header.Get("X-Tenant") != "7" {
			bare.Add(1)
		}
		return false
	}), load.Level{Concurrency: 1}, load.Level{Concurrency: 8})
	overHTTP.Inputs.Batch, overHTTP.Client.Headers = 2, map[string]string{"X-Tenant": "7"}

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	server := newServer(t).GRPC(grpc.ChainUnaryInterceptor(func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
		if !slices.Equal(metadata.ValueFromIncomingContext(ctx, "x-tenant"), []string{"7"}) {
			bare.Add(1)
		}
		return next(ctx, request)
	}))
	go func() { _ = server.Serve(listener) }()
	defer server.GracefulStop()
	overGRPC := overHTTP
	overGRPC.URL = "grpc://" + listener.Addr().String()

	for _, config := range []Config{overHTTP, overGRPC} {
		report, err := Run(t.Context(), config)
		check(t, err)
		check(t, report.Err())
		l, tree := report.Levels[1], ""
		for _, step := range l.Steps {
			tree += fmt.Sprint(step.Depth, step.Model, " ")
		}
		if tree != "0outer 1quick 1inner 2slow " || l.InferencesPerSecond != 2*l.PerSecond || bare.Load() != 0 {
			t.Fatalf("%d calls without the header in:\n%s", bare.Load(), report)
		}
		slow := l.Steps[3]
		if slow.Calls < l.Requests || *slow.Compute < 2 || *slow.Queue <= *report.Levels[0].Steps[3].Queue || *slow.MeanBatch != 2 {
			t.Errorf("%d requests in:\n%s", l.Requests, report)
		}
		var page strings.Builder
		check(t, report.Page().Write(&page))
		contains(t, page.String(), "<polyline", "Queue against compute, concurrency 8")
		// Had the first level's calls been counted again, they would pass for another client's.
		if text := report.String(); strings.Contains(text, "other clients") || strings.Contains(text, "fewer calls") {
			t.Error(text)
		}
	}
}

func TestAServerWithoutExtensions(t *testing.T) {
	config := configFor(serveHTTP(t, func(w http.ResponseWriter, r *http.Request) bool {
		lacking := r.URL.Path == "/v2" || strings.HasSuffix(r.URL.Path, "/stats") || strings.HasSuffix(r.URL.Path, "/config")
		if lacking {
			http.NotFound(w, r)
		}
		return lacking
	}), load.Level{Rate: 100, Poisson: true})
	config.Inputs.Batch = 3
	report, err := Run(t.Context(), config)
	check(t, err)
	check(t, report.Err())
	contains(t, report.String(), "IN FP32 [3 2]", "Poisson rate 100: queue and compute times are unknown")
}

func TestInterruptionKeepsWhatWasMeasuredAndNoSecret(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	var calls atomic.Int32
	config := configFor(serveHTTP(t, func(w http.ResponseWriter, r *http.Request) bool {
		if r.Method != http.MethodPost {
			return false
		}
		switch calls.Add(1) {
		case 3:
			http.Error(w, "busy \x1b[2J"+r.Header.Get("Authorization")+" "+r.Header.Get("X-Key"), http.StatusServiceUnavailable)
			return true
		case 10:
			_, _ = io.Copy(io.Discard, r.Body) // only then does the server notice that the client has gone
			interrupt()
			<-r.Context().Done()
			return true
		}
		return false
	}), load.Level{Concurrency: 1}, load.Level{Concurrency: 2})
	config.Options.Window, config.Client.Token, config.Client.Headers = time.Hour, "secret-token", map[string]string{"X-Key": "secret-key"}
	report, err := Run(ctx, config)
	if !errors.Is(err, context.Canceled) || !report.Interrupted || len(report.Levels) != 1 || report.Levels[0].Requests != 7 {
		t.Fatalf("%v: %+v", err, report)
	}
	text, err := json.Marshal(report)
	check(t, err)
	all := fmt.Sprint(string(text), report, report.Page(), report.Err())
	contains(t, all, "ended early", "errors: 1 unavailable", "Bearer *** ***", "    slow")
	if strings.Contains(all, "secret") || strings.Contains(all, "\x1b") {
		t.Error(all)
	}
}

func TestFailuresNameTheCause(t *testing.T) {
	server := serveHTTP(t, func(w http.ResponseWriter, r *http.Request) bool {
		if strings.Contains(r.URL.Path, "locked") {
			w.WriteHeader(http.StatusUnauthorized)
			return true
		}
		return r.Method == http.MethodPost // an empty answer
	})
	server.Config.ErrorLog = slog.NewLogLogger(quiet.Handler(), slog.LevelError)
	gone := httptest.NewServer(nil)
	gone.Close()
	for want, change := range map[string]func(*Config){
		`model "absent" at https://`:    func(c *Config) { c.Model.Name = "absent" },
		"--token-file":                  func(c *Config) { c.Model.Name = "locked" },
		"--ca":                          func(c *Config) { c.Client.TLS = nil },
		"no KServe v2 server at http:":  func(c *Config) { c.URL = gone.URL },
		"no KServe v2 server at grpc:":  func(c *Config) { c.URL = "grpc://" + gone.Listener.Addr().String() },
		"the first requests all failed": func(*Config) {},
	} {
		config := configFor(server, load.Level{Concurrency: 1})
		change(&config)
		if report, err := Run(t.Context(), config); report != nil || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v, want %q", err, want)
		}
	}
}

func TestCountersThatDoNotAddUp(t *testing.T) {
	s := &sweep{models: []node{{Model: v2client.Model{Name: "m"}}}}
	shot := func(version string, count, sent uint64) snapshot {
		return snapshot{models: []map[string]counters{{version: {calls: count, queueTime: count * 3e6}}}, least: sent, most: sent}
	}
	for _, c := range []struct {
		after snapshot
		calls uint64
		note  string
	}{
		{shot("1", 1500, 1500), 500, "[]"},
		{shot("1", 40, 1500), 40, "reloaded meanwhile"},
		{shot("2", 40, 1500), 40, "reloaded meanwhile"},
		{shot("1", 1100, 3000), 100, "counted fewer calls"},
		{shot("1", 3000, 1500), 2000, "other clients"},
	} {
		steps, notes := s.steps(shot("1", 1000, 1000), c.after)
		if steps[0].Calls != c.calls || *steps[0].Queue != 3 {
			t.Errorf("%s: %+v", c.note, steps[0])
		}
		contains(t, fmt.Sprint(notes), c.note)
	}
}

func TestNoAnswersIsNoLatency(t *testing.T) {
	report := &Report{Levels: []Level{{Result: load.Result{Level: load.Level{Concurrency: 1}, Errors: 5}}}}
	if row, y := report.tables()[0].Rows[0], report.charts()[1].Series[0].Points[0].Y; row[4] != "-" || !math.IsNaN(y) {
		t.Errorf("the table has %v, and the plot %v", row, y)
	}
}

func TestVerdicts(t *testing.T) {
	windows := make([]load.Window, 3)
	late := load.Latency{P95: 8}
	for want, result := range map[string]load.Result{
		"stable []":                    {Stable: true, Windows: windows, ClientLoad: 0.1},
		"not stable [not stable after": {Windows: windows},
		"not sustained [the rate was not sustained: 9 requests were due and 4": {Requests: 4, Arrivals: &load.Arrivals{Due: 9}},
		"client-limited [the client was the limit: it used 95%":                {Stable: true, Windows: windows, ClientLoad: 0.95},
		"client-limited [the client was the limit: it sent": {
			Stable: true, Windows: windows, Latency: late, Arrivals: &load.Arrivals{Sustained: true, Lag: late},
		},
	} {
		l := Level{Result: result}
		l.judge(8, true, false)
		contains(t, fmt.Sprint(l.verdict(), " ", l.Notes), want)
	}
}
