package decode

import (
	"slices"
	"time"

	"gantry/capture"
)

// hidingVideo decodes every packet, and emits no frame for a hidden one.
type hidingVideo struct {
	Video
	hidden []time.Duration // the times of hidden pictures that have not come out yet
}

func (v *hidingVideo) Decode(packet capture.Packet, emit func(Frame)) error {
	if packet.Hidden {
		v.hidden = append(v.hidden[max(0, len(v.hidden)-packetsRemembered):], packet.PTS)
	}
	return v.Video.Decode(packet, v.shown(emit))
}

func (v *hidingVideo) Flush(emit func(Frame)) error { return v.Video.Flush(v.shown(emit)) }

func (v *hidingVideo) shown(emit func(Frame)) func(Frame) {
	if len(v.hidden) == 0 {
		return emit
	}
	return func(frame Frame) {
		at := slices.Index(v.hidden, frame.PTS)
		if at < 0 {
			emit(frame)
			return
		}
		v.hidden = slices.Delete(v.hidden, at, at+1)
		frame.Release()
	}
}
