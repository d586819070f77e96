package avcodec

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"strconv"
	"syscall"
	"unsafe"
)

const (
	codeAgain = -int32(syscall.EAGAIN)
	codeEOF   = -0x20464f45 // AVERROR_EOF
)

var errNoMemory = errors.New("libavcodec is out of memory")

// avPacket is the start of AVPacket, which is the same in every supported version.
type avPacket struct {
	_    uintptr
	pts  int64
	_    int64
	data *byte
}

// Options tune a Decoder.
type Options struct {
	// MaxPixels refuses larger pictures before memory is taken for them.
	MaxPixels int
	// Patient holds back as many pictures as the standard allows a stream to reorder, where the stream does not say.
	// Otherwise the decoder learns the depth from the stream, which adds no delay and may cost a picture.
	Patient bool
	// RefuseDamage makes Send fail at a fault that the decoder would otherwise conceal.
	RefuseDamage bool
}

// Decoder decodes one stream, on the calling goroutine.
type Decoder struct {
	library *Library
	context unsafe.Pointer
}

// NewDecoder opens the decoder that FFmpeg knows by that name, such as "h264".
func (l *Library) NewDecoder(name string, options Options) (*Decoder, error) {
	codec := l.findDecoder(name)
	if codec == nil {
		return nil, fmt.Errorf("this libavcodec was built without the %s decoder; install a full one with `apt install ffmpeg`", name)
	}
	d := &Decoder{library: l, context: l.allocContext(codec)}
	if d.context == nil {
		return nil, errNoMemory
	}
	settings := map[string]string{
		"threads":    "1",          // frame threads add a picture of delay each, and slice threads hide damage
		"flags":      "+unaligned", // or a crop on the left is rounded down
		"max_pixels": strconv.Itoa(options.MaxPixels),
	}
	if options.Patient {
		settings["strict"] = "strict"
	}
	if options.RefuseDamage {
		settings["err_detect"] = "explode"
	}
	for option, value := range settings {
		if code := l.setOption(d.context, option, value, 0); code < 0 {
			d.Close()
			return nil, fmt.Errorf("set libavcodec option %s: %w", option, l.errorOf(code))
		}
	}
	if code := l.openContext(d.context, codec, nil); code < 0 {
		d.Close()
		return nil, fmt.Errorf("open the %s decoder: %w", name, l.errorOf(code))
	}
	return d, nil
}

// Send decodes one access unit, which it borrows. Its picture will carry the tag. Call Receive until nil after each Send.
func (d *Decoder) Send(data []byte, tag int64) error {
	if len(data) == 0 || len(data) > math.MaxInt32 { // an empty packet would mean the end of the stream
		return fmt.Errorf("packet of %d bytes", len(data))
	}
	l := d.library
	packet := l.allocPacket()
	if packet == nil {
		return errNoMemory
	}
	defer l.freePacket(&packet)
	if code := l.newPacket(packet, int32(len(data))); code < 0 { // adds the padding that the decoder reads into
		return l.errorOf(code)
	}
	copy(unsafe.Slice(packet.data, len(data)), data)
	packet.pts = tag
	return l.errorOf(l.sendPacket(d.context, packet))
}

// Finish ends the stream, so that Receive returns the pictures held back for reordering.
func (d *Decoder) Finish() error { return d.library.errorOf(d.library.sendPacket(d.context, nil)) }

// Receive returns the next picture in display order, which the caller frees, or nil if none is ready.
func (d *Decoder) Receive() (*Frame, error) {
	frame := &Frame{library: d.library, native: d.library.allocFrame()}
	if frame.native == nil {
		return nil, errNoMemory
	}
	code := d.library.receiveFrame(d.context, frame.native)
	if code >= 0 {
		return frame, nil
	}
	frame.Free()
	if code == codeAgain || code == codeEOF {
		return nil, nil
	}
	return nil, d.library.errorOf(code)
}

// Close frees the decoder. Its frames stay valid.
func (d *Decoder) Close() {
	d.library.freeContext(&d.context)
	trimHeap()
}

func (l *Library) errorOf(code int32) error {
	if code >= 0 {
		return nil
	}
	text := make([]byte, 128)
	l.describeError(code, &text[0], uintptr(len(text)))
	text, _, _ = bytes.Cut(text, []byte{0})
	return errors.New(string(text))
}
