package detect

import (
	"bytes"
	"context"
	"encoding/json"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"gantry/appliance/internal/engines"
	"gantry/internal/testenv"
	"gantry/internal/testmodel"
	"gantry/pipeline"
	"gantry/pipeline/convert"
	"gantry/pipeline/infer/repository"
)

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

// openRepository adds the sources as the versions of the model "net", on the real cpu engine.
func openRepository(t *testing.T, sources ...string) (*repository.Repository, *engines.Set) {
	t.Helper()
	log, dir := slog.New(slog.DiscardHandler), t.TempDir()
	for _, source := range sources {
		_, err := convert.Add(t.Context(), convert.Options{Source: source, Repository: dir, Name: "net"})
		must(t, err)
	}
	set, err := engines.Open(t.Context(), engines.Config{Engine: engines.CPU}, log)
	must(t, err)
	repo, err := repository.Open(t.Context(), repository.Options{Dirs: []string{dir}, Backends: set.Backends(), Log: log})
	must(t, err)
	t.Cleanup(func() {
		must(t, repo.Close())
		if n := set.Pool().Outstanding(); n != 0 {
			t.Errorf("%d buffers outstanding", n)
		}
		must(t, set.Close())
	})
	return repo, set
}

func optionsFor(t *testing.T, model string) Options {
	t.Helper()
	repo, set := openRepository(t, model)
	detector, err := pipeline.NewDetector(t.Context(), repo, "net")
	must(t, err)
	return Options{Detector: detector, Pool: set.Pool(), JSON: true, Log: slog.New(slog.DiscardHandler)}
}

// tinyOptions has the seeded model, and moves the test into an empty folder.
func tinyOptions(t *testing.T) Options {
	t.Helper()
	t.Chdir(t.TempDir())
	return optionsFor(t, testmodel.Checkpoint(t, testmodel.Options{Size: 320}))
}

type outcome struct {
	lines       []line
	out, faults string
	err         error
}

func runOn(ctx context.Context, t *testing.T, options Options, arguments ...string) outcome {
	t.Helper()
	var out, faults bytes.Buffer
	options.Out, options.Faults = &out, &faults
	got := outcome{err: Run(ctx, arguments, options)}
	got.out, got.faults = out.String(), faults.String()
	for text := range strings.Lines(got.out) {
		if options.JSON {
			var l line
			must(t, json.Unmarshal([]byte(text), &l))
			got.lines = append(got.lines, l)
		}
	}
	return got
}

func (o outcome) places() string {
	var places []string
	for _, l := range o.lines {
		places = append(places, l.place())
	}
	return strings.Join(places, ",")
}

// render has FFmpeg write a file from one of its test pictures.
func render(t *testing.T, path, picture, flags string) {
	t.Helper()
	ffmpeg(t, append(strings.Fields("-f lavfi -i "+picture+" "+flags), path)...)
}

func ffmpeg(t *testing.T, arguments ...string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(arguments[len(arguments)-1]), 0o700))
	if out, err := exec.Command(testenv.Program(t, "ffmpeg"), append([]string{"-v", "error"}, arguments...)...).CombinedOutput(); err != nil {
		t.Fatalf("ffmpeg: %v\n%s", err, out)
	}
}
