package nal

import "github.com/bluenviron/mediacommon/v2/pkg/codecs/h264"

const recoveryPoint = 6 // a type of SEI message

func h264Type(unit []byte) h264.NALUType { return h264.NALUType(unit[0] & 0x1F) }

func h264Role(unit []byte) Role {
	switch h264Type(unit) {
	case h264.NALUTypeNonIDR, h264.NALUTypeIDR, h264.NALUTypeDataPartitionA:
		if len(unit) > 1 {
			return sliceRole(unit[1])
		}
	case h264.NALUTypeSPS:
		return SequenceSet
	case h264.NALUTypePPS:
		return PictureSet
	case h264.NALUTypeSEI:
		return Prefix
	case h264.NALUTypeAccessUnitDelimiter:
		return Delimiter
	case h264.NALUTypeDataPartitionB, h264.NALUTypeDataPartitionC, h264.NALUTypeEndOfSequence, h264.NALUTypeEndOfStream:
		return Suffix
	}
	return Unwanted
}

func beginsH264(unit []byte) bool {
	switch h264Type(unit) {
	case h264.NALUTypeSEI, h264.NALUTypeAccessUnitDelimiter:
		return unit[0]&0x60 == 0
	case h264.NALUTypeSPS, h264.NALUTypePPS, h264.NALUTypeIDR, h264.NALUTypeNonIDR:
		return true
	}
	return false
}

func h264SetID(role Role, unit []byte) (id uint32, ok bool) {
	header, maxID := newReader(unit[1:]), uint32(255)
	if role == SequenceSet {
		header.skip(24) // profile, constraints and level
		maxID = 31
	}
	id = header.golomb()
	return id, header.err == nil && id <= maxID
}

// h264Restarts reports whether decoding can start at a picture. Some encoders send one IDR picture ever,
// and mark later places to join only by announcing the parameter sets again.
func h264Restarts(units [][]byte, announced bool) bool {
	intra := announced
	for _, unit := range units {
		kind := h264Type(unit)
		if kind == h264.NALUTypeIDR || kind == h264.NALUTypeSEI && hasRecoveryPoint(unit) {
			return true
		}
		intra = intra && (!h264Role(unit).IsSlice() || isIntra(unit))
	}
	return intra
}

func isIntra(slice []byte) bool {
	header := newReader(slice[1:])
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

// h264Orderer follows H.264 8.2.1.1.
type h264Orderer struct {
	sps             *h264.SPS
	sequence, count int
	reference       int // the last reference picture's order
}

func (o *h264Orderer) Place(units [][]byte) Place {
	o.count++
	for _, unit := range units {
		switch role := h264Role(unit); {
		case role == SequenceSet:
			sps := new(h264.SPS)
			if sps.Unmarshal(unit) == nil && max(sps.Log2MaxFrameNumMinus4, sps.Log2MaxPicOrderCntLsbMinus4) <= maxOrderBits-4 {
				o.sps = sps
			}
		case role.IsSlice() && o.sps != nil:
			return o.place(unit)
		}
	}
	return Place{Sequence: o.sequence, Order: o.count}
}

func (o *h264Orderer) place(slice []byte) Place {
	header := newReader(slice[1:])
	header.golomb() // first_mb_in_slice
	header.golomb() // slice_type
	header.golomb() // pic_parameter_set_id
	if o.sps.SeparateColourPlaneFlag {
		header.skip(2)
	}
	header.skip(int(o.sps.Log2MaxFrameNumMinus4) + 4)
	field := !o.sps.FrameMbsOnlyFlag && header.flag()
	if field {
		header.skip(1) // bottom_field_flag
	}
	if h264Type(slice) == h264.NALUTypeIDR {
		header.golomb() // idr_pic_id
		o.sequence, o.reference = o.sequence+1, 0
	}
	place := Place{Sequence: o.sequence, Order: o.count, Field: field, FPS: o.sps.FPS()}
	if o.sps.PicOrderCntType != 0 { // type 2 never reorders, and type 1 is taken not to
		return place
	}
	width := int(o.sps.Log2MaxPicOrderCntLsbMinus4) + 4
	place.Order = unwrap(o.reference, int(header.bits(width)), width)
	if isReference := slice[0]&0x60 != 0; isReference {
		o.reference = place.Order
	}
	return place
}
