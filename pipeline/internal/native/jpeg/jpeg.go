// Package jpeg decodes JPEGs with libjpeg-turbo, into the planes that the file stores.
package jpeg

/*
#cgo LDFLAGS: -l:libjpeg.a
#include "decode.h"
*/
import "C"

import (
	"errors"
	"fmt"
	"unsafe"
)

// Color says what the decoded bytes hold.
type Color int

// The colour models. CMYK is packed, four bytes to a pixel, and 255 is no ink. The others are planar.
const (
	Grey  Color = C.GANTRY_JPEG_GREY
	YCbCr Color = C.GANTRY_JPEG_YCBCR
	RGB   Color = C.GANTRY_JPEG_RGB
	CMYK  Color = C.GANTRY_JPEG_CMYK
)

// Plane locates a component in the decoded bytes. SubX and SubY are pixels per sample.
type Plane struct {
	Offset, Pitch, SubX, SubY int
}

// Frame describes what Decode writes.
type Frame struct {
	Width, Height int
	Color         Color
	// Planes has only its first member set for Grey and CMYK.
	Planes [3]Plane
	// Size is in bytes, padding included.
	Size int
}

// Describe reads only the header. reduction, which is 1, 2, 4 or 8, divides the picture's sides, rounding up.
func Describe(data []byte, reduction int) (Frame, error) {
	raw, err := call(data, reduction, nil)
	if err != nil {
		return Frame{}, err
	}
	frame := Frame{Width: int(raw.width), Height: int(raw.height), Color: Color(raw.color), Size: int(raw.size)}
	for i, plane := range raw.planes {
		frame.Planes[i] = Plane{int(plane.offset), int(plane.pitch), int(plane.sub_x), int(plane.sub_y)}
	}
	return frame, nil
}

// Decode fills pixels as Describe says. A picture with any part missing is an error.
func Decode(data []byte, reduction int, pixels []byte) error {
	if len(pixels) == 0 {
		return errors.New("no room for the JPEG's pixels")
	}
	_, err := call(data, reduction, pixels)
	return err
}

func call(data []byte, reduction int, pixels []byte) (*C.gantry_jpeg_frame, error) {
	var frame C.gantry_jpeg_frame
	switch C.gantry_jpeg_decode((*C.uchar)(unsafe.SliceData(data)), C.size_t(len(data)), C.int(reduction),
		(*C.uchar)(unsafe.SliceData(pixels)), C.size_t(len(pixels)), &frame) {
	case C.GANTRY_JPEG_OK:
		return &frame, nil
	case C.GANTRY_JPEG_CUT_OFF:
		return nil, fmt.Errorf("the JPEG is cut off: its %d bytes lack part of the picture; send the whole file", len(data))
	case C.GANTRY_JPEG_TOO_MANY_SCANS:
		return nil, fmt.Errorf("the JPEG is over the limit of %d scans; save it as a baseline JPEG", C.GANTRY_JPEG_MAX_SCANS)
	default:
		return nil, fmt.Errorf("the JPEG is damaged or of an unsupported kind (%s); save it again as an 8-bit JPEG or a PNG",
			C.GoString(&frame.message[0]))
	}
}
