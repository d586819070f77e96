package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"gantry/appliance/internal/testbroker"
	"gantry/internal/testenv"
	"gantry/internal/testmodel"
)

const (
	footprintFPS                     = 5
	footprintWarmUp, footprintWindow = 8 * time.Second, 12 * time.Second
	// cpuNoise is how much two runs of the same load differ.
	cpuNoise = 1.15
	// stepNoise is wider, as it is for a difference between two runs.
	stepNoise       = 1.5
	mostMegabytes   = 400
	slowestStart    = 3 * time.Second
	analysedPicture = "gantry_camera_frames_analysed_total"
)

func skipUnlessFootprint(t *testing.T) {
	if os.Getenv("GANTRY_TEST_FOOTPRINT") == "" {
		t.Skip("`make footprint` runs this, as it needs a quiet machine")
	}
}

type footprint struct{ cameras, megabytes, cores, results float64 }

func (a appliance) footprint(cameras int) footprint {
	testbroker.Eventually(a.t, "every camera to be good", func() bool {
		time.Sleep(250 * time.Millisecond)
		return a.gauges().sum("gantry_camera_quality{", `"good"`) == float64(cameras)
	})
	time.Sleep(footprintWarmUp)
	first, began := a.gauges(), time.Now()
	var last gauges
	var resident []float64
	for range 3 { // few, as a scrape costs CPU too
		time.Sleep(footprintWindow / 3)
		last = a.gauges()
		resident = append(resident, last[residentBytes])
	}
	rate := func(name string) float64 { return (last.sum(name) - first.sum(name)) / time.Since(began).Seconds() }
	return footprint{float64(cameras), medianOf(resident) / 1e6, rate("process_cpu_seconds_total"), rate(analysedPicture)}
}

func TestFootprintGrowsNoFasterThanTheCameras(t *testing.T) {
	skipUnlessFootprint(t)
	// At this size the network costs next to nothing, so the process's CPU time is that outside it.
	s, broker := newSite(t, testmodel.Checkpoint(t, testmodel.Options{Size: 64})), testbroker.Start(t, testbroker.Options{})
	sources := playFootage(t)
	var all []footprint
	for _, cameras := range []int{10, 30, 100} {
		var entries []string
		for i := range cameras {
			entries = append(entries, fmt.Sprintf("{name: cam%d, url: '%s', fps: %d}", i, sources[i%len(sources)].steady, footprintFPS))
		}
		s.configure("mqtt: {url: 'tcp://%s'}\ncamera_defaults: {%s}\ncameras: [%s]", broker.Address, walkerRules, strings.Join(entries, ", "))
		box := ready(prepare(t, "run", "--config", s.config))
		f := box.footprint(cameras)
		box.stop()
		all = append(all, f)
		t.Logf("%3d cameras: %.0f MB resident, %.3f cores, %.0f results a second, %.2f ms of CPU for each",
			cameras, f.megabytes, f.cores, f.results, 1000*f.cores/f.results)
		if f.results < 0.9*footprintFPS*f.cameras {
			t.Errorf("%d cameras were not kept up with, so their cost is understated; use a quieter machine", cameras)
		}
		if times := f.cameras / all[0].cameras; f.megabytes > times*all[0].megabytes || f.cores > cpuNoise*times*all[0].cores {
			t.Errorf("%d cameras cost more than %v times as much as %v", cameras, times, all[0].cameras)
		}
	}
	// The fixed cost would hide a great deal of growth in the totals.
	step := func(a, b footprint) float64 { return (b.megabytes - a.megabytes) / (b.cameras - a.cameras) }
	early, late := step(all[0], all[1]), step(all[1], all[2])
	t.Logf("a camera adds %.2f MB up to 30, and %.2f MB from there", early, late)
	if late > stepNoise*early {
		t.Error("each further camera takes more memory")
	}
}

func TestFootprintOfOneCameraWithYOLOv8s(t *testing.T) {
	skipUnlessFootprint(t)
	if engine != "cpu" {
		t.Skip("the limits are for the CPU")
	}
	s, broker := newSite(t, testenv.Data(t, "models/yolov8s.pt")), testbroker.Start(t, testbroker.Options{})
	source := startCamera(t, "rtsp", fullHDClip(t))
	s.configure("mqtt: {url: 'tcp://%s'}\ncameras: [{name: dock, url: '%s', username: viewer, password: '%s', max_result_age: 1m}]",
		broker.Address, source.url, password)
	began := time.Now()
	box := ready(prepare(t, "run", "--config", s.config))
	start, spent := time.Since(began), box.gauges()["process_cpu_seconds_total"]
	f := box.footprint(1)
	status := must(os.ReadFile(fmt.Sprintf("/proc/%d/status", box.command.Process.Pid)))(t)
	peak := must(strconv.ParseFloat(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]), 64))(t) * 1024 / 1e6
	box.stop()
	t.Logf("ready after %v and %.2f s of CPU; %.0f MB resident, %.0f MB at the most; %.1f results a second",
		start.Round(time.Millisecond), spent, f.megabytes, peak, f.results)
	if start >= slowestStart || peak >= mostMegabytes || f.results == 0 {
		t.Errorf("want results, a start within %v, and under %d MB", slowestStart, mostMegabytes)
	}
}

func fullHDClip(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "room.mp4")
	must(exec.Command(testenv.Program(t, "ffmpeg"), "-nostdin", "-t", "4", "-i", testenv.Data(t, "video/one-by-one-person-detection.mp4"),
		"-vf", "fps=15,scale=1920:1080", "-c:v", "libx264", "-preset", "superfast", "-pix_fmt", "yuv420p", "-g", "30", path).Output())(t)
	return path
}
