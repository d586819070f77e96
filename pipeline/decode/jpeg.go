package decode

import (
	"gantry/pipeline/internal/native/jpeg"
	"gantry/pipeline/internal/steps"
	"gantry/pipeline/tensor"
	"gantry/pipeline/vision"
)

func decodeJPEG(data []byte, pool *tensor.Pool, fit Fit) (*vision.Picture, error) {
	frame, err := jpeg.Describe(data, 1)
	if err != nil {
		return nil, invalid(err)
	}
	if err := steps.CheckSize(frame.Width, frame.Height); err != nil {
		return nil, invalid(err)
	}
	layout := fullSize(frame.Width, frame.Height, exifOrientation(jpegEXIF(data)))
	reduction := fit.reduction(layout.SourceWidth, layout.SourceHeight)
	if reduction > 1 {
		if frame, err = jpeg.Describe(data, reduction); err != nil {
			return nil, invalid(err)
		}
	}
	pixels, err := tensor.New(pool, tensor.Uint8, int64(frame.Size))
	if err != nil {
		return nil, err
	}
	// The decode step hands the whole buffer to clients, and its padding must not show them an earlier picture.
	clear(pixels.Bytes())
	if err := jpeg.Decode(data, reduction, pixels.Bytes()); err != nil {
		pixels.Release()
		return nil, invalid(err)
	}
	if frame.Color == jpeg.CMYK {
		inksToRGB(pixels.Bytes())
	}
	layout.Width, layout.Height = frame.Width, frame.Height
	layout.Color, layout.Planes = jpegPlanes(frame)
	return &vision.Picture{Layout: layout, Pixels: pixels}, nil
}

func jpegPlanes(frame jpeg.Frame) (vision.Color, [3]vision.Plane) {
	switch frame.Color {
	case jpeg.Grey:
		return vision.RGB, packedPlanes(frame.Planes[0].Pitch, 1)
	case jpeg.CMYK:
		return vision.RGB, packedPlanes(frame.Planes[0].Pitch, 4)
	}
	var planes [3]vision.Plane
	for i, p := range frame.Planes {
		planes[i] = vision.Plane{Offset: p.Offset, Pitch: p.Pitch, Step: 1, SubX: p.SubX, SubY: p.SubY}
	}
	if frame.Color == jpeg.RGB {
		return vision.RGB, planes
	}
	return vision.BT601Full, planes
}

// inksToRGB darkens the first three bytes of each CMYK pixel by the fourth. Like OpenCV, it uses no colour profile.
func inksToRGB(pixels []byte) {
	for ; len(pixels) >= 4; pixels = pixels[4:] {
		for i, light := range pixels[:3] {
			pixels[i] = byte((int(light)*int(pixels[3]) + 127) / 255)
		}
	}
}
