package nal

import "gantry/capture"

// Place is where a picture stands in the order of display.
type Place struct {
	// Sequence rises at each picture where Order starts again.
	Sequence, Order int
	// Field is set on half of an interlaced frame.
	Field bool
	// FPS is the frame rate that the stream states, or 0.
	FPS float64
}

// Orderer works out the order of display for a stream that has no timestamps.
type Orderer interface {
	// Place takes each picture's units in decoding order.
	Place(units [][]byte) Place
}

// NewOrderer returns an Orderer for H.264 or H.265.
func NewOrderer(codec capture.Codec) Orderer {
	if codec == capture.H265 {
		return &h265Orderer{}
	}
	return &h264Orderer{}
}

// maxOrderBits is the most bits of a picture's order that a slice may state.
const maxOrderBits = 16

// unwrap returns the order nearest to an earlier one that ends in these low bits.
func unwrap(earlier, low, width int) int {
	span := 1 << width
	step := (low - earlier) & (span - 1)
	if step > span/2 {
		step -= span
	}
	return earlier + step
}
