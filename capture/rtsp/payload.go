package rtsp

import (
	"bytes"
	"encoding/binary"
	"errors"

	"gantry/capture"
	"gantry/capture/internal/nal"
)

// Types of payload, in the place of a unit's type (RFC 6184 and RFC 7798).
const (
	h264Aggregate = 24
	h264Fragment  = 28
	h265Aggregate = 48
	h265Fragment  = 49
)

// Flags of a fragment.
const (
	firstFragment = 0x80
	lastFragment  = 0x40
)

// maxGuess is the most bytes set aside for a unit before they arrive.
const maxGuess = 64 << 10

var (
	errMalformed   = errors.New("an RTP packet is malformed")
	errUnfinished  = errors.New("a fragment of a picture is missing")
	errInterleaved = errors.New("the camera sends its video in interleaved mode; set packetization mode 1 in the camera")
)

// joiner takes NAL units out of RTP payloads. The library's decoders refuse what cameras send: a unit of over
// 8 MiB, another payload type between fragments, and H.265 in one lone fragment.
type joiner struct {
	partial []byte // the unit whose fragments are arriving
	last    int    // the size of the last such unit, a guess at the next one's
}

// units returns the units that a payload completes. They may share its memory.
func (j *joiner) units(codec capture.Codec, payload []byte) ([][]byte, error) {
	size, kind, aggregate, fragment := 1, payload[0]&0x1F, byte(h264Aggregate), byte(h264Fragment)
	if codec == capture.H265 {
		size, kind, aggregate, fragment = 2, payload[0]>>1&0x3F, h265Aggregate, h265Fragment
	}
	switch {
	case (kind == fragment || kind == aggregate) && len(payload) <= size:
		return nil, errMalformed
	case kind == fragment:
		return j.join(payload[:size], payload[size], payload[size+1:])
	case j.partial != nil:
		j.partial = nil
		return nil, errUnfinished
	case kind == aggregate:
		return splitAggregate(payload[size:])
	case codec == capture.H264 && kind > h264Aggregate && kind <= h264Fragment+1:
		return nil, errInterleaved
	}
	return nal.Split(payload), nil
}

func (j *joiner) join(header []byte, flags byte, data []byte) (_ [][]byte, err error) {
	switch {
	case flags&firstFragment != 0:
		if j.partial != nil {
			err = errUnfinished
		}
		j.partial = append(make([]byte, 0, min(j.last+j.last/4, maxGuess)+len(data)), header...)
		if len(header) == 1 {
			j.partial[0] = header[0]&0xE0 | flags&0x1F
		} else {
			j.partial[0] = header[0]&0x81 | flags&0x3F<<1
		}
	case j.partial == nil:
		return nil, errUnfinished
	case len(j.partial)+len(data) > nal.MaxPicture:
		j.partial = nil
		return nil, errTooLarge
	}
	j.partial = append(j.partial, data...)
	if flags&lastFragment == 0 {
		return nil, err
	}
	whole := j.partial
	j.partial, j.last = nil, len(whole)
	return nal.Split(whole), err // some cameras put several units in one
}

// finish returns the unit in hand as it is, if a payload that does not continue it has come.
func (j *joiner) finish(codec capture.Codec, payload []byte) [][]byte {
	size, isFragment := 1, payload[0]&0x1F == h264Fragment
	if codec == capture.H265 {
		size, isFragment = 2, payload[0]>>1&0x3F == h265Fragment
	}
	if isFragment && len(payload) > size && payload[size]&firstFragment == 0 {
		return nil
	}
	whole := j.partial
	j.partial = nil
	return nal.Split(whole)
}

func splitAggregate(rest []byte) (units [][]byte, err error) {
	for len(rest) >= 2 {
		size := int(binary.BigEndian.Uint16(rest))
		if rest = rest[2:]; size > len(rest) {
			return nil, errMalformed
		}
		units, rest = append(units, nal.Split(rest[:size])...), rest[size:]
	}
	return units, nil
}

// announcedCodec names the codec whose leading parameter set begins a payload, or returns "".
// Some cameras describe every stream as H.264, and some change codec without closing the connection.
func announcedCodec(payload []byte) capture.Codec {
	switch {
	case len(payload) < 10:
		return ""
	case payload[0] == h265Aggregate<<1 && payload[1] == 1:
		payload = payload[4:]
	case payload[0]&0x9F == h264Aggregate:
		payload = payload[3:]
	}
	switch {
	case bytes.HasPrefix(payload, []byte{0x40, 1}) && payload[4] == 0xFF && payload[5] == 0xFF: // a VPS and its reserved bits
		return capture.H265
	case payload[0]&0x9F == 7 && bytes.IndexByte([]byte{66, 77, 88, 100, 110, 122, 244}, payload[1]) >= 0: // an SPS and its profile
		return capture.H264
	}
	return ""
}
