package bench

import (
	"encoding/json"
	"log/slog"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"gantry/appliance/internal/engines"
	"gantry/internal/testenv"
	"gantry/internal/testmodel"
	"gantry/pipeline"
	"gantry/pipeline/convert"
	"gantry/pipeline/infer/repository"
)

const liveH264 = "-pix_fmt yuv420p -c:v libx264 -preset ultrafast -bf 0 -g 5"

var silent = slog.New(slog.DiscardHandler)

func TestMain(m *testing.M) {
	testenv.Libraries()
	goleak.VerifyTestMain(m)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}

func refused(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error, want %q", want)
	}
	contains(t, err.Error(), want)
}

// newBench has the seeded model for pictures of that size, on the real cpu engine.
func newBench(t *testing.T, size int) *Bench {
	t.Helper()
	dir := t.TempDir()
	_, err := convert.Add(t.Context(), convert.Options{Source: testmodel.Checkpoint(t, testmodel.Options{Size: size}), Repository: dir, Name: "net"})
	must(t, err)
	set, err := engines.Open(t.Context(), engines.Config{Engine: engines.CPU}, silent)
	must(t, err)
	repo, err := repository.Open(t.Context(), repository.Options{Dirs: []string{dir}, Backends: set.Backends(), Log: silent})
	must(t, err)
	t.Cleanup(func() {
		must(t, repo.Close())
		if n := set.Pool().Outstanding(); n != 0 {
			t.Errorf("%d buffers outstanding", n)
		}
		must(t, set.Close())
	})
	detector, err := pipeline.NewDetector(t.Context(), repo, "net")
	must(t, err)
	b, err := New(Config{Engines: set, Repository: repo, Detector: detector, Model: "net", Duration: 300 * time.Millisecond, WarmUp: time.Minute, Log: silent})
	must(t, err)
	b.calm = 0
	return b
}

// render has FFmpeg write a file from one of its test pictures.
func render(t *testing.T, name, picture, flags string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	arguments := append(strings.Fields("-v error -f lavfi -i "+picture+" "+flags), path)
	if out, err := exec.Command(testenv.Program(t, "ffmpeg"), arguments...).CombinedOutput(); err != nil {
		t.Fatalf("ffmpeg: %v\n%s", err, out)
	}
	return path
}

func renderPicture(t *testing.T, picture string) *Picture {
	t.Helper()
	read, err := ReadPicture(render(t, "still.jpg", picture, "-frames:v 1 -pix_fmt yuvj420p"))
	must(t, err)
	return read
}

func renderClip(t *testing.T, name, picture, flags string) *Clip {
	t.Helper()
	clip, err := ReadClip(t.Context(), render(t, name, picture, "-frames:v 10 "+flags), silent)
	must(t, err)
	return clip
}

// sound checks what holds for every run without errors, and that its stages are those named.
func sound(t *testing.T, r *Report, stages string) {
	t.Helper()
	must(t, r.Err())
	_, err := json.Marshal(r)
	must(t, err)
	var names []string
	for _, stage := range r.Stages {
		names = append(names, stage.Name)
	}
	if got := strings.Join(names, " "); got != stages {
		t.Errorf("stages are %q, want %q", got, stages)
	}
	l := r.Latency
	if r.PerSecond <= 0 || l.P50 <= 0 || l.P50 > l.P99 || l.P99 > l.Max || r.MeanBatch < 1 || r.Engine != "cpu" || r.DeviceBytes != nil {
		t.Errorf("unsound report:\n%s", r)
	}
}
