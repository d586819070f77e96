package nvdec

import (
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/ebitengine/purego"

	"gantry/pipeline/internal/native/cuda"
)

// MaxSurfaces bounds a picture's index.
const MaxSurfaces = 32

// Listener hears of the pictures in a packet, from inside Send. It may call Map. An error ends the packet.
type Listener interface {
	// Decoding says that the packet's picture is being decoded into the surface with that index.
	Decoding(index int) error
	// Showing says that the picture in that surface is next in display order. Afterwards the surface may be reused.
	Showing(index int) error
}

// Format describes the stream's frames: NV12, with luma of Width by Height and then chroma.
type Format struct {
	Width, Height int
	// Left, Top, Right and Bottom bound the part to be shown.
	Left, Top, Right, Bottom int
	// Matrix is matrix_coefficients of ITU-T H.273.
	Matrix    int
	FullRange bool
}

// Decoder is one stream's parser and engine session, for one goroutine at a time.
type Decoder struct {
	Format Format

	lib       *Library
	codec     Codec
	maxPixels int
	listener  Listener
	id        uintptr
	stream    *cuda.Stream
	parser    uintptr
	session   *session
	failure   error // of a callback
}

// The parser calls back with a number that stands for a Decoder, since C may not keep a Go pointer.
var (
	decoders  sync.Map
	lastID    atomic.Uintptr
	callbacks = sync.OnceValue(func() parserParameters {
		return parserParameters{
			onSequence: callback((*Decoder).sequence), onDecode: callback((*Decoder).decode),
			onDisplay: callback(func(d *Decoder, info *displayInfo) (int, error) { return 1, d.listener.Showing(int(info.index)) }),
		}
	})
)

func callback[T any](handle func(*Decoder, *T) (int, error)) uintptr {
	return purego.NewCallback(func(id uintptr, argument *T) (result int) {
		entry, _ := decoders.Load(id)
		d := entry.(*Decoder)
		if argument == nil || d.failure != nil {
			return 0
		}
		if result, d.failure = handle(d, argument); d.failure != nil {
			return 0
		}
		return result
	})
}

// NewDecoder starts a stream, whose frames may have up to maxPixels.
func (l *Library) NewDecoder(codec Codec, maxPixels int, listener Listener) (*Decoder, error) {
	stream, err := l.device.NewStream(cuda.Urgent)
	if err != nil {
		return nil, err
	}
	d := &Decoder{lib: l, codec: codec, maxPixels: maxPixels, listener: listener, id: lastID.Add(1), stream: stream}
	decoders.Store(d.id, d)
	return d, nil
}

// Send takes one access unit in Annex B form.
func (d *Decoder) Send(unit []byte) error {
	if len(unit) == 0 {
		return nil
	}
	if d.parser == 0 {
		parameters := callbacks()
		// The sequence's header sets the number of surfaces. Damage is judged by the engine's status, not by the parser.
		parameters.codec, parameters.owner, parameters.surfaces, parameters.tolerance = d.codec, d.id, 1, 100
		if err := d.lib.device.Check("create a video parser", d.lib.createParser(&d.parser, &parameters)); err != nil {
			return err
		}
	}
	var pinner runtime.Pinner
	defer pinner.Unpin()
	pinner.Pin(&unit[0])
	return d.parse(&sourcePacket{flags: packetEndOfPicture, size: uint64(len(unit)), payload: &unit[0]})
}

func (d *Decoder) parse(packet *sourcePacket) error {
	d.failure = nil
	result := d.lib.parse(d.parser, packet)
	if d.failure != nil {
		return d.failure
	}
	return d.lib.device.Check("parse video", result)
}

// Finish shows the pictures held back for reordering, and then does what Forget does.
func (d *Decoder) Finish() error {
	if d.parser == 0 {
		return nil
	}
	defer d.Forget()
	return d.parse(&sourcePacket{flags: packetEndOfStream})
}

// Forget drops all pictures, so that none can be referred to by mistake. The next unit must be a keyframe.
func (d *Decoder) Forget() {
	if d.parser != 0 {
		d.lib.destroyParser(d.parser)
		d.parser = 0
	}
}

// Close frees the decoder. Frames that are mapped stay valid.
func (d *Decoder) Close() {
	d.Forget()
	d.session.retire()
	d.stream.Close()
	decoders.Delete(d.id)
}

// sequence keeps the session if the new header suits it, as making one takes tens of milliseconds.
func (d *Decoder) sequence(f *videoFormat) (surfaces int, err error) {
	format := Format{
		Width: int(f.coded[0]), Height: int(f.coded[1]),
		Left: int(f.display[0]), Top: int(f.display[1]), Right: int(f.display[2]), Bottom: int(f.display[3]),
		Matrix: int(f.matrix), FullRange: f.signal&fullRangeBit != 0,
	}
	switch {
	case f.chroma != chroma420 || f.extraBits != [2]uint8{} || f.progressive == 0:
		return 0, fmt.Errorf("%w: it is not progressive 8-bit 4:2:0", ErrUnsupported)
	case format.Width*format.Height > d.maxPixels || f.surfaces >= MaxSurfaces || min(format.Left, format.Top) < 0 ||
		format.Left >= format.Right || format.Right > format.Width || format.Top >= format.Bottom || format.Bottom > format.Height:
		return 0, fmt.Errorf("%w: its header gives an unusable size of %dx%d", ErrUnsupported, format.Width, format.Height)
	}
	surfaces = int(f.surfaces) + 1 // also, the parser would take 1 to mean no change
	if s := d.session; s == nil || s.width != format.Width || s.height != format.Height || s.surfaces < surfaces {
		s.retire()
		if d.session, err = d.lib.newSession(d.codec, format.Width, format.Height, surfaces); err != nil {
			return 0, err
		}
	}
	d.Format = format
	return d.session.surfaces, nil
}

func (d *Decoder) decode(picture *pictureParameters) (int, error) {
	if d.session == nil || picture.index < 0 || int(picture.index) >= d.session.surfaces {
		return 0, fmt.Errorf("the parser chose surface %d, which does not exist", picture.index)
	}
	if err := d.lib.device.Check("decode a picture", d.lib.decodePicture(d.session.handle, picture)); err != nil {
		return 0, err
	}
	return 1, d.listener.Decoding(int(picture.index))
}
