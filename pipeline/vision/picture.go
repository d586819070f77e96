// Package vision holds the pictures that detectors read and the boxes that they find.
package vision

import "gantry/pipeline/tensor"

// Color says what a picture's three planes hold.
type Color int32

// The colour models. Limited range is 16 to 235 for luma; JPEG is BT601Full.
const (
	RGB Color = iota
	BT601Full
	BT601Limited
	BT709Full
	BT709Limited
)

// Plane locates one 8-bit component: sample (x, y) is the byte at Offset + y*Pitch + x*Step.
// That covers planar, semi-planar and packed pictures, and grey ones as RGB with one plane given three times.
type Plane struct {
	Offset, Pitch, Step int
	// SubX and SubY are pixels per sample: 2 and 2 for 4:2:0 chroma. Counts of samples round up.
	SubX, SubY int
}

// Layout says how to read a picture's bytes.
type Layout struct {
	// Width and Height are the pixels stored, before Orientation is applied.
	Width, Height int
	// SourceWidth and SourceHeight are the upright picture at full size, which boxes refer to.
	// A JPEG may have been decoded smaller.
	SourceWidth, SourceHeight int
	// Orientation is EXIF's, from 1 (stored upright) to 8.
	Orientation int
	Color       Color
	Planes      [3]Plane
}

// Picture is a decoder's output, left in the form that the decoder produced.
type Picture struct {
	Layout
	// Pixels is a UINT8 tensor with one axis. It may be on a GPU: Fetch it before reading it on the CPU.
	Pixels *tensor.Tensor
}

// Share returns a second holder of the same pixels, to be released on its own.
func (p *Picture) Share() *Picture { return &Picture{Layout: p.Layout, Pixels: p.Pixels.Share()} }

// Release drops this holder's reference to the pixels.
func (p *Picture) Release() { p.Pixels.Release() }
