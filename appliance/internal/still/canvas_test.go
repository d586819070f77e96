package still

import (
	"image"
	"testing"

	"gantry/pipeline/tensor"
	"gantry/pipeline/vision"
)

func greyPicture(t testing.TB, width, height, orientation int, grey func(x, y int) byte) *vision.Picture {
	pixels, err := tensor.New(tensor.NewPool(nil), tensor.Uint8, int64(width*height))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(pixels.Release)
	for i := range pixels.Bytes() {
		pixels.Bytes()[i] = grey(i%width, i/width)
	}
	plane := vision.Plane{Pitch: width, Step: 1, SubX: 1, SubY: 1}
	return &vision.Picture{Layout: vision.Layout{Width: width, Height: height, Orientation: orientation, Planes: [3]vision.Plane{plane, plane, plane}}, Pixels: pixels}
}

func TestShrinkKeepsTheShapeAndTurnsUpright(t *testing.T) {
	for _, c := range []struct {
		width, height, orientation int
		want, white                image.Point
	}{
		{20, 10, 1, image.Pt(20, 10), image.Pt(0, 0)},
		{80, 40, 3, image.Pt(40, 20), image.Pt(39, 19)},
		{200, 100, 6, image.Pt(20, 40), image.Pt(19, 0)},
		{1000, 2, 1, image.Pt(40, 1), image.Pt(0, 0)},
	} {
		canvas, err := Shrink(greyPicture(t, c.width, c.height, c.orientation, func(x, y int) byte {
			if x < c.width/2 && y <= c.height/2 {
				return 255
			}
			return 0
		}), 40)
		if err != nil {
			t.Fatal(err)
		}
		opposite := c.want.Sub(c.white).Sub(image.Pt(1, 1))
		if canvas.Rect.Max != c.want || canvas.RGBAAt(c.white.X, c.white.Y).G != 255 || canvas.RGBAAt(opposite.X, opposite.Y).G != 0 {
			t.Errorf("%+v: got %v, or the white corner is elsewhere", c, canvas.Rect)
		}
	}
}

func TestAGreatReductionAveragesAGrille(t *testing.T) {
	canvas, err := Shrink(greyPicture(t, 160, 16, 1, func(x, _ int) byte { return []byte{200, 0, 0, 200}[x%4] }), 40)
	if err != nil {
		t.Fatal(err)
	}
	if got := canvas.RGBAAt(10, 1).G; got != 100 {
		t.Errorf("bars of 0 and 200 became %d", got)
	}
}
