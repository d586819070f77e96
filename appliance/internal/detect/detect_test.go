package detect

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"image/jpeg"
	"io"
	"log/slog"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"gantry/appliance/internal/annotate"
	"gantry/appliance/internal/simulate"
	"gantry/internal/testmodel"
	"gantry/pipeline"
)

const (
	card = "testsrc2=s=320x180:r=25"
	one  = "-frames:v 1"
	h264 = "-c:v libx264 -pix_fmt yuv420p -g 10 -bf 2"
)

func TestImagesAndFoldersComeInOrderAndFaultsSpareTheRest(t *testing.T) {
	options := tinyOptions(t)
	render(t, "shots/b.JPG", "testsrc2=s=2560x1440", one)
	render(t, "shots/a.png", card, one)
	render(t, "shots/nameless", card, one+" -f mjpeg")
	render(t, "shots/clip.mjpeg", card, one)
	render(t, "shots/inner/c.jpg", card, one)
	render(t, "grey.png", "color=gray:s=64x48", one)
	for _, junk := range []string{"shots/notes.txt", "shots/._b.JPG", "shots/broken.jpg"} {
		must(t, os.WriteFile(junk, []byte("junk"), 0o600))
	}
	must(t, os.Mkdir("empty", 0o700))

	got := runOn(t.Context(), t, options, "missing.jpg", "shots", "empty", "shots/notes.txt", "grey.png")
	if want := "shots/a.png,shots/b.JPG,shots/nameless,grey.png"; got.places() != want {
		t.Fatalf("got %s, want %s", got.places(), want)
	}
	if b := got.lines[1]; b.Width != 2560 || b.Height != 1440 || len(b.Detections) == 0 || b.Detections[0].Label == "" {
		t.Errorf("got %+v", b)
	}
	if !strings.HasSuffix(got.out, `{"source":"grey.png","width":64,"height":48,"detections":[]}`+"\n") {
		t.Errorf("got %s", got.out)
	}
	var blamed []string
	for fault := range strings.Lines(got.faults) {
		blamed = append(blamed, strings.Split(fault, ": ")[1])
	}
	if !slices.Equal(blamed, []string{"missing.jpg", "shots/broken.jpg", "empty", "shots/notes.txt"}) ||
		got.err == nil || got.err.Error() != "4 of 8 inputs failed" {
		t.Errorf("%v, after:\n%s", got.err, got.faults)
	}
}

func TestThresholdsAndText(t *testing.T) {
	options := tinyOptions(t)
	render(t, "a\nb.png", card, one)
	all := runOn(t.Context(), t, options, "a\nb.png").lines[0].Detections
	options.Thresholds.IoU = 0.95
	if loose := runOn(t.Context(), t, options, "a\nb.png").lines[0].Detections; len(loose) <= len(all) {
		t.Errorf("%d boxes at IoU 0.95, and %d at 0.45", len(loose), len(all))
	}
	options.Thresholds, options.JSON = pipeline.Thresholds{Confidence: all[len(all)-1].Score}, false
	got := runOn(t.Context(), t, options, "a\nb.png")
	if !strings.HasPrefix(got.out, `"a\nb.png": 320x180, `) || strings.Count(got.out, "\n  ") >= len(all) || !strings.Contains(got.out, all[0].Label) {
		t.Errorf("of %d boxes, above the weakest:\n%s", len(all), got.out)
	}
}

func TestVideosGiveEveryFrame(t *testing.T) {
	options := tinyOptions(t)
	render(t, "a.mp4", card, "-frames:v 23 "+h264)
	render(t, "b.mjpeg", card, "-frames:v 4")
	got := runOn(t.Context(), t, options, "a.mp4", "b.mjpeg")
	if got.err != nil || len(got.lines) != 27 {
		t.Fatalf("%v, %s, %s", got.err, got.faults, got.places())
	}
	for i, l := range got.lines {
		if l.Frame != uint64(i%23+1) || l.Width != 320 || len(l.Detections) == 0 {
			t.Errorf("line %d is %+v", i, l)
		}
	}
	options.MaxFrames = 2
	first := runOn(t.Context(), t, options, "a.mp4", "b.mjpeg")
	if want := slices.Concat(got.lines[:2], got.lines[23:25]); first.err != nil || !reflect.DeepEqual(first.lines, want) {
		t.Errorf("%v, %s", first.err, first.places())
	}
}

func TestDamagedVideoGoesOnFromTheNextKeyframe(t *testing.T) {
	options := tinyOptions(t)
	render(t, "a.mp4", card, "-frames:v 30 "+h264+" -bf 0 -sc_threshold 0")
	data, err := os.ReadFile("a.mp4")
	must(t, err)
	clear(data[len(data)/2:][:40])
	must(t, os.WriteFile("a.mp4", data, 0o600))
	got := runOn(t.Context(), t, options, "a.mp4")
	left := fmt.Sprintf("; %d frames were left out", 30-len(got.lines))
	if got.err == nil || len(got.lines) < 20 || !strings.Contains(got.faults, left) || !strings.HasSuffix(got.places(), "frame 30") {
		t.Errorf("%v, %s, %s", got.err, got.faults, got.places())
	}
}

