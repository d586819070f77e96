package decode

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"gantry/capture"
	"gantry/pipeline/internal/native/avcodec"
	"gantry/pipeline/internal/native/library"
)

const (
	// maxVideoPixels is a little over either codec's highest level, 8192x4320.
	maxVideoPixels = 36_000_000
	// packetsRemembered is far more than can pass between a packet and its picture.
	packetsRemembered = 256
)

var errDamagedPicture = errors.New("a picture is damaged")

// packetNote is what a picture needs to know of its packet, which may be many packets back.
type packetNote struct {
	tag      int64
	group    int64 // the tag of the keyframe that it depends on
	pts      time.Duration
	received time.Time
	refused  bool // by the decoder, which may still make a picture of it
}

// cpuCodecs holds each codec's name for people and for libavcodec.
var cpuCodecs = map[capture.Codec]struct{ title, decoder string }{
	capture.H264: {"H.264", "h264"},
	capture.H265: {"H.265", "hevc"},
}

// cpuVideo decodes H.264 or H.265 with libavcodec.
type cpuVideo struct {
	codec   capture.Codec
	options VideoOptions
	library *avcodec.Library
	decoder *avcodec.Decoder // nil while waiting for a keyframe

	notes        [packetsRemembered]packetNote
	lastTag      int64 // tags count packets from 1
	group        int64
	firstGroup   int64 // of this decoder
	damagedGroup int64
	dropped      uint64
}

func openCPUVideo(codec capture.Codec, options VideoOptions) (Video, error) {
	loaded, err := avcodec.Load(library.Dirs())
	if err != nil {
		return nil, err
	}
	return &cpuVideo{codec: codec, options: options, library: loaded}, nil
}

func (v *cpuVideo) Decode(packet capture.Packet, emit func(Frame)) error {
	return v.named(v.decode(packet, emit))
}

func (v *cpuVideo) Flush(emit func(Frame)) error { return v.named(v.flush(emit)) }

func (v *cpuVideo) named(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("decode %s: %w", cpuCodecs[v.codec].title, err)
}

// start makes a new decoder, which has no old pictures to refer to by mistake.
func (v *cpuVideo) start() (err error) {
	v.firstGroup = v.lastTag + 1
	v.decoder, err = v.library.NewDecoder(cpuCodecs[v.codec].decoder, avcodec.Options{
		MaxPixels: maxVideoPixels, Patient: v.options.Recorded,
		RefuseDamage: v.codec == capture.H265, // that decoder does not mark the pictures that it patches up
	})
	return err
}

func (v *cpuVideo) decode(packet capture.Packet, emit func(Frame)) error {
	var flushErr error
	if packet.AfterGap {
		flushErr = v.flush(emit)
	}
	if !packet.Keyframe && (v.decoder == nil || v.group == v.firstGroup && refersPastKeyframe(packet)) {
		v.dropped++
		return flushErr
	}
	if v.decoder == nil {
		if err := v.start(); err != nil {
			v.dropped++
			return err
		}
	}
	err := v.decoder.Send(packet.Data, v.note(packet))
	if err != nil {
		v.dropped++
		v.notes[v.lastTag%packetsRemembered].refused = true
		_ = v.flush(emit) // the earlier pictures are whole, and err says enough
		return explainRefusal(packet, err)
	}
	if err = v.receive(emit); v.damagedGroup == v.group {
		_ = v.flush(emit) // as above
	}
	return cmp.Or(err, flushErr)
}

func explainRefusal(packet capture.Packet, err error) error {
	if packet.Keyframe {
		return fmt.Errorf("a keyframe is damaged, or over %d megapixels: %w", maxVideoPixels/1_000_000, err)
	}
	return fmt.Errorf("%w: %w", errDamagedPicture, err)
}

func (v *cpuVideo) note(packet capture.Packet) (tag int64) {
	v.lastTag++
	if packet.Keyframe {
		v.group = v.lastTag
	}
	v.notes[v.lastTag%packetsRemembered] = packetNote{tag: v.lastTag, group: v.group, pts: packet.PTS, received: packet.Received}
	return v.lastTag
}

// receive emits the frames that are ready. From a damaged one on, it drops those that depend on the same keyframe.
func (v *cpuVideo) receive(emit func(Frame)) (damage error) {
	for {
		frame, err := v.decoder.Receive()
		if err != nil {
			v.damagedGroup = v.group
			return err
		}
		if frame == nil {
			return damage
		}
		note := v.notes[uint64(frame.Tag())%packetsRemembered]
		if note.refused {
			frame.Free()
			continue
		}
		if frame.Damaged() && note.group != v.damagedGroup {
			v.damagedGroup = note.group
			damage = errDamagedPicture
		}
		if note.group == v.damagedGroup || note.tag != frame.Tag() {
			v.dropped++
			frame.Free()
			continue
		}
		emit(Frame{PTS: note.pts, Received: note.received, Surface: &videoSurface{frame, v.options}})
	}
}

func (v *cpuVideo) flush(emit func(Frame)) error {
	if v.decoder == nil {
		return nil
	}
	defer v.Close()
	if err := v.decoder.Finish(); err != nil {
		return err
	}
	return v.receive(emit)
}

func (v *cpuVideo) Dropped() uint64 { return v.dropped }

func (v *cpuVideo) Close() {
	if v.decoder != nil {
		v.decoder.Close()
		v.decoder = nil
	}
}
