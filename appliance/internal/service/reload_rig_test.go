package service

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gantry/appliance/internal/config"
	"gantry/appliance/internal/testbroker"
	"gantry/internal/testmodel"
	"gantry/pipeline/convert"
)

// site is a rig that runs from a config file.
type site struct {
	*rig
	t                 *testing.T
	dir, broker       string
	http, metricsPort string
	logged            testbroker.Log
	stop              func()
	signals           chan os.Signal
}

func newSite(t *testing.T, text string) *site {
	t.Helper()
	t.Parallel()
	return loneSite(t, text)
}

func loneSite(t *testing.T, text string) *site {
	t.Helper()
	r := newRig(t)
	s := &site{
		rig: r, t: t, dir: r.config.StateDir, broker: r.config.MQTT.Brokers[0].Address, http: r.config.Server.HTTP,
		metricsPort: testbroker.FreeAddress(t), signals: make(chan os.Signal, 1),
	}
	s.configure(text)
	return s
}

// configure writes the text, and whichever of the usual sections it lacks.
func (s *site) configure(text string) {
	s.t.Helper()
	for key, usual := range map[string]string{
		"node": "box", "state_dir": ".", "models": "{engine: cpu}", "mqtt": "{url: 'tcp://BROKER', prefix: box}",
		"server": "{PORTS}", "camera_defaults": "{model: tiny, url: edge.mjpeg, checks: off, picture_timeout: 30s, max_result_age: 1m}",
	} {
		if !strings.Contains("\n"+text, "\n"+key+":") {
			text += "\n" + key + ": " + usual
		}
	}
	ports := fmt.Sprintf("http: '%s', grpc: off, metrics: '%s'", s.http, s.metricsPort)
	s.write("gantry.yaml", strings.NewReplacer("BROKER", s.broker, "PORTS", ports, "\nmqtt: none", "").Replace("\n"+text))
}

func (s *site) write(name, text string) {
	s.t.Helper()
	if err := os.WriteFile(filepath.Join(s.dir, name), []byte(text), 0o600); err != nil {
		s.t.Fatal(err)
	}
}

// launch starts the service, which must stop cleanly and hand back every buffer.
func (s *site) launch() {
	s.t.Helper()
	settings, err := config.Load(filepath.Join(s.dir, "gantry.yaml"))
	if err != nil {
		s.t.Fatal(err)
	}
	s.config, s.hangups = settings, s.signals
	s.log = slog.New(slog.NewTextHandler(io.MultiWriter(s.t.Output(), &s.logged), nil))
	ctx, cancel := context.WithCancel(context.Background())
	ended := s.start(ctx)
	s.stop = cancel
	s.t.Cleanup(func() {
		cancel()
		if err := <-ended; err != nil || s.engines.Pool().Outstanding() != 0 {
			s.t.Errorf("it ended with %v, and %d buffers outstanding", err, s.engines.Pool().Outstanding())
		}
	})
}

func (s *site) up(cameras ...string) {
	s.t.Helper()
	s.launch()
	s.logged.Await(s.t, "msg=ready")
	s.awaitGood(cameras...)
}

func (s *site) awaitGood(cameras ...string) {
	s.t.Helper()
	testbroker.Eventually(s.t, fmt.Sprint("exactly these cameras, all good: ", cameras), func() bool {
		var good []string
		for _, c := range s.Overview().Cameras {
			good = append(good, c.Name)
			if c.Quality != "good" {
				return false
			}
		}
		return slices.Equal(good, cameras)
	})
}

func (s *site) takes(text string, want ...string) {
	s.t.Helper()
	s.configure(text)
	if changes, err := s.Reload(s.t.Context(), "test"); err != nil || !slices.Equal(changes, want) {
		s.t.Fatalf("changes %q and error %v, want %q", changes, err, want)
	}
}

// refuses also checks that every camera's loop is the one from before.
func (s *site) refuses(text, want string) {
	s.t.Helper()
	before := s.loops()
	s.configure(text)
	if changes, err := s.Reload(s.t.Context(), "test"); err == nil || !strings.Contains(err.Error(), want) || changes != nil {
		s.t.Fatalf("changes %q and error %v, want %q", changes, err, want)
	}
	for name, loop := range before {
		if s.loops()[name] != loop {
			s.t.Errorf("camera %s was disturbed", name)
		}
	}
}

func (s *site) addModel(name string, labels ...string) {
	s.t.Helper()
	source := testmodel.Checkpoint(s.t, testmodel.Options{Size: 160, Labels: labels})
	if _, err := convert.Add(s.t.Context(), convert.Options{Source: source, Repository: s.dir + "/models", Name: name}); err != nil {
		s.t.Fatal(err)
	}
}

// awaitNetworks waits until just these copies are open, such as "tiny:2".
func (s *site) awaitNetworks(want ...string) {
	s.t.Helper()
	testbroker.Eventually(s.t, fmt.Sprint("the networks ", want), func() bool {
		var open []string
		for _, model := range networks(s.repository.Running()) {
			open = append(open, fmt.Sprint(model.Name(), ":", model.Version()))
		}
		slices.Sort(open)
		return slices.Equal(open, want)
	})
}

// get returns status 0 if nothing answers.
func (s *site) get(address, path, token string) (status int, body string) {
	s.t.Helper()
	request, err := http.NewRequest(http.MethodGet, "http://"+address+path, nil)
	if err != nil {
		s.t.Fatal(err)
	}
	if request.Close = true; token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body) // a short one fails the caller's check
	return response.StatusCode, string(text)
}

func (s *site) expectMetric(text string, present bool) {
	s.t.Helper()
	if status, body := s.get(s.metricsPort, "/metrics", ""); status != http.StatusOK || strings.Contains(body, text) != present {
		s.t.Errorf("status %d; want the presence of %q to be %v", status, text, present)
	}
}
