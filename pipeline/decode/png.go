package decode

import (
	"bytes"
	"errors"
	"fmt"
	"image"
	"image/color"
	"image/png"
	"io"

	"gantry/pipeline/internal/steps"
	"gantry/pipeline/tensor"
	"gantry/pipeline/vision"
)

// decodePNG reads a PNG as OpenCV's imread does: alpha is dropped, not blended, and 16-bit samples keep their high byte.
func decodePNG(data []byte, pool *tensor.Pool) (*vision.Picture, error) {
	header, err := png.DecodeConfig(bytes.NewReader(data))
	if err != nil {
		return nil, pngError(err, data)
	}
	if err := steps.CheckSize(header.Width, header.Height); err != nil {
		return nil, invalid(err)
	}
	decoded, err := png.Decode(bytes.NewReader(data))
	if err != nil {
		return nil, pngError(err, data)
	}
	channels := 3
	if model := decoded.ColorModel(); model == color.GrayModel || model == color.Gray16Model {
		channels = 1
	}
	pixels, err := tensor.New(pool, tensor.Uint8, int64(header.Width*header.Height*channels))
	if err != nil {
		return nil, err
	}
	if err := pack(pixels.Bytes(), decoded); err != nil {
		pixels.Release()
		return nil, err
	}
	layout := fullSize(header.Width, header.Height, exifOrientation(pngEXIF(data)))
	layout.Color, layout.Planes = vision.RGB, packedPlanes(header.Width*channels, channels)
	return &vision.Picture{Layout: layout, Pixels: pixels}, nil
}

func pngError(err error, data []byte) error {
	if errors.Is(err, io.ErrUnexpectedEOF) || !bytes.Contains(data, []byte("IEND")) {
		return invalid(fmt.Errorf("the PNG is cut off: its %d bytes lack part of the picture; send the whole file", len(data)))
	}
	return invalid(fmt.Errorf("the PNG is damaged (%w); save it again", err))
}

// pack copies what image/png returns, whose rows have no gaps, to 8-bit grey or RGB.
func pack(out []byte, decoded image.Image) error {
	switch m := decoded.(type) {
	case *image.Gray:
		copy(out, m.Pix)
	case *image.Gray16:
		for i := range out {
			out[i] = m.Pix[2*i]
		}
	case *image.RGBA: // always opaque, so not premultiplied
		packRGB(out, m.Pix, 1)
	case *image.NRGBA:
		packRGB(out, m.Pix, 1)
	case *image.RGBA64:
		packRGB(out, m.Pix, 2)
	case *image.NRGBA64:
		packRGB(out, m.Pix, 2)
	case *image.Paletted:
		packPaletted(out, m)
	default:
		return fmt.Errorf("the PNG decoder returned an unexpected %T", decoded)
	}
	return nil
}

func packRGB(out, rgba []byte, sampleSize int) {
	for ; len(out) >= 3; out, rgba = out[3:], rgba[4*sampleSize:] {
		out[0], out[1], out[2] = rgba[0], rgba[sampleSize], rgba[2*sampleSize]
	}
}

func packPaletted(out []byte, m *image.Paletted) {
	var palette [256][3]byte
	for i, entry := range m.Palette {
		c := color.NRGBAModel.Convert(entry).(color.NRGBA)
		palette[i] = [3]byte{c.R, c.G, c.B}
	}
	for i, index := range m.Pix {
		*(*[3]byte)(out[3*i:]) = palette[index]
	}
}
