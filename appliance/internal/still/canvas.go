package still

import (
	"bytes"
	"image"
	"image/jpeg"

	"gantry/pipeline/vision"
)

// Shrink copies a picture from wherever it lies, upright, with no side over longest. It never enlarges.
func Shrink(picture *vision.Picture, longest int) (*image.RGBA, error) {
	if err := picture.Pixels.Fetch(); err != nil {
		return nil, err
	}
	width, height := picture.Upright()
	side := max(width, height)
	if side > longest {
		width, height = max((width*longest+side/2)/side, 1), max((height*longest+side/2)/side, 1)
	}
	// The sampler skips pixels, which makes fences and grilles shimmer. A great reduction averages four samples.
	samples := 1
	if side >= 3*longest {
		samples = 2
	}
	canvas := image.NewRGBA(image.Rect(0, 0, width, height))
	sampler := picture.Sampler(samples*width, samples*height)
	var rows [2][3][]float32
	for y := range samples {
		for color := range rows[y] {
			rows[y][color] = make([]float32, samples*width)
		}
	}
	for y := range height {
		for i := range samples {
			sampler.Row(samples*y+i, rows[i][0], rows[i][1], rows[i][2])
		}
		if samples == 2 {
			for color := range rows[0] {
				halve(rows[0][color], rows[1][color])
			}
		}
		red, green, blue, out := rows[0][0], rows[0][1], rows[0][2], canvas.Pix[y*canvas.Stride:]
		for x := range width {
			*(*[4]byte)(out[4*x:]) = [4]byte{byte(red[x]*255 + 0.5), byte(green[x]*255 + 0.5), byte(blue[x]*255 + 0.5), 255}
		}
	}
	return canvas, nil
}

// halve leaves the mean of each 2x2 block in the first half of upper.
func halve(upper, lower []float32) {
	for x := range len(upper) / 2 {
		upper[x] = (upper[2*x] + upper[2*x+1] + lower[2*x] + lower[2*x+1]) / 4
	}
}

// JPEG encodes a canvas, at a quality from 1 to 100.
func JPEG(canvas *image.RGBA, quality int) ([]byte, error) {
	var data bytes.Buffer
	err := jpeg.Encode(&data, canvas, &jpeg.Options{Quality: quality})
	return data.Bytes(), err
}
