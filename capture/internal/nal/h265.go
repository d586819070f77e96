package nal

import (
	"bytes"
	"slices"

	"github.com/bluenviron/mediacommon/v2/pkg/codecs/h265"
)

// Sizes in bits within profile_tier_level.
const (
	profileBits = 88
	levelBits   = 8
)

func h265Type(unit []byte) h265.NALUType { return h265.NALUType(unit[0] >> 1 & 0x3F) }

// isEntry reports whether a type is that of a random access point: BLA, IDR or CRA.
func isEntry(kind h265.NALUType) bool {
	return kind >= h265.NALUType_BLA_W_LP && kind <= h265.NALUType_CRA_NUT
}

// isSkipped reports whether a type is RASL: a picture that follows a CRA and refers to pictures before that.
func isSkipped(kind h265.NALUType) bool {
	return kind == h265.NALUType_RASL_N || kind == h265.NALUType_RASL_R
}

// h265Role leaves SEI out. Decoding needs none, and a camera's malformed one would count as damage to its picture.
func h265Role(unit []byte) Role {
	if len(unit) < 2 || unit[0]&0x81 != 0 || unit[1] == 0 || unit[1] > 7 { // malformed, or of another layer
		return Unwanted
	}
	switch kind := h265Type(unit); {
	case kind == h265.NALUType_EOS_NUT, kind == h265.NALUType_EOB_NUT:
		return Suffix
	case len(unit) == 2:
		return Unwanted
	case kind <= h265.NALUType_RASL_R, isEntry(kind):
		return sliceRole(unit[2])
	case kind == h265.NALUType_VPS_NUT:
		return VideoSet
	case kind == h265.NALUType_SPS_NUT:
		return SequenceSet
	case kind == h265.NALUType_PPS_NUT:
		return PictureSet
	case kind == h265.NALUType_AUD_NUT:
		return Delimiter
	}
	return Unwanted
}

func beginsH265(unit []byte) bool {
	kind := h265Type(unit)
	return unit[0]&1 == 0 && unit[1] == 1 && (kind == h265.NALUType_TRAIL_R || isEntry(kind) ||
		kind >= h265.NALUType_VPS_NUT && kind <= h265.NALUType_AUD_NUT || kind == h265.NALUType_PREFIX_SEI_NUT)
}

func h265SetID(role Role, unit []byte) (id uint32, ok bool) {
	header, maxID := newReader(unit[2:]), uint32(15)
	switch role {
	case VideoSet:
		id = uint32(header.bits(4))
	case SequenceSet:
		id = readSequenceID(header)
	default:
		id, maxID = header.golomb(), 63
	}
	return id, header.err == nil && id <= maxID
}

// readSequenceID is not left to the library, which refuses a whole sequence set for a feature that it lacks.
func readSequenceID(header *reader) uint32 {
	header.skip(4) // sps_video_parameter_set_id
	subLayers := int(header.bits(3))
	header.skip(1 + profileBits + levelBits)
	stated := 0
	for range subLayers {
		stated += int(header.bits(1)) * profileBits
		stated += int(header.bits(1)) * levelBits
	}
	if subLayers > 0 {
		header.skip(2*(8-subLayers) + stated)
	}
	return header.golomb()
}

// asSplice turns the slices of a CRA picture into those of a BLA one, which tells a decoder that what came
// before is no part of this stream. That is so when a file that was cut from a longer one loops.
func asSplice(units [][]byte) [][]byte {
	units = slices.Clone(units)
	for i, unit := range units {
		if h265Type(unit) == h265.NALUType_CRA_NUT {
			units[i] = bytes.Clone(unit)
			units[i][0] = byte(h265.NALUType_BLA_W_RADL) << 1
		}
	}
	return units
}

// h265Orderer follows H.265 8.3.1.
type h265Orderer struct {
	orderBits      int // 0 until there is a sequence set
	separatePlanes bool
	fps            float64
	pictureSets    [64]h265.PPS

	sequence, count int
	anchor          int // the order of the last picture that others count theirs from
	entered         bool
}

func (o *h265Orderer) Place(units [][]byte) Place {
	o.count++
	for _, unit := range units {
		switch h265Role(unit) {
		case SequenceSet:
			o.readSequenceSet(unit)
		case PictureSet:
			if pps := (h265.PPS{}); pps.Unmarshal(unit) == nil && int(pps.ID) < len(o.pictureSets) {
				o.pictureSets[pps.ID] = pps
			}
		case FirstSlice:
			if o.orderBits > 0 {
				return o.place(unit)
			}
		}
	}
	return Place{Sequence: o.sequence, Order: o.count}
}

func (o *h265Orderer) readSequenceSet(unit []byte) {
	header := newReader(unit[2:])
	readSequenceID(header)
	separatePlanes := header.golomb() == 3 && header.flag()
	header.golomb()                  // width
	header.golomb()                  // height
	for range 4*header.bits(1) + 2 { // the conformance window, and two bit depths
		header.golomb()
	}
	if extra := header.golomb(); header.err == nil && extra <= maxOrderBits-4 {
		o.orderBits, o.separatePlanes = int(extra)+4, separatePlanes
	}
	if sps := new(h265.SPS); sps.Unmarshal(unit) == nil {
		o.fps = sps.FPS()
	}
}

func (o *h265Orderer) place(slice []byte) Place {
	kind := h265Type(slice)
	order := 0
	if kind != h265.NALUType_IDR_W_RADL && kind != h265.NALUType_IDR_N_LP {
		order = o.readLowOrder(slice)
	}
	if isEntry(kind) && (kind != h265.NALUType_CRA_NUT || !o.entered) {
		o.sequence, o.entered = o.sequence+1, true
	} else {
		order = unwrap(o.anchor, order, o.orderBits)
	}
	// Below the leading pictures' types, the odd ones are those that may be referred to.
	if lowestLayer := slice[1] == 1; lowestLayer && (isEntry(kind) || kind < h265.NALUType_RADL_N && kind%2 == 1) {
		o.anchor = order
	}
	return Place{Sequence: o.sequence, Order: order, FPS: o.fps}
}

func (o *h265Orderer) readLowOrder(slice []byte) int {
	header := newReader(slice[2:])
	header.skip(1) // first_slice_segment_in_pic_flag
	if isEntry(h265Type(slice)) {
		header.skip(1) // no_output_of_prior_pics_flag
	}
	pps := o.pictureSets[int(header.golomb())%len(o.pictureSets)]
	header.skip(int(pps.NumExtraSliceHeaderBits))
	header.golomb() // slice_type
	if pps.OutputFlagPresentFlag {
		header.skip(1)
	}
	if o.separatePlanes {
		header.skip(2)
	}
	return int(header.bits(o.orderBits))
}
