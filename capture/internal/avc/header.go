package avc

import (
	"github.com/bluenviron/mediacommon/v2/pkg/bits"
	"github.com/bluenviron/mediacommon/v2/pkg/codecs/h264"
)

// headerBytes covers every field that is read from the front of a unit.
const headerBytes = 32

// reader reads the fields after a unit's type. After an error, every field is 0.
type reader struct {
	data []byte
	at   int
	err  error
}

func newReader(unit []byte) *reader {
	return &reader{data: h264.EmulationPreventionRemove(unit[1:min(len(unit), headerBytes)])}
}

func (r *reader) golomb() (value uint32) {
	if r.err == nil {
		value, r.err = bits.ReadGolombUnsigned(r.data, &r.at)
	}
	return value
}

func (r *reader) bits(n int) (value uint64) {
	if r.err == nil {
		value, r.err = bits.ReadBits(r.data, &r.at, n)
	}
	return value
}

// Place is where a picture stands in the order of display.
type Place struct {
	// Sequence rises at each IDR picture, where Order starts again.
	Sequence, Order int
	// Field is set on half of an interlaced frame.
	Field bool
}

// Orderer works out the order of display for a stream that has no timestamps (H.264 8.2.1.1).
type Orderer struct {
	sps             *h264.SPS
	sequence, count int
	high, low       int // the two parts of the last reference picture's order
}

// FPS is the frame rate that the stream states, or 0.
func (o *Orderer) FPS() float64 {
	if o.sps == nil {
		return 0
	}
	return o.sps.FPS()
}

// Place takes each picture's units in decoding order.
func (o *Orderer) Place(units [][]byte) Place {
	o.count++
	for _, unit := range units {
		if Type(unit) == h264.NALUTypeSPS {
			if sps := new(h264.SPS); sps.Unmarshal(unit) == nil && sps.Log2MaxFrameNumMinus4 <= 12 && sps.Log2MaxPicOrderCntLsbMinus4 <= 12 {
				o.sps = sps
			}
		}
		if IsSlice(unit) && o.sps != nil {
			return o.place(unit)
		}
	}
	return Place{Sequence: o.sequence, Order: o.count}
}

func (o *Orderer) place(slice []byte) Place {
	header := newReader(slice)
	header.golomb() // first_mb_in_slice
	header.golomb() // slice_type
	header.golomb() // pic_parameter_set_id
	if o.sps.SeparateColourPlaneFlag {
		header.bits(2)
	}
	header.bits(int(o.sps.Log2MaxFrameNumMinus4) + 4)
	field := !o.sps.FrameMbsOnlyFlag && header.bits(1) == 1
	if field {
		header.bits(1) // bottom_field_flag
	}
	if Type(slice) == h264.NALUTypeIDR {
		header.golomb() // idr_pic_id
		o.sequence, o.high, o.low = o.sequence+1, 0, 0
	}
	if o.sps.PicOrderCntType != 0 { // type 2 never reorders, and type 1 is taken not to
		return Place{Sequence: o.sequence, Order: o.count, Field: field}
	}
	width := int(o.sps.Log2MaxPicOrderCntLsbMinus4) + 4
	high, low, span := o.high, int(header.bits(width)), 1<<width
	switch {
	case o.low-low >= span/2:
		high += span
	case low-o.low > span/2:
		high -= span
	}
	if isReference := slice[0]&0x60 != 0; isReference {
		o.high, o.low = high, low
	}
	return Place{Sequence: o.sequence, Order: high + low, Field: field}
}
