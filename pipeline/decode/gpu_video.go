package decode

import (
	"errors"
	"slices"

	"gantry/capture"
	"gantry/pipeline/infer"
	"gantry/pipeline/internal/native/nvdec"
)

// A stream that fails at this many keyframes in a row may be of a kind that only libavcodec can start on.
const failuresBeforeCPU = 3

// eitherVideo decodes on the card until that declines the stream, and from then on with the CPU.
// The card is tried again at the next connection or gap, when the stream may be another.
type eitherVideo struct {
	gpu     *GPU
	codec   capture.Codec
	options VideoOptions

	current  Video // nil until the first packet
	onCPU    bool
	warned   bool
	failures int    // on the card, since its last frame
	dropped  uint64 // by earlier decoders
}

func (v *eitherVideo) Decode(packet capture.Packet, emit func(Frame)) error {
	if v.onCPU && packet.AfterGap {
		_ = v.current.Flush(v.counted(emit)) // what it cannot finish is lost to the gap anyway
		v.Close()
	}
	var err error
	if v.current == nil {
		err = v.openOnGPU()
	}
	if err == nil {
		err = v.current.Decode(packet, v.counted(emit))
	}
	if err == nil || v.onCPU || errors.Is(err, infer.ErrDeviceLost) {
		return err
	}
	if v.failures++; v.current != nil && !errors.Is(err, nvdec.ErrUnsupported) && v.failures < failuresBeforeCPU {
		return err
	}
	if !v.warned {
		v.gpu.log.Warn("decoding a stream on the CPU", "codec", v.codec, "reason", err)
		v.warned = true
	}
	v.Close()
	onCPU := v.options
	onCPU.GPU = nil
	if v.current, err = OpenVideo(v.codec, onCPU); err != nil {
		return err
	}
	v.onCPU = true
	return v.current.Decode(packet, v.counted(emit))
}

// openOnGPU takes the card with the fewest streams.
func (v *eitherVideo) openOnGPU() error {
	c := slices.MinFunc(v.gpu.inUse(), func(a, b *card) int { return int(a.streams.Load() - b.streams.Load()) })
	video, err := openNVDEC(c, v.codec, v.options)
	if err == nil {
		v.current = video
	}
	return c.explain(err)
}

func (v *eitherVideo) counted(emit func(Frame)) func(Frame) {
	count := &v.gpu.videoOnGPU
	if v.onCPU {
		count = &v.gpu.videoOnCPU
	}
	return func(frame Frame) {
		count.Add(1)
		v.failures = 0
		emit(frame)
	}
}

func (v *eitherVideo) Flush(emit func(Frame)) error {
	if v.current == nil {
		return nil
	}
	return v.current.Flush(v.counted(emit))
}

func (v *eitherVideo) Dropped() uint64 {
	if v.current == nil {
		return v.dropped
	}
	return v.dropped + v.current.Dropped()
}

func (v *eitherVideo) Close() {
	if v.current != nil {
		v.dropped = v.Dropped()
		v.current.Close()
	}
	v.current, v.onCPU, v.failures = nil, false, 0
}
