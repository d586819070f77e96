package decode

import (
	"bytes"
	"encoding/base64"
	"errors"
	"image"
	"image/color"
	"image/gif"
	"image/jpeg"
	"image/png"
	"math"
	"strings"
	"testing"

	"golang.org/x/image/bmp"
	"golang.org/x/image/tiff"

	"gantry/pipeline/infer"
	"gantry/pipeline/internal/steps"
	"gantry/pipeline/tensor"
	"gantry/pipeline/vision"
)

// imagePool fails the test if a buffer is still out when it ends.
func imagePool(t testing.TB) *tensor.Pool {
	t.Helper()
	pool := tensor.NewPool(nil)
	t.Cleanup(func() {
		if left := pool.Outstanding(); left != 0 {
			t.Errorf("%d buffers were not released", left)
		}
	})
	return pool
}

func decodedImage(t testing.TB, data []byte, fit Fit) *vision.Picture {
	t.Helper()
	picture, err := Image(data, imagePool(t), fit)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(picture.Release)
	return picture
}

func refusesImage(t *testing.T, data []byte, want string) {
	t.Helper()
	picture, err := Image(data, imagePool(t), Fit{})
	if err == nil {
		picture.Release()
	}
	if !errors.Is(err, infer.ErrInvalid) || !strings.Contains(err.Error(), want) {
		t.Errorf("%d bytes: got %v, want an invalid request that says %q", len(data), err, want)
	}
}

// ramps is smooth, and looks different under every orientation and every order of the channels.
func ramps(width, height int) *image.RGBA {
	m := image.NewRGBA(image.Rect(0, 0, width, height))
	for y := range height {
		for x := range width {
			m.SetRGBA(x, y, color.RGBA{uint8(20 + 200*x/width), uint8(30 + 180*y/height), 60, 255})
		}
	}
	return m
}

func asJPEG(t testing.TB, m image.Image) []byte {
	t.Helper()
	var out bytes.Buffer
	if err := jpeg.Encode(&out, m, &jpeg.Options{Quality: 90}); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

func asPNG(t testing.TB, m image.Image) []byte {
	t.Helper()
	var out bytes.Buffer
	if err := png.Encode(&out, m); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

// meanError compares a picture with an upright image, in levels of 255. It skips most rows of a tall one.
func meanError(t *testing.T, picture *vision.Picture, want image.Image) float64 {
	t.Helper()
	size := want.Bounds().Size()
	if picture.SourceWidth != size.X || picture.SourceHeight != size.Y {
		t.Fatalf("size is %dx%d, want %v", picture.SourceWidth, picture.SourceHeight, size)
	}
	sampler := picture.Sampler(size.X, size.Y)
	row := [3][]float32{make([]float32, size.X), make([]float32, size.X), make([]float32, size.X)}
	var sum, count float64
	for y := size.Y - 1; y >= 0; y -= 1 + size.Y/60 {
		sampler.Row(y, row[0], row[1], row[2])
		for x := range size.X {
			r, g, b, _ := want.At(x, y).RGBA()
			for channel, value := range [3]uint32{r, g, b} {
				sum += math.Abs(float64(row[channel][x])*255 - float64(value>>8))
				count++
			}
		}
	}
	return sum / count
}

func TestImageNamesWhatItWasGivenInstead(t *testing.T) {
	m := ramps(8, 8)
	var asGIF, asBMP, asTIFF bytes.Buffer
	if err := errors.Join(gif.Encode(&asGIF, m, nil), bmp.Encode(&asBMP, m), tiff.Encode(&asTIFF, m, nil)); err != nil {
		t.Fatal(err)
	}
	for want, data := range map[string]string{
		"empty":          "",
		"GIF":            asGIF.String(),
		"BMP":            asBMP.String(),
		"TIFF":           asTIFF.String(),
		"WebP":           "RIFF\x24\x00\x00\x00WEBPVP8 \x18\x00\x00\x00",
		"HEIC":           "\x00\x00\x00\x18ftypheic\x00\x00\x00\x00",
		"AVIF":           "\x00\x00\x00\x18ftypavif\x00\x00\x00\x00",
		"MP4":            "\x00\x00\x00\x18ftypisom\x00\x00\x00\x00",
		"JPEG as base64": base64.StdEncoding.EncodeToString(asJPEG(t, m)),
		"PNG as base64":  base64.StdEncoding.EncodeToString(asPNG(t, m)),
		"data URL":       "data:image/jpeg;base64,/9j/",
		"read as text":   string([]rune(string(asJPEG(t, m)))),
		"HTML":           "\n<!DOCTYPE html><title>401</title>",
		"multipart":      "--frame\r\nContent-Type: image/jpeg\r\n",
		"like text":      "/home/me/dock.jpg",
		"begin 01 02 03": "\x01\x02\x03",
	} {
		refusesImage(t, []byte(data), want)
	}
}

func FuzzImage(f *testing.F) {
	f.Add(withAPP1(asJPEG(f, ramps(20, 12)), exifBlock(6)))
	f.Add(asPNG(f, ramps(5, 3)))
	f.Fuzz(func(t *testing.T, data []byte) {
		picture, err := Image(data, imagePool(t), Fit{Width: 2, Height: 2})
		if err != nil {
			if !errors.Is(err, infer.ErrInvalid) {
				t.Fatalf("not an invalid request: %v", err)
			}
			return
		}
		defer picture.Release()
		inputs, err := steps.PictureInputs(picture)
		if err != nil {
			t.Fatalf("decoded to a bad layout: %v", err)
		}
		inputs.Release()
	})
}
