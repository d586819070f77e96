package view

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"gantry/internal/testenv"
	"gantry/pipeline/tensor"
	"gantry/pipeline/vision"
)

// sweepDir turns on the full sweep, and keeps its encoded clips for the next run.
var sweepDir = os.Getenv("GANTRY_VIEW_SWEEP")

// encodings are FFmpeg's options, by name.
var encodings = map[string]string{
	"h264":  "-c:v libx264 -preset veryfast -crf 25 -g 4 -pix_fmt yuv420p",
	"mjpeg": "-c:v mjpeg -q:v 6 -pix_fmt yuvj420p",
}

func clips(t *testing.T) map[string]string {
	paths := map[string]string{}
	for _, name := range []string{"bottle", "car", "one-by-one-person"} {
		paths[name] = testenv.Data(t, "video/"+name+"-detection.mp4")
	}
	demo := filepath.Join(testenv.Root(), ".cache", "demo", "vtest.mp4")
	if _, err := os.Stat(demo); err == nil && sweepDir != "" {
		paths["vtest"] = demo
	}
	return paths
}

func ffmpeg(t *testing.T, args ...string) *exec.Cmd {
	return exec.Command(testenv.Program(t, "ffmpeg"), append([]string{"-nostdin", "-v", "error", "-y", "-threads", "1"}, args...)...)
}

// encode passes a clip through a filter graph and an encoder, and returns the new file.
func encode(t *testing.T, source, graph, encoding string) string {
	t.Helper()
	dir := sweepDir
	if dir == "" {
		dir = t.TempDir()
	}
	path := filepath.Join(dir, fmt.Sprintf("%.8x.mkv", sha256.Sum256([]byte(source+graph+encoding))))
	if _, err := os.Stat(path); err == nil {
		return path
	}
	args := append([]string{"-i", source, "-filter_complex", graph, "-an", "-threads", "1"}, strings.Fields(encoding)...)
	if output, err := ffmpeg(t, append(args, "-f", "matroska", path+".new")...).CombinedOutput(); err != nil {
		t.Fatalf("ffmpeg: %v: %s", err, output)
	}
	check(t, os.Rename(path+".new", path))
	return path
}

// decode samples every frame that the filter lets through.
func decode(t *testing.T, path, filter string) (samples []*Sample) {
	t.Helper()
	command := ffmpeg(t, "-i", path, "-vf", filter+",format=gray", "-vsync", "passthrough", "-c:v", "pgm", "-f", "image2pipe", "-")
	var complaints bytes.Buffer
	command.Stderr = &complaints
	pipe, err := command.StdoutPipe()
	check(t, err)
	check(t, command.Start())
	var picture *vision.Picture
	for frames := bufio.NewReader(pipe); err == nil; {
		var width, height int
		if _, err = fmt.Fscanf(frames, "P5\n%d %d\n255\n", &width, &height); err != nil {
			break
		}
		if picture == nil {
			picture = greyPicture(t, width, height)
		}
		if _, err = io.ReadFull(frames, picture.Pixels.Bytes()); err == nil {
			samples = append(samples, sampleOf(t, picture))
		}
	}
	if failure := command.Wait(); failure != nil || len(samples) == 0 {
		t.Fatalf("ffmpeg: %v: %s", errors.Join(failure, err), &complaints)
	}
	return samples
}

func greyPicture(t testing.TB, width, height int) *vision.Picture {
	plane := vision.Plane{Pitch: width, Step: 1, SubX: 1, SubY: 1}
	return newPicture(t, width*height, vision.Layout{
		Width: width, Height: height, SourceWidth: width, SourceHeight: height, Orientation: 1, Planes: [3]vision.Plane{plane, plane, plane},
	})
}

func newPicture(t testing.TB, size int, layout vision.Layout) *vision.Picture {
	pool := tensor.NewPool(nil)
	pixels, err := tensor.New(pool, tensor.Uint8, int64(size))
	check(t, err)
	t.Cleanup(func() { pixels.Release(); pool.Close() })
	return &vision.Picture{Layout: layout, Pixels: pixels}
}

func sampleOf(t testing.TB, picture *vision.Picture) *Sample {
	sample := new(Sample)
	check(t, sample.Read(picture))
	return sample
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (f Faults) String() string {
	var names []string
	for i, name := range []string{"frozen", "covered", "dark", "blurred", "moved"} {
		if f&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	return "[" + strings.Join(names, " ") + "]"
}

// player feeds a Watch with one sample for each step of time.
type player struct {
	*Watch
	at, step time.Duration
}

func newPlayer(step time.Duration) *player { return &player{Watch: new(Watch), step: step} }

// outcome is what a stretch of footage led to.
type outcome struct {
	ever, last Faults
	// settled is when the faults last changed, from one step before the stretch: a fault may begin at any time in that step.
	settled time.Duration
}

func (p *player) play(samples ...*Sample) (o outcome) {
	start := p.at
	for _, sample := range samples {
		if p.at += p.step; !p.Due(p.at) {
			continue
		}
		if faults := p.Update(p.at, sample); faults != o.last {
			o = outcome{o.ever | faults, faults, p.at - start}
		}
	}
	return o
}

// every keeps one sample of n.
func every(n int, samples []*Sample) (kept []*Sample) {
	for i := n - 1; i < len(samples); i += n {
		kept = append(kept, samples[i])
	}
	return kept
}
