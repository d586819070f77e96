package config

import (
	"context"
	"crypto/sha256"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"gantry/appliance/internal/sources"
	"gantry/appliance/internal/testbroker"
	"gantry/capture"
)

func TestStillsAreFetchedAtFPSAndTwiceInATimeout(t *testing.T) {
	s := newSite(t)
	for keys, want := range map[string]time.Duration{
		"":                                200 * time.Millisecond,
		"fps: 0.5":                        2 * time.Second,
		"fps: 0.2":                        5 * time.Second / 3,
		"fps: 0.001":                      2 * time.Second,
		"fps: 0.1\n  picture_timeout: 1m": 10 * time.Second,
		"fps: 0":                          fastestPoll,
		"fps: 1000":                       fastestPoll,
	} {
		if got := s.load(inCamera + keys).Cameras[0].Source.Interval; got != want {
			t.Errorf("%q: every %v, want %v", keys, got, want)
		}
	}
}

func TestTrustKeysDecideWhetherAnHTTPSCameraIsRead(t *testing.T) {
	camera := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "\xff\xd8\xff\xc0\x00\x02\xff\xda\x00\x02scan\xff\xd9") // the markers of a JPEG
	}))
	camera.Config.ErrorLog = log.New(io.Discard, "", 0)
	camera.StartTLS()
	defer camera.Close()
	s := newSite(t)
	s.write("camera.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: camera.Certificate().Raw})))
	pin := fmt.Sprintf("fingerprint: %X", sha256.Sum256(camera.Certificate().Raw))
	for _, c := range []struct {
		defaults, own string
		trusted       bool
	}{
		{"", "", false},
		{"", pin, true},
		{"", "ca_file: camera.pem", true},
		{"", "ca_file: " + testbroker.NewCertificates(t).CA, false},
		{"ca_file: camera.pem", "", true},
		{"ca_file: camera.pem", pin, true},
		{"skip_verify: true", "", true},
		{"skip_verify: true", "skip_verify: false", false},
		{"skip_verify: true", "fingerprint: " + strings.Repeat("0", 64), false},
	} {
		loaded := s.load(fmt.Sprintf("state_dir: .\ncamera_defaults: {%s}\ncameras: [{name: a, url: '%s', %s}]", c.defaults, camera.URL, c.own))
		source, err := sources.Open(loaded.Cameras[0].Source, nil)
		if err != nil {
			t.Fatal(err)
		}
		ctx, stop := context.WithCancel(t.Context())
		err = source.Stream(ctx, func(capture.Packet) { stop() })
		if read := ctx.Err() != nil; read != c.trusted || !read && !strings.Contains(err.Error(), "certificate") {
			t.Errorf("%+v: %v", c, err)
		}
		stop()
	}
}

func TestTrustFaultsAreReportedOnceAtTheirKey(t *testing.T) {
	s := newSite(t)
	pin := "fingerprint: " + strings.Repeat("ab", 32)
	for keys, want := range map[string]string{
		"fingerprint: AB:CD":          ":5: cameras[0].fingerprint: ",
		"ca_file: missing.pem":        ":5: cameras[0].ca_file: ",
		pin + "\n  skip_verify: true": ":6: cameras[0].skip_verify: set only one",
		pin:                           ":5: cameras[0].fingerprint: would not be used",
	} {
		if got := s.faults(inCamera + keys); len(got.List) != 1 || !strings.Contains(got.Lines(), want) {
			t.Errorf("%s: got %s, want %s", keys, got.Lines(), want)
		}
	}
	s.load("state_dir: .\ncamera_defaults: {skip_verify: true}\ncameras: [{name: a, url: 'rtsp://c/'}, {name: b, url: 'rtsps://c/'}]")
}

func TestARunningModelsLabelsStandInForTheFiles(t *testing.T) {
	s := newSite(t)
	equal(t, len(s.faults(inCamera+"classes: Forklift").List), 1)
	got, err := LoadServing(s.dir+"/gantry.yaml", map[string][]string{"yolov8s": {"forklift"}})
	if err != nil {
		t.Fatal(err)
	}
	equal(t, got.Cameras[0].Classes, []string{"forklift"})
}
