package steps

import (
	"errors"
	"fmt"

	"gantry/pipeline/infer"
	"gantry/pipeline/tensor"
	"gantry/pipeline/vision"
)

const (
	// MaxPixels is the largest picture that the steps take.
	MaxPixels = 8192 * 8192
	// MaxSide is the longest edge that they take, which is libjpeg's own limit.
	MaxSide = 65500

	maxSubsampling = 4
	maxPixelBytes  = 1<<31 - 1 // offsets are INT32
)

// PictureInputs returns the Pixels and Layout tensors of a picture, which it borrows. The caller owns them.
func PictureInputs(picture *vision.Picture) (infer.Tensors, error) {
	if err := checkLayout(picture.Layout, picture.Pixels.Size()); err != nil {
		return nil, fmt.Errorf("picture layout: %w", err)
	}
	layout, color := picture.Layout, int(picture.Color)
	encoded, err := encodeFields(layoutFields(&layout, &color))
	if err != nil {
		return nil, err
	}
	return infer.Tensors{Pixels: picture.Pixels.Share(), Layout: encoded}, nil
}

// Picture is the reverse of PictureInputs. The result borrows the Pixels input, and every sample of its layout
// lies inside that. An error is infer.ErrInvalid.
func Picture(inputs infer.Tensors) (*vision.Picture, error) {
	picture := &vision.Picture{Pixels: inputs[Pixels]}
	if picture.Pixels == nil || picture.Pixels.Type != tensor.Uint8 {
		return nil, infer.Errorf(infer.ErrInvalid, "input %s must be a UINT8 tensor", Pixels)
	}
	var color int
	if err := decodeFields(inputs, Layout, layoutFields(&picture.Layout, &color)); err != nil {
		return nil, err
	}
	picture.Color = vision.Color(color)
	if err := checkLayout(picture.Layout, picture.Pixels.Size()); err != nil {
		return nil, infer.Errorf(infer.ErrInvalid, "input %s: %w", Layout, err)
	}
	return picture, nil
}

// layoutFields gives the order of the Layout tensor.
func layoutFields(l *vision.Layout, color *int) []*int {
	fields := []*int{&l.Width, &l.Height, &l.SourceWidth, &l.SourceHeight, &l.Orientation, color}
	for i := range l.Planes {
		p := &l.Planes[i]
		fields = append(fields, &p.Offset, &p.Pitch, &p.Step, &p.SubX, &p.SubY)
	}
	return fields
}

// CheckSize refuses a picture that is empty or over the limits.
func CheckSize(width, height int) error {
	if width < 1 || height < 1 {
		return fmt.Errorf("a picture of %dx%d pixels is empty", width, height)
	}
	if width > MaxSide || height > MaxSide || width*height > MaxPixels {
		return fmt.Errorf("a picture of %dx%d is over the limit of %d pixels (8192x8192) or %d on a side; make it smaller",
			width, height, MaxPixels, MaxSide)
	}
	return nil
}

func checkLayout(l vision.Layout, size int) error {
	if err := CheckSize(l.Width, l.Height); err != nil {
		return err
	}
	if err := CheckSize(l.SourceWidth, l.SourceHeight); err != nil {
		return fmt.Errorf("source size: %w", err)
	}
	switch width, height := l.Upright(); {
	case l.Orientation < 1 || l.Orientation > 8:
		return fmt.Errorf("orientation is %d, must be 1 to 8", l.Orientation)
	case width > l.SourceWidth || height > l.SourceHeight:
		return fmt.Errorf("the pixels are %dx%d when upright, which is larger than their source of %dx%d",
			width, height, l.SourceWidth, l.SourceHeight)
	case l.Color < vision.RGB || l.Color > vision.BT709Limited:
		return fmt.Errorf("colour model is %d, must be %d to %d", l.Color, vision.RGB, vision.BT709Limited)
	case size > maxPixelBytes:
		return fmt.Errorf("%d bytes of pixels are over the limit of %d", size, maxPixelBytes)
	}
	for i, plane := range l.Planes {
		if err := checkPlane(plane, l.Width, l.Height, size); err != nil {
			return fmt.Errorf("plane %d: %w", i, err)
		}
	}
	return nil
}

func checkPlane(p vision.Plane, width, height, size int) error {
	if min(p.SubX, p.SubY) < 1 || max(p.SubX, p.SubY) > maxSubsampling {
		return fmt.Errorf("subsampling is %dx%d, must be 1 to %d each way", p.SubX, p.SubY, maxSubsampling)
	}
	if p.Offset < 0 || p.Pitch < 1 || p.Step < 1 || max(p.Offset, p.Pitch, p.Step) > maxPixelBytes {
		return errors.New("offset must be 0 or more, and pitch and step 1 or more, all within INT32")
	}
	if last := p.Offset + (height-1)/p.SubY*p.Pitch + (width-1)/p.SubX*p.Step; last >= size {
		return fmt.Errorf("its last sample is byte %d, but %s holds %d bytes", last, Pixels, size)
	}
	return nil
}
