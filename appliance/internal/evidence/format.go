package evidence

import (
	"bytes"
	"encoding/binary"
	"iter"

	"github.com/bluenviron/mediacommon/v2/pkg/codecs/h264"
	"github.com/bluenviron/mediacommon/v2/pkg/codecs/h265"
	"github.com/bluenviron/mediacommon/v2/pkg/formats/mp4/codecs"

	"gantry/capture"
)

// format is what an MP4 track states once, and so cannot change within a clip.
type format struct {
	codec         capture.Codec
	width, height int
	// stretch differs on the two sides of a gap that players cannot cross.
	stretch int
}

// formatOf reads only a keyframe's headers.
func formatOf(keyframe capture.Packet) (f format, ok bool) {
	f.codec = keyframe.Codec
	switch codec := trackCodec(keyframe).(type) {
	case *codecs.MJPEG:
		f.width, f.height = codec.Width, codec.Height
	case *codecs.H264:
		if sps := (h264.SPS{}); codec.PPS != nil && sps.Unmarshal(codec.SPS) == nil {
			f.width, f.height = sps.Width(), sps.Height()
		}
	case *codecs.H265:
		if sps := (h265.SPS{}); codec.VPS != nil && codec.PPS != nil && sps.Unmarshal(codec.SPS) == nil {
			f.width, f.height = sps.Width(), sps.Height()
		}
	}
	return f, f.width > 0 && f.height > 0
}

// resetsDecoder reports whether a keyframe can follow a gap. After one of H.264 that is no IDR picture, a decoder goes
// on from the numbering before the gap, and drops pictures. H.265 has a mark for this, which payload sets.
func resetsDecoder(keyframe capture.Packet) bool {
	return keyframe.Codec != capture.H264 || leadingUnits(keyframe.Data, h264Type, h264.NALUTypeIDR)[h264.NALUTypeIDR] != nil
}

func trackCodec(keyframe capture.Packet) codecs.Codec {
	switch keyframe.Codec {
	case capture.H264:
		sets := leadingUnits(keyframe.Data, h264Type, h264.NALUTypePPS)
		return &codecs.H264{SPS: sets[h264.NALUTypeSPS], PPS: sets[h264.NALUTypePPS]}
	case capture.H265:
		sets := leadingUnits(keyframe.Data, h265Type, h265.NALUType_PPS_NUT)
		return &codecs.H265{VPS: sets[h265.NALUType_VPS_NUT], SPS: sets[h265.NALUType_SPS_NUT], PPS: sets[h265.NALUType_PPS_NUT]}
	}
	header := describeJPEG(keyframe.Data)
	return &codecs.MJPEG{Width: header.width, Height: header.height}
}

func h264Type(header byte) h264.NALUType { return h264.NALUType(header & 0x1F) }
func h265Type(header byte) h265.NALUType { return h265.NALUType(header >> 1 & 0x3F) }

// leadingUnits returns the first unit of each type, up to the type last.
func leadingUnits[T comparable](data []byte, typeOf func(header byte) T, last T) map[T][]byte {
	first := map[T][]byte{}
	for unit := range units(data) {
		if kind := typeOf(unit[0]); first[kind] == nil {
			first[kind] = unit
			if kind == last {
				break
			}
		}
	}
	return first
}

// units splits Annex B data. The library's splitter limits a picture's units and bytes to fewer than capture admits.
func units(data []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for unit := range bytes.SplitSeq(data, []byte{0, 0, 1}) {
			if unit = bytes.TrimRight(unit, "\x00"); len(unit) > 0 && !yield(unit) {
				return
			}
		}
	}
}

type jpegHeader struct {
	width, height int
	// portable means Huffman coded, with its tables, which many cameras leave out.
	portable bool
}

// describeJPEG also reads the kinds that image/jpeg refuses.
func describeJPEG(data []byte) (header jpegHeader) {
	const (
		baseline, progressive, huffmanTables, reserved, arithmeticTables, lastFrame = 0xC0, 0xC2, 0xC4, 0xC8, 0xCC, 0xCF
		startOfImage, startOfScan, fill                                             = 0xD8, 0xDA, 0xFF
	)
	var huffman, tables bool
	for len(data) >= 9 && (data[0] != fill || data[1] != startOfScan) {
		marker := data[1]
		switch {
		case data[0] != fill, marker == fill, marker == startOfImage, marker == 0:
			data = data[1:]
			continue
		case marker == huffmanTables:
			tables = true
		case marker >= baseline && marker <= lastFrame && marker != reserved && marker != arithmeticTables:
			header.height, header.width = int(binary.BigEndian.Uint16(data[5:])), int(binary.BigEndian.Uint16(data[7:]))
			huffman = marker <= progressive
		}
		data = data[min(2+int(binary.BigEndian.Uint16(data[2:])), len(data)):]
	}
	header.portable = huffman && tables
	return header
}
