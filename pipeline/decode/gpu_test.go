//go:build gpu

package decode

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"gantry/internal/testenv"
	"gantry/pipeline/infer"
)

var networkFit = Fit{Width: 640, Height: 640}

func openTestGPU(t testing.TB) *GPU {
	t.Helper()
	testenv.Libraries()
	g, err := OpenGPU(GPUOptions{Log: slog.New(slog.NewTextHandler(os.Stderr, nil))})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		g.Close()
		if c := g.cards[0]; c.memory.held != 0 || c.streams.Load() != 0 {
			t.Errorf("%d bytes and %d streams are left", c.memory.held, c.streams.Load())
		}
	})
	return g
}

func TestStoredClipsOnTheGPU(t *testing.T) {
	g := openTestGPU(t)
	checkStoredClips(t, g)
	if stats := g.Stats(); stats.VideoOnGPU == 0 || stats.VideoOnCPU != 0 {
		t.Errorf("%+v", stats)
	}
}

func TestVideoThatTheGPUDeclinesGoesToTheCPU(t *testing.T) {
	g, clip := openTestGPU(t), readClip(t, "h264-444")
	got := play(t, clip.packets, VideoOptions{GPU: g}, 2)
	if len(got.errs) > 0 && strings.Contains(got.errs[0].Error(), "libavcodec") {
		t.Skipf("handed to the CPU, which cannot decode video here: %v", got.errs[0])
	}
	if !slices.Equal(got.sums, clip.sums) || g.Stats().VideoOnCPU != 20 {
		t.Errorf("frames %v, errors %v, %+v", clip.places(got.sums), got.errs, g.Stats())
	}
}

func usesNVJPEG(t testing.TB, g *GPU) {
	t.Helper()
	if err := g.startJPEG(); err != nil {
		t.Skip(err)
	}
}

// All at once, so that pictures of every kind share batches.
func TestJPEGsAreTheSameOnTheGPU(t *testing.T) {
	g := openTestGPU(t)
	usesNVJPEG(t, g)
	paths, _ := filepath.Glob(filepath.Join(testenv.Data(t, "jpeg"), "*", "*"))
	pool := imagePool(t)
	var all sync.WaitGroup
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		want := decodedImage(t, data, Fit{})
		all.Go(func() {
			got, err := g.Image(data, pool, Fit{Width: 4096, Height: 4096})
			if err != nil {
				t.Errorf("%s: %v", path, err)
				return
			}
			defer got.Release()
			if off := meanError(t, got, want.RGBA()); off > 0.5 {
				t.Errorf("%s is off by %.2f levels", path, off)
			}
		})
	}
	all.Wait()
	if stats := g.Stats(); stats.JPEGsOnGPU < 8 || stats.JPEGsOnCPU < 10 {
		t.Errorf("%+v", stats)
	}
}

func TestJPEGWithAPartMissingIsRefusedOnTheGPUToo(t *testing.T) {
	g, whole := openTestGPU(t), sampleFrame()
	usesNVJPEG(t, g)
	middle := len(whole) / 2
	for name, data := range map[string][]byte{
		"cut off":          whole[:middle],
		"cut and closed":   slices.Concat(whole[:middle], []byte("\xff\xd9")),
		"nearly whole":     slices.Concat(whole[:len(whole)*98/100], []byte("\xff\xd9")),
		"hole":             slices.Concat(whole[:middle], whole[middle+20000:]),
		"then a new frame": slices.Concat(whole[:middle], whole),
	} {
		for range 8 { // leaves the whole picture in the decoder's own memory
			picture, err := g.Image(whole, imagePool(t), networkFit)
			if err != nil || picture.Pixels.Device() == nil {
				t.Fatalf("the whole picture was not decoded on the GPU: %v", err)
			}
			picture.Release()
		}
		picture, err := g.Image(data, imagePool(t), networkFit)
		if err == nil {
			picture.Release()
		}
		if !errors.Is(err, infer.ErrInvalid) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func BenchmarkJPEGOnTheGPU(b *testing.B) {
	g, pool := openTestGPU(b), imagePool(b)
	usesNVJPEG(b, g)
	file := sampleFrame()
	for _, callers := range []int{1, 32, g.Capacity()} {
		b.Run(fmt.Sprint("callers=", callers), func(b *testing.B) {
			var all sync.WaitGroup
			for range callers {
				all.Go(func() {
					for range b.N / callers {
						picture, err := g.Image(file, pool, networkFit)
						if err != nil {
							b.Error(err)
							return
						}
						picture.Release()
					}
				})
			}
			all.Wait()
			b.ReportMetric(float64(b.N/callers*callers)/b.Elapsed().Seconds(), "frames/s")
		})
	}
}
