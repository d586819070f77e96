package decode

import (
	"bytes"

	"github.com/bluenviron/mediacommon/v2/pkg/codecs/h265"

	"gantry/capture"
)

// refersPastKeyframe reports whether a packet holds a RASL picture of H.265: one that follows a keyframe and refers
// to pictures before it. A decoder that started at that keyframe cannot make it.
func refersPastKeyframe(packet capture.Packet) bool {
	for rest := packet.Data; packet.Codec == capture.H265; {
		if _, rest, _ = bytes.Cut(rest, []byte{0, 0, 1}); len(rest) == 0 {
			break
		}
		if kind := h265.NALUType(rest[0] >> 1); kind < h265.NALUType_VPS_NUT {
			return kind == h265.NALUType_RASL_N || kind == h265.NALUType_RASL_R
		}
	}
	return false
}
