// Package nal turns the NAL units of H.264 and H.265, from any transport or container, into packets that a decoder
// can start on.
package nal

import (
	"bytes"

	"gantry/capture"
)

// MaxPicture is the most bytes in one picture.
const MaxPicture = 32 << 20

// StartCode separates units in Annex B form. It cannot occur within one.
const StartCode = "\x00\x00\x01"

// Split returns the units in data, which has start codes or is one bare unit. It drops padding.
func Split(data []byte) [][]byte {
	var units [][]byte
	for unit := range bytes.SplitSeq(data, []byte(StartCode)) {
		if unit = bytes.TrimRight(unit, "\x00"); len(unit) > 0 {
			units = append(units, unit)
		}
	}
	return units
}

// Role is what a unit does for its picture, in either codec.
type Role int

// The roles. The parameter sets come first, in the order in which a decoder needs them.
const (
	VideoSet Role = iota
	SequenceSet
	PictureSet
	FirstSlice
	LaterSlice
	Delimiter // comes between pictures, and is not kept
	Prefix    // comes before its picture's slices
	Suffix    // comes after a slice
	Unwanted  // nothing that a decoder of the base picture needs; makers put private data in these
)

// RoleOf takes a unit that is not empty.
func RoleOf(codec capture.Codec, unit []byte) Role {
	if codec == capture.H265 {
		return h265Role(unit)
	}
	return h264Role(unit)
}

// IsSlice reports whether the unit holds part of a picture, with a slice header.
func (r Role) IsSlice() bool { return r == FirstSlice || r == LaterSlice }

// StartsPicture reports whether the unit, if it follows a slice, belongs to the next picture.
func (r Role) StartsPicture() bool { return r != LaterSlice && r != Suffix && r != Unwanted }

func (r Role) isSet() bool { return r <= PictureSet }

// Pictures divides units among the pictures that they belong to.
func Pictures(codec capture.Codec, units [][]byte) (pictures [][][]byte) {
	start, sliced := 0, false
	for i, unit := range units {
		role := RoleOf(codec, unit)
		if sliced && role.StartsPicture() {
			pictures, start, sliced = append(pictures, units[start:i]), i, false
		}
		sliced = sliced || role.IsSlice()
	}
	return append(pictures, units[start:])
}

// sliceRole takes the first byte of a slice header, whose first bit marks a picture's first slice in both codecs.
func sliceRole(first byte) Role {
	if first&0x80 != 0 {
		return FirstSlice
	}
	return LaterSlice
}

// Sniff names the codec of a stream that begins with a unit, or returns "". MPEG-2 uses the same start code.
func Sniff(unit []byte) capture.Codec {
	switch {
	case len(unit) < 2 || unit[0]&0x80 != 0:
		return ""
	case beginsH265(unit):
		return capture.H265
	case beginsH264(unit):
		return capture.H264
	}
	return ""
}
