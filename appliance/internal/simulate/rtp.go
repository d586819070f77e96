package simulate

import (
	"bytes"

	"github.com/bluenviron/gortsplib/v5/pkg/format"
	"github.com/bluenviron/mediacommon/v2/pkg/codecs/h264"
	"github.com/bluenviron/mediacommon/v2/pkg/codecs/h265"
	"github.com/pion/rtp"

	"gantry/capture"
)

const payloadType = 96

func describe(video *clip) format.Format {
	sets := map[byte][]byte{} // by type
	if video.codec == capture.H265 {
		for _, unit := range units(video.pictures[0]) {
			sets[unit[0]>>1] = unit
		}
		return &format.H265{PayloadTyp: payloadType,
			VPS: sets[byte(h265.NALUType_VPS_NUT)], SPS: sets[byte(h265.NALUType_SPS_NUT)], PPS: sets[byte(h265.NALUType_PPS_NUT)]}
	}
	for _, unit := range units(video.pictures[0]) {
		sets[unit[0]&0x1F] = unit
	}
	return &format.H264{PayloadTyp: payloadType, PacketizationMode: 1, SPS: sets[byte(h264.NALUTypeSPS)], PPS: sets[byte(h264.NALUTypePPS)]}
}

type encoder interface {
	Encode(units [][]byte) ([]*rtp.Packet, error)
}

func newEncoder(codec capture.Codec) (encoder, error) {
	if codec == capture.H265 {
		return (&format.H265{PayloadTyp: payloadType}).CreateEncoder()
	}
	return (&format.H264{PayloadTyp: payloadType, PacketizationMode: 1}).CreateEncoder()
}

// units relies on the long start codes that capture writes. The library's splitter refuses a picture of many slices.
func units(picture capture.Packet) [][]byte {
	return bytes.Split(picture.Data, []byte{0, 0, 0, 1})[1:]
}
