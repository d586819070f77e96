package bench

import (
	"errors"
	"strings"
	"testing"
	"time"

	"gantry/appliance/internal/broker"
	"gantry/appliance/internal/testbroker"
	"gantry/capture"
)

func TestCamerasToMQTT(t *testing.T) {
	b, server := newBench(t, 320), testbroker.Start(t, testbroker.Options{Username: "plant", Password: "secret"})
	b.Duration = time.Second
	clip := renderClip(t, "a.mp4", testCard, liveH264)
	options := CameraOptions{Count: 2, Limit: time.Nanosecond, Broker: &broker.Broker{Address: server.Address, Username: "plant", Password: "secret"}}
	r, err := b.Cameras(t.Context(), clip, options)
	must(t, err)
	sound(t, r, "decode_and_turn "+stepNames+" publish other")
	contains(t, r.String(), "2 RTSP cameras to MQTT, 320x180 at 10 fps", "carried            no")
	if c := r.Cameras; c.Due < 18 || r.Pictures > c.Received || c.Received > c.Due || c.Carried {
		t.Errorf("got:\n%s", r)
	}

	options.Broker.Password = "hunter2"
	_, err = b.Cameras(t.Context(), clip, options)
	if refused(t, err, "login"); strings.Contains(err.Error(), "hunter2") {
		t.Error("the error shows the password")
	}
}

func TestNothingIsLeftOnTheBroker(t *testing.T) {
	server := testbroker.Start(t, testbroker.Options{})
	witness := server.Subscribe()
	r, err := startRelay(t.Context(), broker.Broker{Address: server.Address}, newSite(2), []string{"person"}, silent)
	must(t, err)
	topics := []string{r.prefix + "/status", r.prefix + "/box", r.prefix + "/cameras/cam2/state"}
	for _, topic := range topics {
		witness.Await(topic, nil)
	}
	r.close()
	later := server.Subscribe()
	for _, topic := range topics {
		if len(later.All(topic)) > 0 {
			t.Errorf("%s is still retained", topic)
		}
	}
}

func TestMJPEGCamerasWithACap(t *testing.T) {
	b, clip := newBench(t, 160), renderClip(t, "a.mjpeg", testCard, "")
	options := CameraOptions{Count: 1, FPS: 20, AnalyseFPS: 5, Limit: time.Hour}
	_, err := b.Cameras(t.Context(), clip, options)
	refused(t, err, "use --duration 2s")

	b.Duration = time.Second
	r, err := b.Cameras(t.Context(), clip, options)
	must(t, err)
	sound(t, r, "decode_and_turn "+stepNames+" other")
	contains(t, r.String(), "1 MJPEG camera to boxes, 320x180 at 20 fps, analysed at 5", "libjpeg-turbo")
	if most := int(r.Seconds*5) + 3; r.Cameras.Due > most {
		t.Errorf("%d frames were due, and the cap allows %d", r.Cameras.Due, most)
	}
}

// TestVerdict plays 20 s of one camera at 10 fps, whose frames each take 50 ms unless the case says otherwise.
func TestVerdict(t *testing.T) {
	const slow, skipped, undelivered, uncaptured = 1, 2, 3, 4
	b := newBench(t, 160)
	for name, c := range map[string]struct {
		fate, frames int
		share        float64
		carried      bool
	}{
		"all in time":             {0, 0, 1, true},
		"one in a hundred slow":   {slow, 2, 1, true},
		"more slow":               {slow, 3, 1, false},
		"one in a hundred missed": {skipped, 2, 0.99, true},
		"more missed":             {skipped, 3, 0.985, false},
		"lost by the broker":      {undelivered, 1, 0.995, false},
		"lost in capture":         {uncaptured, 100, 0.5, false},
	} {
		s, start := newSite(1), time.Now()
		camera, options := s.cameras[0], CameraOptions{FPS: 10, AnalyseFPS: 10, Limit: 100 * time.Millisecond}
		must(t, b.connect(camera, "never-opened.mp4", options))
		for i := -10; i < 210; i++ {
			at, fate, took := start.Add(time.Duration(i)*100*time.Millisecond), 0, 50*time.Millisecond
			if i >= 50 && i < 50+c.frames {
				fate = c.fate
			}
			if fate == slow {
				took = time.Second
			}
			if fate != uncaptured {
				camera.packets = append(camera.packets, at)
			}
			if fate < skipped || fate == undelivered {
				camera.frames = append(camera.frames, passage{received: at, ready: at})
			}
			if fate < skipped {
				camera.deliver(uint64(len(camera.frames)), at.Add(took))
			}
		}
		r := b.reportSite(s, &window{start: start, end: start.Add(20 * time.Second)}, capture.H264, options)
		if r.Cameras.Share != c.share || r.Cameras.Carried != c.carried || (r.Errors > 0) != (c.fate == undelivered) ||
			(r.Cameras.Arrival.Max > 0) != (c.fate == uncaptured) {
			t.Errorf("%s:\n%s", name, r)
		}
	}
}

func TestFramesAtTheEdges(t *testing.T) {
	start := time.Now()
	w := &window{start: start, end: start.Add(400 * time.Millisecond)}
	for name, c := range map[string]struct {
		ms   []int
		want int
	}{
		"steady":              {[]int{-50, 50, 150, 250, 350, 450}, 4},
		"strayed out":         {[]int{-1, 100, 200, 300, 401}, 3},
		"strayed in":          {[]int{-100, 1, 100, 200, 300, 399, 500}, 5},
		"first one lost":      {[]int{-50, 150, 250, 350, 450}, 4},
		"lost before as well": {[]int{-950, 250, 350, 450}, 4},
		"stopped":             {[]int{-90, 10}, 4},
		"never came":          {nil, 3},
	} {
		var times []time.Time
		for _, ms := range c.ms {
			times = append(times, start.Add(time.Duration(ms)*time.Millisecond))
		}
		if got := due(times, w, 10, 0.5); got != c.want {
			t.Errorf("%s: %d are due, want %d", name, got, c.want)
		}
	}
}

func TestSearchFindsTheMost(t *testing.T) {
	for limit := range MaxCameras + 2 {
		r, err := search(func(count int) (*Report, error) {
			return &Report{Cameras: &Cameras{Count: count, Carried: count <= limit}}, nil
		}, silent)
		must(t, err)
		most, want := r.Search.Most, min(limit, MaxCameras)
		if most > want || most < want-want/searchResolution || r.Cameras.Count != max(most, 1) || len(r.Search.Trials) > 16 {
			t.Fatalf("with room for %d: %+v, and the report of %d", limit, r.Search, r.Cameras.Count)
		}
	}
	_, err := search(func(int) (*Report, error) { return nil, errors.New("no broker") }, silent)
	refused(t, err, "no broker")
}
