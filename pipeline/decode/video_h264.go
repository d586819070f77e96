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
	// maxVideoPixels is a little over H.264's highest level, 8192x4320.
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

type h264Video struct {
	options VideoOptions
	library *avcodec.Library
	decoder *avcodec.Decoder // nil while waiting for a keyframe

	notes        [packetsRemembered]packetNote
	lastTag      int64 // tags count packets from 1
	group        int64
	damagedGroup int64
	dropped      uint64
}

func openH264(options VideoOptions) (Video, error) {
	loaded, err := avcodec.Load(library.Dirs())
	if err != nil {
		return nil, err
	}
	return &h264Video{options: options, library: loaded}, nil
}

func (v *h264Video) Decode(packet capture.Packet, emit func(Frame)) error {
	var flushErr error
	if packet.AfterGap {
		flushErr = v.Flush(emit)
	}
	if v.decoder == nil && !packet.Keyframe {
		v.dropped++
		return flushErr
	}
	if v.decoder == nil {
		// A new decoder has no old pictures to refer to by mistake.
		decoder, err := v.library.NewDecoder("h264", avcodec.Options{MaxPixels: maxVideoPixels, Patient: v.options.Recorded})
		if err != nil {
			v.dropped++
			return err
		}
		v.decoder = decoder
	}
	err := v.decoder.Send(packet.Data, v.note(packet))
	if err != nil {
		v.dropped++
		v.notes[v.lastTag%packetsRemembered].refused = true
		_ = v.Flush(emit) // the earlier pictures are whole, and err says enough
		return explainRefusal(packet, err)
	}
	if err = v.receive(emit); v.damagedGroup == v.group {
		_ = v.Flush(emit) // as above
	}
	return cmp.Or(err, flushErr)
}

func explainRefusal(packet capture.Packet, err error) error {
	if packet.Keyframe {
		return fmt.Errorf("decode H.264: a keyframe is damaged, or over %d megapixels: %w", maxVideoPixels/1_000_000, err)
	}
	return fmt.Errorf("decode H.264: %w: %w", errDamagedPicture, err)
}

func (v *h264Video) note(packet capture.Packet) (tag int64) {
	v.lastTag++
	if packet.Keyframe {
		v.group = v.lastTag
	}
	v.notes[v.lastTag%packetsRemembered] = packetNote{tag: v.lastTag, group: v.group, pts: packet.PTS, received: packet.Received}
	return v.lastTag
}

// receive emits the frames that are ready. From a damaged one on, it drops those that depend on the same keyframe.
func (v *h264Video) receive(emit func(Frame)) (damage error) {
	for {
		frame, err := v.decoder.Receive()
		if err != nil {
			v.damagedGroup = v.group
			return fmt.Errorf("decode H.264: %w", err)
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
			damage = fmt.Errorf("decode H.264: %w", errDamagedPicture)
		}
		if note.group == v.damagedGroup || note.tag != frame.Tag() {
			v.dropped++
			frame.Free()
			continue
		}
		emit(Frame{PTS: note.pts, Received: note.received, Surface: &videoSurface{frame, v.options}})
	}
}

func (v *h264Video) Flush(emit func(Frame)) error {
	if v.decoder == nil {
		return nil
	}
	defer v.Close()
	if err := v.decoder.Finish(); err != nil {
		return fmt.Errorf("decode H.264: %w", err)
	}
	return v.receive(emit)
}

func (v *h264Video) Dropped() uint64 { return v.dropped }

func (v *h264Video) Close() {
	if v.decoder != nil {
		v.decoder.Close()
		v.decoder = nil
	}
}
