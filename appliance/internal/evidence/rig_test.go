package evidence

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/goleak"

	"gantry/appliance/internal/feed"
	"gantry/appliance/internal/testbroker"
	"gantry/capture"
	videofile "gantry/capture/file"
	"gantry/internal/testenv"
	"gantry/pipeline"
	"gantry/pipeline/count"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const interval = 100 * time.Millisecond

var crossing = count.Event{Kind: count.LineCrossed, Line: "gate", Direction: count.In, Label: "person", Track: 7}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type rig struct {
	*Store
	t   testing.TB
	log *testbroker.Log
}

// open makes a store that does not depend on how full the test machine's disk is.
func open(t testing.TB, config Config) rig {
	t.Helper()
	log := &testbroker.Log{}
	config.Log = slog.New(slog.NewTextHandler(log, nil))
	if config.Dir == "" {
		config.Dir = t.TempDir()
	}
	config.KeepFree = max(config.KeepFree, 1)
	store, err := Open(config)
	check(t, err)
	t.Cleanup(func() { check(t, store.Close()) })
	return rig{store, t, log}
}

// bubble runs a test on a fake clock.
func bubble(t *testing.T, config Config, test func(*testing.T, rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(t, open(t, config)) })
}

func (r rig) request(method, address string, header http.Header) *httptest.ResponseRecorder {
	request, response := httptest.NewRequest(method, address, nil), httptest.NewRecorder()
	request.Header = header
	r.Handler().ServeHTTP(response, request)
	return response
}

func (r rig) status(address string) int { return r.request(http.MethodGet, address, nil).Code }

func (r rig) get(address string) []byte {
	r.t.Helper()
	if address == "" {
		r.t.Fatalf("no address; the log has: %s", r.log)
	}
	response := r.request(http.MethodGet, address, nil)
	if response.Code != http.StatusOK {
		r.t.Fatalf("%s: %d %s; the log has: %s", address, response.Code, response.Body, r.log)
	}
	return response.Body.Bytes()
}

// put stores a file as a worker does.
func (r rig) put(size int) string {
	stamp := r.shelf.clock.next()
	p := r.shelf.promise("dock", newStem("dock", time.Now(), stamp), stamp, plainKind)
	r.shelf.fulfil(p, int64(size), writing(bytes.Repeat([]byte("x"), size)))
	return r.address(p)
}

// count adds up a metric's series that have all the label values.
func (r rig) count(name string, values ...string) (sum int) {
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(r.Collector())
	families, err := registry.Gather()
	check(r.t, err)
	for _, family := range families {
		for _, series := range family.GetMetric() {
			matches := family.GetName() == "gantry_evidence_"+name
			for _, value := range values {
				matches = matches && strings.Contains(series.String(), `"`+value+`"`)
			}
			if matches {
				sum += int(series.GetCounter().GetValue() + series.GetGauge().GetValue())
			}
		}
	}
	return sum
}

func filesIn(t *testing.T, dir string) (names []string) {
	t.Helper()
	check(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && entry.Name() != clockFile {
			names = append(names, name)
		}
		return err
	}))
	return names
}

// harmless is what FFmpeg says on joining any open group of H.264, which frees pictures from before it.
var harmless = regexp.MustCompile(`.*mmco: unref short failure|Last message repeated.*`)

// ffmpeg fails the test on any other complaint. The arguments are split at spaces.
func ffmpeg(t testing.TB, arguments string) []byte {
	t.Helper()
	command := exec.Command(testenv.Program(t, "ffmpeg"), strings.Fields("-nostdin -v error -y "+arguments)...)
	var said bytes.Buffer
	command.Stderr = &said
	output, err := command.Output()
	if err != nil || strings.TrimSpace(harmless.ReplaceAllString(said.String(), "")) != "" {
		t.Fatalf("ffmpeg %s: %v\n%s", arguments, err, &said)
	}
	return output
}

func packetsOf(t testing.TB, path string) (packets []capture.Packet) {
	t.Helper()
	err := (&videofile.Source{Path: path}).Stream(context.Background(), func(p capture.Packet) { packets = append(packets, p) })
	if !errors.Is(err, io.EOF) {
		t.Fatal(err)
	}
	return packets
}

// video makes 12 s of a test card with a picture every interval, in which no two are alike.
func video(t testing.TB, size, encoder string) (path string, packets []capture.Packet) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "source.mp4")
	if strings.Contains(encoder, "mjpeg") {
		path = strings.Replace(path, ".mp4", ".mjpeg", 1)
	}
	ffmpeg(t, "-f lavfi -i testsrc2=rate=10:duration=12:size="+size+" -c:v "+encoder+" "+path)
	packets = packetsOf(t, path)
	for i := range packets {
		if packets[i].Codec == capture.JPEG {
			packets[i].PTS = time.Duration(i) * interval
		}
	}
	return path, packets
}

// play delivers packets as a camera would, and returns the last as it was delivered.
func play(r *Recorder, packets []capture.Packet) (last capture.Packet) {
	for _, last = range packets {
		time.Sleep(interval)
		last.Received = time.Now()
		r.Packet(last)
	}
	return last
}

// cross reports a crossing in the picture of a packet.
func cross(r *Recorder, packet capture.Packet) feed.Evidence {
	return r.Result(pipeline.Result{Time: packet.Received, PTS: packet.PTS, Events: []count.Event{crossing}})[0]
}
