// Package decode turns image files and video packets into pictures.
package decode

import (
	"bytes"

	"gantry/pipeline/infer"
	"gantry/pipeline/tensor"
	"gantry/pipeline/vision"
)

const (
	jpegSignature = "\xff\xd8"
	pngSignature  = "\x89PNG\r\n\x1a\n"
)

// Image decodes a JPEG or a PNG into memory from the pool. It borrows data, and the caller owns the picture.
// An error that is the data's fault is infer.ErrInvalid.
func Image(data []byte, pool *tensor.Pool, fit Fit) (*vision.Picture, error) {
	// A frame cut out of a multipart stream often keeps the blank line before it.
	switch data := bytes.TrimLeft(data, "\r\n"); {
	case bytes.HasPrefix(data, []byte(jpegSignature)):
		return decodeJPEG(data, pool, fit)
	case bytes.HasPrefix(data, []byte(pngSignature)):
		return decodePNG(data, pool)
	}
	return nil, invalid(notAnImage(data))
}

func invalid(err error) error { return infer.Errorf(infer.ErrInvalid, "%w", err) }

// fullSize is the layout, without planes, of a picture stored at the given size.
func fullSize(width, height, orientation int) vision.Layout {
	layout := vision.Layout{Width: width, Height: height, Orientation: orientation}
	layout.SourceWidth, layout.SourceHeight = layout.Upright()
	return layout
}

// packedPlanes are those of pixels that are step bytes wide and begin with red, green and blue, or are grey if step is 1.
func packedPlanes(pitch, step int) (planes [3]vision.Plane) {
	for i := range planes {
		planes[i] = vision.Plane{Offset: i % step, Pitch: pitch, Step: step, SubX: 1, SubY: 1}
	}
	return planes
}
