package decode

import (
	"bytes"
	"image"
	"image/jpeg"
	"image/png"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"gantry/internal/testenv"
)

func sampleFile(t *testing.T, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(testenv.Data(t, name))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// secondOpinion decodes a sample with image/jpeg or, where that cannot, with FFmpeg.
func secondOpinion(t *testing.T, name string) image.Image {
	t.Helper()
	if strings.HasSuffix(name, "testimgari.jpg") { // neither reads arithmetic coding
		name = "jpeg/libjpeg-turbo/testorig.jpg"
	}
	if m, err := jpeg.Decode(bytes.NewReader(sampleFile(t, name))); err == nil {
		return m
	}
	out, err := exec.CommandContext(t.Context(), testenv.Program(t, "ffmpeg"), "-v", "error", "-i", testenv.Data(t, name),
		"-frames:v", "1", "-c:v", "png", "-f", "image2pipe", "-").Output()
	if err != nil {
		t.Fatal(err)
	}
	m, err := png.Decode(bytes.NewReader(out))
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func TestEverySampleJPEGDecodesUpright(t *testing.T) {
	rows := regexp.MustCompile("(?m)^\\| `([\\w-]+/[^`]+)` \\| (\\d+) x (\\d+) \\|[^|]+\\|$").
		FindAllStringSubmatch(string(sampleFile(t, "README.md")), -1)
	files, _ := filepath.Glob(filepath.Join(testenv.Data(t, "jpeg"), "*", "*"))
	if len(rows) == 0 || len(rows) != len(files) {
		t.Fatalf("the README lists %d files, the folder holds %d", len(rows), len(files))
	}
	portrait := secondOpinion(t, "jpeg/orientation/Portrait_1.jpg")
	for _, row := range rows {
		t.Run(row[1], func(t *testing.T) {
			name := "jpeg/" + row[1]
			data := sampleFile(t, name)
			picture := decodedImage(t, data, Fit{})
			if strconv.Itoa(picture.SourceWidth) != row[2] || strconv.Itoa(picture.SourceHeight) != row[3] {
				t.Fatalf("size is %dx%d, want %sx%s", picture.SourceWidth, picture.SourceHeight, row[2], row[3])
			}
			want := portrait
			if !strings.HasPrefix(row[1], "orientation/") {
				want = secondOpinion(t, name)
			}
			// The others repeat chroma samples where we interpolate, and each portrait shows its own digit.
			if e := meanError(t, picture, want); e > 5 {
				t.Errorf("mean error %.2f", e)
			}
			for _, by := range []int{2, 4, 8} {
				checkReduced(t, data, want, by)
			}
		})
	}
}

func checkReduced(t *testing.T, data []byte, want image.Image, by int) {
	t.Helper()
	size := want.Bounds().Size()
	fit := Fit{Width: size.X / (by * surplus), Height: size.Y}
	if fit.Width < 2 {
		return
	}
	picture := decodedImage(t, data, fit)
	if width, _ := picture.Upright(); width != (size.X+by-1)/by {
		t.Errorf("reduced by %d: width is %d of %d", by, width, size.X)
	}
	if e := meanError(t, picture, want); e > float64(10+2*by) { // blur
		t.Errorf("reduced by %d: mean error %.2f", by, e)
	}
}

func TestCutOffSamplesAreRefused(t *testing.T) {
	for _, name := range []string{
		"go/video-001.progressive.jpeg", "go/video-001.cmyk.jpeg", "go/video-001.restart2.jpeg",
		"libjpeg-turbo/testimgari.jpg", "zune/sos_news.jpeg", "image-rs/mjpeg.jpg", "camera/canon-ixus.jpg",
	} {
		t.Run(name, func(t *testing.T) {
			data := sampleFile(t, "jpeg/"+name)
			for tenth := 1; tenth < 10; tenth++ {
				refusesImage(t, data[:len(data)*tenth/10], "cut off")
			}
			refusesImage(t, data[:bytes.LastIndex(data, []byte{0xff, 0xda})], "cut off")
		})
	}
}

func TestJPEGWithAPartMissingIsRefused(t *testing.T) {
	scans := sampleFile(t, "jpeg/zune/sos_news.jpeg")
	refusesImage(t, slices.Concat(scans[:bytes.LastIndex(scans, []byte{0xff, 0xda})], []byte{0xff, 0xd9}), "cut off")

	restarts := sampleFile(t, "jpeg/go/video-001.restart2.jpeg")
	first, second := bytes.LastIndex(restarts, []byte{0xff, 0xd0}), bytes.LastIndex(restarts, []byte{0xff, 0xd1})
	refusesImage(t, slices.Concat(restarts[:first], restarts[second:]), "damaged")
}

func TestJPEGScansAreLimited(t *testing.T) {
	data := sampleFile(t, "jpeg/go/video-001.q50.420.progressive.jpeg")
	first := bytes.Index(data, []byte{0xff, 0xda})
	scan := data[first : first+bytes.Index(data[first:], []byte{0xff, 0xc4})]
	repeated := func(times int) []byte { return slices.Concat(data[:first], bytes.Repeat(scan, times), data[first:]) }
	decodedImage(t, repeated(40), Fit{})
	refusesImage(t, repeated(5000), "limit of 64 scans")
}
