// Package avc turns H.264 NAL units, from any transport or container, into packets that a decoder can start on.
package avc

import (
	"bytes"

	"github.com/bluenviron/mediacommon/v2/pkg/codecs/h264"
)

// MaxPicture is the most bytes in one picture.
const MaxPicture = 32 << 20

// StartCode separates units in Annex B form. It cannot occur within one.
const StartCode = "\x00\x00\x01"

const recoveryPoint = 6 // a type of SEI message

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

// Type returns the type of a unit, which must not be empty.
func Type(unit []byte) h264.NALUType { return h264.NALUType(unit[0] & 0x1F) }

// IsSlice reports whether a unit holds part of a picture, with a slice header.
func IsSlice(unit []byte) bool {
	kind := Type(unit)
	return len(unit) > 1 && (kind == h264.NALUTypeNonIDR || kind == h264.NALUTypeIDR || kind == h264.NALUTypeDataPartitionA)
}

// IsFirstSlice reports whether a unit is the slice that starts at macroblock 0, which is coded as a single set bit.
func IsFirstSlice(unit []byte) bool { return IsSlice(unit) && unit[1]&0x80 != 0 }

// StartsPicture reports whether a unit that follows a slice belongs to the next picture.
func StartsPicture(unit []byte) bool {
	kind := Type(unit)
	return IsFirstSlice(unit) || kind == h264.NALUTypeSEI || kind == h264.NALUTypeSPS || kind == h264.NALUTypeAccessUnitDelimiter
}

func isIntra(slice []byte) bool {
	header := newReader(slice)
	header.golomb() // first_mb_in_slice
	kind := header.golomb() % 5
	return header.err == nil && (kind == 2 || kind == 4)
}

func hasRecoveryPoint(sei []byte) bool {
	rest := h264.EmulationPreventionRemove(sei[1:])
	number := func() (n int) {
		for more := true; more && len(rest) > 0; rest = rest[1:] {
			n, more = n+int(rest[0]), rest[0] == 0xFF
		}
		return n
	}
	for len(rest) > 2 {
		if number() == recoveryPoint {
			return true
		}
		size := number()
		rest = rest[min(size, len(rest)):]
	}
	return false
}
