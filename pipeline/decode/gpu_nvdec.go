package decode

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"gantry/capture"
	"gantry/pipeline/internal/native/nvdec"
	"gantry/pipeline/tensor"
	"gantry/pipeline/vision"
)

const (
	picturesToTrustOrder = 8
	longAgo              = time.Duration(math.MinInt64)
)

// justBefore tells reordering from a clock that was set back, which steps further.
func justBefore(a, b time.Duration) bool { return a < b && b-a < time.Second }

func nvdecCodec(codec capture.Codec) nvdec.Codec {
	if codec == capture.H265 {
		return nvdec.H265
	}
	return nvdec.H264
}

// nvdecVideo is a Video on a card's video engine.
//
// Where a stream does not state that it has no B-frames, as many cameras' do not, NVDEC's parser holds several pictures
// back. So once a live stream has kept its order for a while, its pictures go out as soon as they are decoded.
type nvdecVideo struct {
	card    *card
	options VideoOptions
	decoder *nvdec.Decoder

	packet   capture.Packet // the one being parsed
	leading  bool           // of that packet
	ready    []Frame
	surfaces [nvdec.MaxSurfaces]surfaceNote
	started  bool          // at a keyframe
	startPTS time.Duration // of that keyframe
	reorders bool
	hastened surfaceNote // the last picture to go out while the order was trusted
	// Pictures are numbered as they are decoded.
	lastDecoded, lastShown int64
	lastPTS                time.Duration
	dropped                uint64
}

type surfaceNote struct {
	number   int64
	pts      time.Duration
	received time.Time
	waiting  bool // to go out
}

func openNVDEC(c *card, codec capture.Codec, options VideoOptions) (*nvdecVideo, error) {
	library, err := c.nvdec()
	if err != nil {
		return nil, err
	}
	v := &nvdecVideo{card: c, options: options, reorders: options.Recorded}
	err = c.device.Do(func() (err error) {
		v.decoder, err = library.NewDecoder(nvdecCodec(codec), maxVideoPixels, v)
		return err
	})
	if err != nil {
		return nil, err
	}
	c.streams.Add(1)
	return v, nil
}

func (v *nvdecVideo) Decode(packet capture.Packet, emit func(Frame)) error {
	var flushErr error
	if packet.AfterGap {
		flushErr = v.Flush(emit)
	}
	if !v.started && !packet.Keyframe {
		v.dropped++
		return flushErr
	}
	if !v.started {
		v.started, v.reorders, v.startPTS, v.lastPTS = true, v.options.Recorded, packet.PTS, packet.PTS
		v.lastDecoded, v.lastShown, v.hastened = 0, 0, surfaceNote{}
	}
	// A picture from before the first keyframe refers to one that never came. None follows a later picture.
	if v.leading = justBefore(packet.PTS, v.startPTS); !v.leading && v.lastDecoded > 0 {
		v.startPTS = longAgo
	}
	v.packet, v.reorders, v.lastPTS = packet, v.reorders || !packet.Keyframe && justBefore(packet.PTS, v.lastPTS), packet.PTS
	before := v.lastDecoded
	return cmp.Or(v.parse(emit, func() error {
		if err := v.decoder.Send(packet.Data); err != nil {
			return err
		}
		// The parser passes over what it cannot read, and later pictures would refer to the hole.
		// It also passes over the leading pictures of an open group, which nothing after them needs.
		if v.lastDecoded == before {
			if v.dropped++; !v.leading {
				return nvdec.ErrDamaged
			}
		}
		return nil
	}), flushErr)
}

func (v *nvdecVideo) Flush(emit func(Frame)) error {
	v.started = false
	return v.parse(emit, v.decoder.Finish)
}

// parse emits frames only once the parser has returned, so that a slow receiver is never inside the driver.
func (v *nvdecVideo) parse(emit func(Frame), step func() error) error {
	err := v.card.device.Do(func() error {
		err := step()
		if err != nil {
			v.abandon()
		}
		return err
	})
	for i, frame := range v.ready {
		v.ready[i] = Frame{}
		emit(frame)
	}
	if v.ready = v.ready[:0]; err != nil {
		return v.card.explain(fmt.Errorf("decode video on the GPU: %w", err))
	}
	return nil
}

// abandon drops what is held back, and waits for a keyframe.
func (v *nvdecVideo) abandon() {
	v.decoder.Forget()
	v.started = false
	for i := range v.surfaces {
		if v.surfaces[i].waiting {
			v.surfaces[i].waiting = false
			v.dropped++
		}
	}
}

