// Package capture pulls compressed pictures from cameras and files.
package capture

import (
	"context"
	"errors"
	"time"
)

// Codec is the compression of a Packet.
type Codec string

// The codecs that sources deliver.
const (
	JPEG Codec = "jpeg"
	H264 Codec = "h264"
	H265 Codec = "h265"
)

// Packet is one compressed picture.
type Packet struct {
	Codec Codec
	// Data is a whole JPEG file, or an access unit in Annex B form with the parameter sets before each keyframe.
	// The receiver owns it.
	Data []byte
	// Keyframe is set where decoding can start, and so on every JPEG.
	Keyframe bool
	// AfterGap is set on the first packet of a connection and after any loss: what follows may refer to missing pictures.
	AfterGap bool
	// Hidden is set on a picture that was trimmed from a file. It is decoded, as others refer to it, and not shown.
	Hidden bool
	// PTS is the picture's time on the stream's own clock. With B-frames it does not rise in order of arrival.
	PTS time.Duration
	// Received is when the packet's last byte arrived.
	Received time.Time
}

// Source is a camera or a file.
type Source interface {
	// Stream reads one connection, calls deliver with each packet in order, and returns why it ended:
	// io.EOF at the end of a file. Nothing it starts outlives it. A live source must not be kept waiting by deliver.
	Stream(ctx context.Context, deliver func(Packet)) error
}

// ErrLoginRefused is in the chain of a Source's error when the camera wants a login, or another one.
var ErrLoginRefused = errors.New("login refused")
