package builtin

import (
	"gantry/pipeline/tensor"
	"gantry/pipeline/vision"
)

// withJPEGChroma returns a JPEG's picture with 8 bits of chroma for every pixel, as libjpeg computes them. Training and
// other libraries see those values, and DETR's scores shift on finer ones. Any other picture is returned as it is.
func withJPEGChroma(picture *vision.Picture) *vision.Picture {
	subsampled := false
	for _, plane := range picture.Planes {
		subsampled = subsampled || plane.SubX > 1 || plane.SubY > 1
	}
	if picture.Color != vision.BT601Full || !subsampled {
		return picture
	}
	area := picture.Width * picture.Height
	pixels, layout := make([]byte, 3*area), picture.Layout
	view, err := tensor.View(tensor.Wrap(pixels), tensor.Uint8, int64(len(pixels)))
	if err != nil {
		return picture
	}
	for i, plane := range picture.Planes {
		upsample(pixels[i*area:][:area], picture.Width, picture.Pixels.Bytes(), plane)
		layout.Planes[i] = vision.Plane{Offset: i * area, Pitch: picture.Width, Step: 1, SubX: 1, SubY: 1}
	}
	return &vision.Picture{Layout: layout, Pixels: view}
}

// upsample interpolates where a sample covers two pixels each way or fewer, and otherwise repeats samples.
func upsample(out []byte, width int, pixels []byte, plane vision.Plane) {
	height := len(out) / width
	smooth := plane.SubX <= 2 && plane.SubY <= 2
	// samples gives the two nearest to a pixel along an axis. They weigh 3 to 1.
	samples := func(pixel, perSample, pixelCount int) (near, far int) {
		near = pixel / perSample
		if !smooth || perSample == 1 {
			return near, near
		}
		return near, min(max(near+pixel%2*2-1, 0), (pixelCount-1)/2)
	}
	for y := range height {
		near, far := samples(y, plane.SubY, height)
		nearRow, farRow := pixels[plane.Offset+near*plane.Pitch:], pixels[plane.Offset+far*plane.Pitch:]
		column := func(x int) int { return 3*int(nearRow[x*plane.Step]) + int(farRow[x*plane.Step]) }
		// Halves round up and down by turns, so that they add no tint.
		bias := [2]int{4 + y%2*4, 4 + y%2*4}
		if plane.SubX == 2 && plane.SubY == 2 {
			bias = [2]int{8, 7}
		} else if plane.SubX == 2 {
			bias = [2]int{4, 8}
		}
		for x := range width {
			near, far := samples(x, plane.SubX, width)
			out[y*width+x] = byte((3*column(near) + column(far) + bias[x%2]) >> 4)
		}
	}
}
