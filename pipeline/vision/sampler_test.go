package vision_test

import (
	"image/color"
	"math"
	"slices"
	"testing"

	"gantry/pipeline/tensor"
	"gantry/pipeline/vision"
)

func picture(t *testing.T, layout vision.Layout, pixels ...byte) *vision.Picture {
	t.Helper()
	view, err := tensor.View(tensor.Wrap(pixels), tensor.Uint8, int64(len(pixels)))
	if err != nil {
		t.Fatal(err)
	}
	layout.SourceWidth, layout.SourceHeight = layout.Upright()
	return &vision.Picture{Layout: layout, Pixels: view}
}

func greyLayout(width, height, orientation int) vision.Layout {
	plane := vision.Plane{Pitch: width, Step: 1, SubX: 1, SubY: 1}
	return vision.Layout{Width: width, Height: height, Orientation: orientation, Planes: [3]vision.Plane{plane, plane, plane}}
}

func TestRGBAIsUpright(t *testing.T) {
	for orientation, want := range map[int]string{
		1: "abc/def/", 2: "cba/fed/", 3: "fed/cba/", 4: "def/abc/",
		5: "ad/be/cf/", 6: "da/eb/fc/", 7: "fc/eb/da/", 8: "cf/be/ad/",
	} {
		m := picture(t, greyLayout(3, 2, orientation), []byte("abcdef")...).RGBA()
		var got []byte
		for y := range m.Rect.Dy() {
			for x := range m.Rect.Dx() {
				got = append(got, m.RGBAAt(x, y).G)
			}
			got = append(got, '/')
		}
		if string(got) != want {
			t.Errorf("orientation %d: got %s, want %s", orientation, got, want)
		}
	}
}

func TestSamplerInterpolatesBetweenCentresAndClampsAtEdges(t *testing.T) {
	sampler := picture(t, greyLayout(2, 2, 1), 0, 80, 160, 240).Sampler(4, 4)
	for y, want := range [][]float32{{0, 20, 60, 80}, {40, 60, 100, 120}, {120, 140, 180, 200}, {160, 180, 220, 240}} {
		red := make([]float32, 4)
		sampler.Row(y, red, make([]float32, 4), make([]float32, 4))
		if !slices.EqualFunc(red, want, func(a, b float32) bool { return math.Abs(float64(a*255-b)) < 0.01 }) {
			t.Errorf("row %d is %v, want %v of 255", y, red, want)
		}
	}
}

func TestColourBars(t *testing.T) {
	red, green, blue := color.RGBA{255, 0, 0, 255}, color.RGBA{0, 255, 0, 255}, color.RGBA{0, 0, 255, 255}
	for _, c := range []struct {
		model  vision.Color
		planes [3]byte
		want   color.RGBA
	}{
		{vision.RGB, [3]byte{0, 255, 0}, green},
		{vision.BT601Full, [3]byte{76, 85, 255}, red}, {vision.BT601Full, [3]byte{150, 44, 21}, green},
		{vision.BT601Limited, [3]byte{81, 90, 240}, red}, {vision.BT601Limited, [3]byte{41, 240, 110}, blue},
		{vision.BT709Full, [3]byte{54, 99, 255}, red}, {vision.BT709Full, [3]byte{182, 30, 12}, green},
		{vision.BT709Limited, [3]byte{173, 42, 26}, green}, {vision.BT709Limited, [3]byte{32, 240, 118}, blue},
		{vision.BT709Limited, [3]byte{255, 128, 128}, color.RGBA{255, 255, 255, 255}},
		{vision.BT709Limited, [3]byte{0, 128, 128}, color.RGBA{A: 255}},
	} {
		// NV12 of odd size: nine luma samples, then two rows of two chroma pairs.
		layout := vision.Layout{Width: 3, Height: 3, Orientation: 1, Color: c.model, Planes: [3]vision.Plane{
			{Pitch: 3, Step: 1, SubX: 1, SubY: 1},
			{Offset: 9, Pitch: 4, Step: 2, SubX: 2, SubY: 2}, {Offset: 10, Pitch: 4, Step: 2, SubX: 2, SubY: 2},
		}}
		pixels := slices.Concat(slices.Repeat(c.planes[:1], 9), slices.Repeat(c.planes[1:], 4))
		got := picture(t, layout, pixels...).RGBA().RGBAAt(2, 2)
		near := func(a, b uint8) bool { return max(a, b)-min(a, b) <= 1 }
		if !near(got.R, c.want.R) || !near(got.G, c.want.G) || !near(got.B, c.want.B) {
			t.Errorf("model %d, planes %v: got %v, want %v", c.model, c.planes, got, c.want)
		}
	}
}