func TestAnnotateChangesNeitherInputsNorBoxes(t *testing.T) {
	options := tinyOptions(t)
	render(t, "in/a.jpg", "testsrc2=s=2560x1440", one)
	render(t, "in/a.png", card, one)
	render(t, "a.mp4", card, one+" "+h264)
	must(t, os.WriteFile("in/bad.jpg", nil, 0o600))
	before, err := os.ReadFile("in/a.jpg")
	must(t, err)
	plain := runOn(t.Context(), t, options, "a.mp4", "in")
	options.Annotated, err = annotate.NewFolder("in")
	must(t, err)
	got := runOn(t.Context(), t, options, "a.mp4", "in")

	names := []string{"in/a_000001.jpg", "in/a-2.jpg", "in/a-3.jpg"}
	if entries, _ := os.ReadDir("in"); len(got.lines) != len(names) || len(entries) != 6 {
		t.Fatalf("%s, leaving %v", got.places(), entries)
	}
	for i, l := range got.lines {
		data, err := os.ReadFile(names[i])
		must(t, err)
		size, err := jpeg.DecodeConfig(bytes.NewReader(data))
		if err != nil || size.Width != l.Width || l.Annotated != names[i] || !reflect.DeepEqual(l.Detections, plain.lines[i].Detections) {
			t.Errorf("%s: %v, %d wide, line %+v", names[i], err, size.Width, l)
		}
	}
	if after, _ := os.ReadFile("in/a.jpg"); !bytes.Equal(before, after) {
		t.Error("an input was overwritten")
	}
}

// writerFunc calls a function for each write.
type writerFunc func() error

func (f writerFunc) Write(p []byte) (int, error) { return len(p), f() }

func TestCameras(t *testing.T) {
	options := tinyOptions(t)
	render(t, "a.mp4", card, "-frames:v 20 "+h264)
	camera, err := simulate.Start(t.Context(), simulate.Config{Video: "a.mp4", Username: "viewer", Password: "hunter2"})
	must(t, err)
	defer camera.Close()
	login := func(url, password string) string { return strings.Replace(url, "://", "://viewer:"+password+"@", 1) }
	var log bytes.Buffer
	options.MaxFrames, options.Log = 3, slog.New(slog.NewTextHandler(&log, nil))
	options.Annotated, err = annotate.NewFolder("out")
	must(t, err)

	got := runOn(t.Context(), t, options, login(camera.RTSPURL, "hunter2"), login(camera.RTSPURL, "hunter3"), login(camera.MJPEGURL, "hunter2"))
	if len(got.lines) != 6 || !strings.Contains(got.faults, "login refused") || got.err == nil || strings.Contains(got.out+got.faults+log.String(), "hunter") {
		t.Fatalf("%v\n%s%s%s", got.err, got.faults, got.out, &log)
	}
	if l := got.lines[5]; l.Frame != 3 || len(l.Detections) == 0 || l.Annotated != "out/camera_000003-2.jpg" {
		t.Errorf("got %+v", l)
	}

	ctx, interrupt := context.WithCancel(t.Context())
	options.MaxFrames, options.Faults, options.Out = 0, io.Discard, writerFunc(func() error { interrupt(); return nil })
	if err := Run(ctx, []string{login(camera.MJPEGURL, "hunter2")}, options); err != nil {
		t.Errorf("leaving a camera: %v", err)
	}
	options.Out = writerFunc(func() error { camera.Close(); return nil })
	if err := Run(t.Context(), []string{login(camera.MJPEGURL, "hunter2")}, options); err == nil {
		t.Error("a camera that went away was no fault")
	}
}

func TestRunStopsWhenInterruptedOrUnableToWrite(t *testing.T) {
	options := tinyOptions(t)
	render(t, "a.mp4", card, "-frames:v 100 "+h264)
	ctx, interrupt := context.WithCancel(t.Context())
	options.Faults, options.Out = io.Discard, writerFunc(func() error { interrupt(); return nil })
	if err := Run(ctx, []string{"a.mp4"}, options); !errors.Is(err, context.Canceled) {
		t.Errorf("interrupted: %v", err)
	}
	options.Out = writerFunc(func() error { return io.ErrShortWrite })
	if err := Run(t.Context(), []string{"a.mp4"}, options); !errors.Is(err, io.ErrShortWrite) {
		t.Errorf("full disk: %v", err)
	}
}

func TestDetectorFindsItsVersion(t *testing.T) {
	repo, _ := openRepository(t, testmodel.Checkpoint(t, testmodel.Options{Labels: []string{"old", "b", "c"}, Size: 320}),
		testmodel.Checkpoint(t, testmodel.Options{Labels: []string{"new", "b", "c"}}))
	fits := map[any]bool{}
	for model, want := range map[string]string{
		"net": "new cpu", "net:1": "old cpu", "net:2": "new cpu",
		"net:3": "version 3", "net:0": "whole number from 1", "net:x": "whole number from 1",
		"nett": "gantry model add", "net_pipeline": "name the network, net,",
	} {
		detector, err := pipeline.NewDetector(t.Context(), repo, model)
		got := fmt.Sprint(err)
		if err == nil {
			got, fits[detector.Fit()] = detector.Labels()[0]+" "+detector.Engine(), true
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", model, got, want)
		}
	}
	if len(fits) != 2 {
		t.Errorf("two sizes of network have the fits %v", fits)
	}
}