// Decoding implements nvdec.Listener.
func (v *nvdecVideo) Decoding(index int) error {
	v.lastDecoded++
	v.surfaces[index] = surfaceNote{number: v.lastDecoded, pts: v.packet.PTS, received: v.packet.Received, waiting: !v.leading}
	if v.leading {
		v.dropped++
	}
	if v.reorders || v.lastDecoded < picturesToTrustOrder {
		return nil
	}
	return v.takeAll()
}

// takeAll takes the waiting pictures in the order of decoding.
func (v *nvdecVideo) takeAll() error {
	for {
		oldest := -1
		for i, note := range v.surfaces {
			if note.waiting && (oldest < 0 || note.number < v.surfaces[oldest].number) {
				oldest = i
			}
		}
		if oldest < 0 {
			return nil
		}
		if err := v.take(oldest); err != nil {
			return err
		}
	}
}

// Showing implements nvdec.Listener.
func (v *nvdecVideo) Showing(index int) error {
	if index < 0 || index >= len(v.surfaces) {
		return nvdec.ErrDamaged
	}
	number := v.surfaces[index].number
	v.reorders, v.lastShown = v.reorders || number < v.lastShown, number
	return v.take(index)
}

func (v *nvdecVideo) take(index int) error {
	note := &v.surfaces[index]
	if !note.waiting {
		return nil
	}
	// The first B-frames of a stream that was trusted come after a later picture has gone out. Time must not run back.
	if v.reorders && v.hastened.number > 0 && justBefore(note.pts, v.hastened.pts) {
		note.waiting = false
		v.dropped++
		return nil
	}
	if v.hastened = (surfaceNote{}); !v.reorders {
		v.hastened = *note
	}
	frame, err := v.decoder.Map(index)
	if err != nil {
		return err
	}
	pixels, err := v.keep(frame)
	if err != nil {
		return err
	}
	note.waiting = false
	picture := &vision.Picture{Layout: nv12Layout(v.decoder.Format, frame.Pitch, v.options.Range), Pixels: pixels}
	v.ready = append(v.ready, Frame{PTS: note.pts, Received: note.received, Surface: pictureSurface{picture}})
	return nil
}

// keep uses the decoder's own frame, unless the receiver holds so many that decoding would have to stop.
func (v *nvdecVideo) keep(frame *nvdec.Frame) (*tensor.Tensor, error) {
	if !frame.Last {
		return tensor.OnDevice(frame, frame.Size), nil
	}
	defer frame.Release()
	room, err := v.card.memory.get(frame.Size)
	if err != nil {
		pixels, err := tensor.New(v.options.Pool, tensor.Uint8, int64(frame.Size))
		if err != nil {
			return nil, err
		}
		return orRelease(pixels, frame.Download(pixels.Bytes()))
	}
	return orRelease(tensor.OnDevice(room, frame.Size), v.decoder.Copy(room.address, frame))
}

func orRelease(pixels *tensor.Tensor, err error) (*tensor.Tensor, error) {
	if err != nil {
		pixels.Release()
		return nil, err
	}
	return pixels, nil
}

// nv12Layout crops by where the planes start and end, so nothing is moved.
func nv12Layout(f nvdec.Format, pitch int, override Range) vision.Layout {
	layout := fullSize(f.Right-f.Left, f.Bottom-f.Top, upright)
	layout.Color = videoColor(f.Matrix, f.FullRange, override)
	chroma := (f.Height+f.Top/2)*pitch + f.Left/2*2
	layout.Planes = [3]vision.Plane{
		{Offset: f.Top*pitch + f.Left, Pitch: pitch, Step: 1, SubX: 1, SubY: 1},
		{Offset: chroma, Pitch: pitch, Step: 2, SubX: 2, SubY: 2},
		{Offset: chroma + 1, Pitch: pitch, Step: 2, SubX: 2, SubY: 2},
	}
	return layout
}

type pictureSurface struct{ picture *vision.Picture }

func (s pictureSurface) Picture(Fit) (*vision.Picture, error) { return s.picture.Share(), nil }
func (s pictureSurface) Release()                             { s.picture.Release() }

func (v *nvdecVideo) Dropped() uint64 { return v.dropped }

func (v *nvdecVideo) Close() {
	v.card.streams.Add(-1)
	_ = v.card.device.Do(func() error { v.decoder.Close(); return nil }) // a lost context has nothing left to free
}
