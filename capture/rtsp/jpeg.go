package rtsp

import (
	"errors"
	"time"

	"gantry/capture"
	"gantry/capture/internal/rtpjpeg"
)

// maxUnusable is how many pictures in a row may be unusable before the connection ends with their fault.
const maxUnusable = 3

func (d *depacketiser) deliverJPEG(file []byte, stamp uint32) {
	d.advance(stamp)
	d.deliver(capture.Packet{Codec: capture.JPEG, Data: file, Keyframe: true, AfterGap: !d.jpegUnbroken, PTS: d.pts(), Received: time.Now()})
	d.jpegUnbroken, d.unusable = true, 0
}

func (d *depacketiser) dropJPEG(cause error) {
	d.jpeg.Lost()
	d.jpegUnbroken = false
	d.dropped(cause)
	if errors.Is(cause, rtpjpeg.ErrUnusable) {
		if d.unusable++; d.unusable == maxUnusable {
			d.fail(cause)
		}
	}
}
